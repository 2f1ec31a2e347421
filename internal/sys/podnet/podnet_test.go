package podnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolated returns a new namespace, so that no test sends a packet on the machine's own network.
func isolated(t *testing.T) *Namespace {
	t.Helper()
	node, err := Open("/proc/self/ns/net") // unlike OfNode, it works on a thread that ends afterward
	if err != nil {
		t.Skip("it needs root: ", err)
	}
	defer node.Close()
	n := &Namespace{}
	must(t, node.inside(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if n.file, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
	}))
	t.Cleanup(n.Close)
	return n
}

func listen(t *testing.T, n *Namespace, address string) (listener net.Listener) {
	t.Helper()
	must(t, n.inside(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func listenUDP(t *testing.T, n *Namespace, address string) (conn net.PacketConn) {
	t.Helper()
	must(t, n.inside(func() (err error) {
		conn, err = net.ListenPacket("udp", address)
		return err
	}))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestAttempts(t *testing.T) {
	t.Parallel()
	n := isolated(t)
	listen(t, n, "127.0.0.1:80")
	listenUDP(t, n, "127.0.0.1:81")
	for _, test := range []struct {
		protocol       facts.Protocol
		to             string
		want           facts.Result
		icmp, answered bool
	}{
		{facts.TCP, "127.0.0.1:80", facts.Reached, false, true},
		{facts.TCP, "127.0.0.1:81", facts.Refused, false, true},
		{facts.TCP, "192.0.2.1:80", facts.Unreachable, false, true},
		{facts.UDP, "127.0.0.1:80", facts.Refused, true, false},
		{facts.UDP, "127.0.0.1:81", facts.Timeout, false, false},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		got := n.Try(ctx, test.protocol, netip.MustParseAddrPort(test.to))
		cancel()
		if got.Result != test.want || got.Reporter.IsValid() != test.icmp || got.AnswerDue != test.answered {
			t.Errorf("%s %s: %+v", test.protocol, test.to, got)
		}
	}
	listeners := n.Listeners(facts.TCP).Value
	if len(listeners) != 1 || listeners[0].Address.Port() != 80 {
		t.Errorf("listeners: %+v", listeners)
	}
	if route := n.Route(netip.MustParseAddr("192.0.2.1")); route.State != facts.Absent {
		t.Errorf("route: %+v", route)
	}
}

// It calls only the guard, and so opens no socket.
func TestOnlyANamedMetadataAddressMayBeContacted(t *testing.T) {
	t.Parallel()
	named, other := netip.MustParseAddr("169.254.169.254"), netip.MustParseAddr("100.100.100.200")
	if n := (&Namespace{}); n.mayContact(named) || !n.mayContact(netip.MustParseAddr("169.254.20.10")) {
		t.Error("without a name")
	}
	if n := (&Namespace{Named: named}); !n.mayContact(named) || n.mayContact(other) {
		t.Error("with a name")
	}
}

func answerOnlyForWeb(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetReply(query)
	switch question := query.Question[0]; {
	case question.Name != "web.b.test.":
		reply.Rcode = dns.RcodeNameError
	case w.LocalAddr().Network() == "udp":
		reply.Truncated = true
	case question.Qtype == dns.TypeA:
		record, _ := dns.NewRR("web.b.test. A 192.0.2.7")
		reply.Answer = []dns.RR{record}
	}
	_ = w.WriteMsg(reply)
}

func TestLookup(t *testing.T) {
	t.Parallel()
	n := isolated(t)
	n.files = &rootfs.FS{Root: t.TempDir()}
	etc := filepath.Join(n.files.Root, "etc")
	must(t, os.Mkdir(etc, 0o700))
	n.hosts = []byte("192.0.2.9 Alias\n")
	resolvConf := "nameserver 127.0.0.2\nnameserver 127.0.0.1\nsearch a.test b.test\noptions ndots:2\n"
	must(t, os.WriteFile(etc+"/resolv.conf", []byte(resolvConf), 0o600))
	for _, server := range []*dns.Server{
		{PacketConn: listenUDP(t, n, "127.0.0.1:53")}, {Listener: listen(t, n, "127.0.0.1:53")},
	} {
		server.Handler = dns.HandlerFunc(answerOnlyForWeb)
		go func() { _ = server.ActivateAndServe() }() // it ends with its socket
	}

	// The first nameserver refuses, and is asked only once.
	for name, want := range map[string][]string{
		"alias":  {"192.0.2.9"},
		"web":    {"web.a.test", "web.a.test", "web.b.test", "192.0.2.7"},
		"web.":   {"web", "web"},
		"x.y.zz": {"x.y.zz", "x.y.zz", "x.y.zz.a.test", "x.y.zz.b.test"},
	} {
		lookup := n.Lookup(t.Context(), name, 10*time.Second)
		var got []string
		for _, query := range lookup.Queries {
			got = append(got, query.Name)
		}
		for _, addr := range lookup.Addresses {
			got = append(got, addr.String())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

// configure gives eth0 an MTU and an address. With mss, TCP announces that, whatever the MTU.
func configure(n *Namespace, mtu, mss int, address netip.Prefix) error {
	return n.inside(func() error {
		link, err := netlink.LinkByName("eth0")
		if err != nil {
			return err
		}
		addr, _ := netlink.ParseAddr(address.String())
		addr.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
		_, network, _ := net.ParseCIDR(address.String())
		for _, step := range []func() error{
			func() error { return netlink.LinkSetMTU(link, mtu) },
			func() error { return netlink.LinkSetUp(link) },
			func() error { return netlink.AddrAdd(link, addr) },
			func() error {
				return netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: network, AdvMSS: mss})
			},
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestPathMTU(t *testing.T) {
	t.Parallel()
	const slack = 4 // a veth leaves room for a VLAN tag
	for name, test := range map[string]struct {
		network  string
		mtu, mss int
		want     facts.SizeTest
	}{
		"healthy":              {"192.0.2.0/24", 1500, 0, facts.SizeTest{Full: 1500}},
		"small, and saying so": {"192.0.2.0/24", 1400, 0, facts.SizeTest{Full: 1400}},
		"black hole":           {"192.0.2.0/24", 1400, 1460, facts.SizeTest{Full: 1500, Largest: 1400 + slack}},
		"healthy IPv6":         {"2001:db8::/64", 1500, 0, facts.SizeTest{Full: 1500}},
		"IPv6 black hole":      {"2001:db8::/64", 1400, 1440, facts.SizeTest{Full: 1500, Largest: 1400 + slack}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pod, server := isolated(t), isolated(t)
			must(t, pod.inside(func() error {
				pair := netlink.NewVeth(netlink.NewLinkAttrs())
				pair.Name, pair.PeerName, pair.PeerNamespace = "eth0", "eth0", netlink.NsFd(server.file.Fd())
				return netlink.LinkAdd(pair)
			}))
			network := netip.MustParsePrefix(test.network)
			own := network.Addr().Next()
			to := netip.AddrPortFrom(own.Next(), 80)
			must(t, configure(pod, 1500, 0, netip.PrefixFrom(own, network.Bits())))
			must(t, configure(server, test.mtu, test.mss, netip.PrefixFrom(to.Addr(), network.Bits())))
			listen(t, server, to.String())

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if attempt := pod.Try(ctx, facts.TCP, to); !attempt.OK() {
				t.Fatalf("%+v", attempt)
			}
			got := pod.PathMTU(ctx, pod.Route(to.Addr()).Value, to)
			if got.Out != test.want || test.want.Largest == 0 && got.Echo != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}

func TestLossThatDoesNotDependOnSizeIsNoBlackHole(t *testing.T) {
	t.Parallel()
	dead := func(context.Context, int, time.Duration) error { return context.DeadlineExceeded }
	if got := measure(t.Context(), dead, 1500, 0); got != (facts.SizeTest{}) {
		t.Errorf("%+v", got)
	}
}
