package packetpath

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/conf/netfilter"
	"kdoctor/internal/facts"
	"kdoctor/internal/snapshot"
)

// The comparison in scripts/e2e/packets tests the kernel's behavior. These tests are about what is said.

func routeTo(table int, destination, link, gateway string) facts.TableRoute {
	via, _ := netip.ParseAddr(gateway)
	route := facts.TableRoute{Table: table, Type: facts.RouteUnicast, Destination: netip.MustParsePrefix(destination)}
	if table == facts.TableLocal {
		route.Type = facts.RouteLocal
	}
	route.NextHops = []facts.NextHop{{Link: link, Gateway: via}}
	return route
}

// newNode has two pods on a bridge, a LAN and a VPN's link.
func newNode(rules string) *facts.Node {
	forwards := facts.LinkSettings{Forwarding: true}
	routing := facts.Routing{
		Links: []facts.Link{
			{Name: "lo", MTU: 65536},
			{Name: "eth0", MTU: 1400, Settings: forwards},
			{Name: "wg0", Kind: "wireguard", MTU: 1420, Settings: forwards},
			{Name: "cni0", Kind: "bridge", MTU: 1500, Settings: forwards},
			{Name: "veth1", Kind: "veth", MTU: 1500, Master: "cni0"},
			{Name: "veth2", Kind: "veth", MTU: 1500, Master: "cni0"},
		},
		Routes: []facts.TableRoute{
			routeTo(facts.TableLocal, "192.0.2.10/32", "eth0", ""),
			routeTo(facts.TableLocal, "10.244.0.1/32", "cni0", ""),
			routeTo(facts.TableMain, "0.0.0.0/0", "eth0", "192.0.2.1"),
			routeTo(facts.TableMain, "10.244.0.0/24", "cni0", ""),
		},
		All:             facts.LinkSettings{Forwarding: true, BridgeIptables: true},
		BridgeNetfilter: true,
	}
	addresses := []facts.Address{
		{Interface: "eth0", Prefix: netip.MustParsePrefix("192.0.2.10/24")},
		{Interface: "cni0", Prefix: netip.MustParsePrefix("10.244.0.1/24")},
	}
	return &facts.Node{
		Network:  facts.Known(facts.Network{Addresses: addresses, Routing: facts.Known(routing)}),
		Firewall: facts.Known(facts.Firewall{AllTables: true, Chains: netfilter.IptablesChains([]byte(rules))}),
	}
}

func fromPod(to string) Packet {
	return Packet{
		Protocol:    TCP,
		Source:      netip.MustParseAddrPort("10.244.0.2:0"),
		Destination: netip.MustParseAddrPort(to),
		In:          "veth1",
	}
}

