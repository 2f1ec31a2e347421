//go:build e2e

package packets

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// peer is a namespace at the other end of one of the node's links. Each is a client and a server.
type peer struct {
	link      string // the node's end
	onBridge  bool
	gateway   string
	addresses []string
}

const bridge = "cni0"

// peers are the LAN, a VPN that also reaches what is behind that, two pods on a bridge, and a routed pod.
func peers() []peer {
	return []peer{
		{
			link: "eth0", gateway: "192.0.2.10",
			addresses: []string{"192.0.2.21", "192.0.2.1", "203.0.113.7", "10.244.1.5"},
		},
		{link: "tun0", gateway: "10.8.0.2", addresses: []string{"10.8.0.1", "203.0.113.7", "10.244.1.5"}},
		{link: "vetha", onBridge: true, gateway: "10.244.0.1", addresses: []string{"10.244.0.2"}},
		{link: "vethb", onBridge: true, gateway: "10.244.0.1", addresses: []string{"10.244.0.3"}},
		{link: "cali1", gateway: "10.244.2.1", addresses: []string{"10.244.2.2"}},
	}
}

// everyAddress has all that a packet may be sent to.
func everyAddress() []string {
	return []string{
		"192.0.2.10", "192.0.2.21", "192.0.2.1", "203.0.113.7", "10.8.0.1", "10.8.0.2", "10.244.0.1", "10.244.0.2",
		"10.244.0.3", "10.244.1.5", "10.244.2.2", "10.96.0.1", "10.96.0.10", "10.96.0.20",
	}
}

const nodeMAC = "02:00:00:00:00:01"

func peerMAC(i int) string { return fmt.Sprintf("02:00:00:00:01:%02x", i) }

// network is the node with its peers.
type network struct {
	t *testing.T
	family
	node  namespace
	peers map[string]namespace // by link

	witnesses int // the tables that lossAround has added
}

// lines collects the input of a program.
type lines []string

func (l *lines) add(format string, values ...any) { *l = append(*l, fmt.Sprintf(format, values...)) }

func (l lines) String() string { return strings.Join(l, "\n") }

func (n *network) ip(in namespace, commands lines) {
	in.run(n.text(commands.String()), "ip", fmt.Sprint("-", n.pick(4, 6)), "-batch", "-")
}

// newNetwork uses static neighbors and bridge entries, so that the only packets are those of the test.
func newNetwork(t *testing.T, f family) *network {
	n := &network{t: t, family: f, node: newNamespace(t), peers: map[string]namespace{}}
	// A new namespace copies some of these from the machine's.
	plain := []string{
		"ipv4.ip_forward=0", "ipv4.conf.all.rp_filter=0", "ipv4.conf.default.rp_filter=0", "ipv4.icmp_ratemask=0",
		"ipv4.conf.all.route_localnet=0", "ipv4.conf.all.accept_redirects=0", "ipv4.conf.default.accept_redirects=0",
		"ipv4.tcp_timestamps=0", "ipv6.conf.default.accept_redirects=0", "ipv6.icmp.ratelimit=0",
		"ipv6.conf.default.addr_gen_mode=1", "ipv6.conf.default.accept_dad=0", "ipv6.conf.all.accept_dad=0",
	}
	n.node.set(plain...)
	links := lines{"link set lo up", "link add " + bridge + " up address " + nodeMAC + " type bridge"}
	for i, p := range peers() {
		own := newNamespace(t)
		own.set(plain...)
		n.peers[p.link] = own
		mac := nodeMAC
		if p.onBridge {
			mac = fmt.Sprintf("02:00:00:00:02:%02x master %s", i, bridge)
		}
		links.add("link add %s up address %s type veth peer name eth0 address %s netns %s",
			p.link, mac, peerMAC(i), own.path())
	}
	n.ip(n.node, links)
	for _, p := range peers() {
		n.ip(n.peers[p.link], p.setup())
	}
	n.ip(n.node, nodeSetup())
	n.node.run(bridgeEntries().String(), "bridge", "-batch", "-")
	n.settle()
	return n
}

func (p peer) setup() lines {
	commands := lines{"link set lo up", "link set eth0 up"}
	for _, address := range p.addresses {
		commands.add("address add %s/32 dev eth0", address)
	}
	commands.add("neighbor add %s lladdr %s dev eth0", p.gateway, nodeMAC)
	commands.add("route add default via %s dev eth0 onlink", p.gateway)
	for i, other := range peers() {
		if p.onBridge && other.onBridge && other.link != p.link {
			commands.add("route add %s dev eth0", other.addresses[0])
			commands.add("neighbor add %s lladdr %s dev eth0", other.addresses[0], peerMAC(i))
		}
	}
	return commands
}

func nodeSetup() lines {
	commands := lines{
		"address add 192.0.2.10/24 dev eth0",
		"address add 10.8.0.2/24 dev tun0",
		"address add 10.244.0.1/24 dev " + bridge,
		"route add 10.244.2.2 dev cali1",
	}
	for i, p := range peers() {
		link, addresses := p.link, everyAddress()
		if p.onBridge {
			link, addresses = bridge, p.addresses
		}
		for _, address := range addresses {
			commands.add("neighbor add %s lladdr %s dev %s", address, peerMAC(i), link)
		}
	}
	return commands
}

func bridgeEntries() (commands lines) {
	for i, p := range peers() {
		if p.onBridge {
			commands.add("fdb replace %s dev %s master static", peerMAC(i), p.link)
		}
	}
	return commands
}

// settle waits until the kernel has acted on every change of a carrier and every new address.
func (n *network) settle() {
	all := []namespace{n.node}
	for _, own := range n.peers {
		all = append(all, own)
	}
	for _, own := range all {
		own.until("the links and addresses", func() bool { return n.linksAreSettled() && n.addressesAreSettled() })
	}
}

func (n *network) linksAreSettled() bool {
	links, err := netlink.LinkList()
	for _, listed := range links {
		// Unlike a dump, this waits for a change that is under way.
		link, err := netlink.LinkByIndex(listed.Attrs().Index)
		must(n.t, err)
		state := link.Attrs()
		hasCarrier := state.RawFlags&unix.IFF_LOWER_UP != 0
		works := state.OperState == netlink.OperUp || state.OperState == netlink.OperUnknown
		// No case takes both ports of the bridge away.
		if works != hasCarrier || (state.Name == bridge && state.Flags&net.FlagUp != 0 && !hasCarrier) {
			return false
		}
	}
	return err == nil
}

func (n *network) addressesAreSettled() bool {
	addresses, addressErr := netlink.AddrList(nil, n.domain())
	local := &netlink.Route{Table: unix.RT_TABLE_LOCAL}
	routes, routeErr := netlink.RouteListFiltered(n.domain(), local, netlink.RT_FILTER_TABLE)
	for _, address := range addresses {
		isLocal := slices.ContainsFunc(routes, func(route netlink.Route) bool { return route.Dst.IP.Equal(address.IP) })
		if !isLocal || address.Flags&unix.IFA_F_TENTATIVE != 0 {
			return false
		}
	}
	return addressErr == nil && routeErr == nil
}