// summary has a line for each path.
func summary(node *facts.Node, packet Packet) string {
	var lines []string
	for _, path := range New(node.Network, node.Firewall).Walk(packet) {
		o := path.Outcome()
		switch {
		case o.Passes():
			lines = append(lines, fmt.Sprint(o.Verdict, " ", o.Link, " ", o.Source.Addr(), " > ", o.Destination))
		case o.Stopped():
			head := fmt.Sprintf("%s (%s) +%d ", o.Verdict, o.Cause.Owner, len(o.Alternatives))
			lines = append(lines, head+o.Cause.Where+": "+o.Cause.Text)
		default:
			lines = append(lines, "unsure: "+o.Why)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

const (
	forward = "*filter\n:FORWARD ACCEPT\n"
	service = "*nat\n:PREROUTING ACCEPT\n:POSTROUTING ACCEPT\n:KUBE-SEP-A -\n" +
		"-A PREROUTING -d 10.96.0.20/32 -m statistic --mode random --probability 0.5 -j KUBE-SEP-A\n" +
		"-A PREROUTING -d 10.96.0.20/32 -j DNAT --to-destination 192.0.2.21:80\n" +
		"-A KUBE-SEP-A -j DNAT --to-destination 10.244.0.3:80\n" +
		"-A POSTROUTING -o eth0 -j MASQUERADE\n"
	serviceWorks = "leaves cni0 10.244.0.2 > 10.244.0.3:80\nleaves eth0 192.0.2.10 > 192.0.2.21:80"
	outside      = "203.0.113.7:443"
)

func hijack(r *facts.Routing) {
	r.Routes = append(r.Routes, routeTo(facts.TableMain, "10.244.0.2/32", "wg0", ""))
}

func TestWalk(t *testing.T) {
	tests := []struct {
		name, rules, to string
		change          func(*facts.Routing)
		want            string // the start of the summary
	}{
		{name: "to the node", to: "192.0.2.10:80", want: "delivered  10.244.0.2 > 192.0.2.10:80"},
		{name: "a path for each endpoint", rules: service, to: "10.96.0.20:80", want: serviceWorks},
		{
			name: "session affinity is a branch", to: "10.96.0.20:80", want: serviceWorks,
			rules: strings.Replace(service, "-A PRE", "-A PREROUTING -m recent --rcheck -j KUBE-SEP-A\n-A PRE", 1),
		},
		{
			name: "a doubt about one endpoint leaves the other sure", to: "10.96.0.20:80",
			rules: service + forward + "-A FORWARD -o eth0 -m limit --limit 1/sec -j DROP",
			want:  "leaves cni0 10.244.0.2 > 10.244.0.3:80\nunsure: \"-A FORWARD -o eth0 -m limit",
		},
		{
			name: "a doubt that changes nothing", to: outside, want: "leaves eth0",
			rules: forward + ":quiet -\n" + strings.Repeat("-A FORWARD -m limit --limit 1/sec -j quiet\n", 40),
		},
		{
			name: "stopped either way", to: outside, want: "rejected () +1 iptables FORWARD: -A FORWARD -j REJECT",
			rules: forward + "-A FORWARD -m limit --limit 1/sec -j DROP\n-A FORWARD -j REJECT",
		},
		{name: "an unknown target", rules: forward + "-A FORWARD -j NFQUEUE", to: outside, want: "unsure: what"},
		{name: "a loop", rules: forward + ":a -\n-A FORWARD -j a\n-A a -j a\n-A a -j a", to: outside, want: "unsure"},
		{
			name: "Docker's policy", rules: "*filter\n:FORWARD DROP\n:DOCKER-USER -", to: outside,
			want: "dropped (Docker) +0 iptables FORWARD: no rule accepts it",
		},
		{
			name:  "the reply",
			rules: forward + ":KUBE-POD-FW-A -\n-A FORWARD -i eth0 -j KUBE-POD-FW-A\n-A KUBE-POD-FW-A -j DROP",
			to:    outside, want: "dropped (a NetworkPolicy engine)",
		},
		{
			name: "the bridge skips netfilter", rules: service, to: "10.96.0.20:80",
			change: func(r *facts.Routing) { r.All.BridgeIptables = false },
			want:   "dropped () +0 net.bridge.bridge-nf-call-iptables: 0, so the reply goes from 10.244.0.3:80",
		},
		{name: "a VPN takes the reply", to: outside, change: hijack, want: "unsure: the reply leaves by wg0"},
		{
			name: "rp_filter", to: outside, change: func(r *facts.Routing) { hijack(r); r.All.RPFilter = 1 },
			want: "dropped (a VPN) +0 net.ipv4.conf.all.rp_filter: 1, " +
				"and the way back to 10.244.0.2 is not through cni0",
		},
		{
			name: "IPVS", to: "192.0.2.10:30080", want: "unsure: IPVS",
			change: func(r *facts.Routing) { r.Links = append(r.Links, facts.Link{Name: "kube-ipvs0"}) },
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			node := newNode(test.rules)
			if test.change != nil {
				test.change(&node.Network.Value.Routing.Value)
			}
			if got := summary(node, fromPod(test.to)); !strings.HasPrefix(got, test.want) {
				t.Errorf("got\n%s\nwant\n%s", got, test.want)
			}
		})
	}
}

func TestWithoutAllFactsItIsUnsure(t *testing.T) {
	for name, change := range map[string]func(*facts.Node){
		"an older network":  func(n *facts.Node) { n.Network.Value.Routing = facts.Fact[facts.Routing]{} },
		"an older firewall": func(n *facts.Node) { n.Firewall.Value.AllTables = false },
		"not root":          func(n *facts.Node) { n.Firewall.State = facts.Denied },
		"a large table":     func(n *facts.Node) { n.Firewall.Value.Unread = []facts.UnreadTable{{Family: "ip"}} },
		"no such link":      func(n *facts.Node) { n.Network.Value.Routing.Value.Links = nil },
	} {
		node := newNode("")
		change(node)
		if got := summary(node, fromPod(outside)); !strings.HasPrefix(got, "unsure") {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestALargeServiceHasAPathForEachEndpoint(t *testing.T) {
	const endpoints = 250
	rules := "*nat\n:PREROUTING ACCEPT\n" + strings.Repeat("-A PREROUTING -d 10.96.0.1/32 -j ACCEPT\n", 5000)
	for i := range endpoints {
		rules += fmt.Sprintf("-A PREROUTING -m statistic --mode random --probability %f "+
			"-j DNAT --to-destination 10.244.1.%d\n",
			1/float64(endpoints-i), i+1)
	}
	if got := summary(newNode(rules), fromPod("10.96.0.20:80")); strings.Count(got, "leaves") != endpoints {
		t.Errorf("got %s", got)
	}
}

func TestAnonymizingKeepsTheOutcomeAndNoName(t *testing.T) {
	node := newNode(service + forward + ":acme -\n-A FORWARD -j acme\n" +
		"-A acme -m comment --comment billing/shop -m set --match-set partners dst,dst " +
		"-j MARK --set-xmark 0x123456/0xffffff\n" +
		"-A acme -m mark --mark 0x123456 -m conntrack --ctstate DNAT -p tcp -m tcp --tcp-flags SYN,ACK SYN -j REJECT")
	elements := []facts.Element{{Key: []string{"192.0.2.0/24", "6", "80"}}}
	node.Firewall.Value.Sets = []facts.Set{{Name: "partners", Type: "hash:net,port", Elements: elements}}
	packet := fromPod("10.96.0.20:80")
	texts := []string{packet.Source.String(), packet.In} // which get the same aliases
	anonymous, err := snapshot.Anonymize(&facts.Snapshot{Node: *node, Unfinished: texts})
	if err != nil {
		t.Fatal(err)
	}
	packet.Source, packet.In = netip.MustParseAddrPort(anonymous.Unfinished[0]), anonymous.Unfinished[1]
	got := summary(&anonymous.Node, packet)
	if !strings.HasPrefix(got, "leaves") || !strings.Contains(got, "\nrejected") {
		t.Errorf("got %s", got)
	}
	data, _ := snapshot.Encode(anonymous, "")
	for _, private := range []string{"acme", "billing", "shop", "partners", "192.0.2", "10.244"} {
		if strings.Contains(string(data), private) {
			t.Errorf("%s is in %s", private, data)
		}
	}
}

func FuzzWalk(f *testing.F) {
	f.Add(service+forward+"-A FORWARD -m limit -j DROP\n-A FORWARD -m physdev --physdev-is-bridged -j REJECT", true)
	f.Add("*raw\n:PREROUTING ACCEPT\n-A PREROUTING -m rpfilter -j NOTRACK\n*mangle\n:OUTPUT DROP\n"+
		"-A OUTPUT -m connmark --mark 1 -j CONNMARK --set-xmark 2\n-A OUTPUT -j MASQUERADE", false)
	f.Fuzz(func(t *testing.T, rules string, local bool) {
		packet := fromPod("10.96.0.20:80")
		if local {
			packet.Source, packet.In = netip.AddrPort{}, ""
		}
		if summary(newNode(rules), packet) == "" {
			t.Errorf("%q gave no path", rules)
		}
	})
}
