//go:build e2e

package packets

import (
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

func TestWhatIsNotModeledMakesItUnsure(t *testing.T) {
	const chain = " { chain c { type filter hook %s priority 0; counter; }; }"
	tests := []struct{ command, why string }{
		{"true", ""},
		{"tc qdisc add dev eth0 ingress", "the qdisc ingress"},
		{"ip xfrm policy add dst 192.0.2.0/24 dir out action block", "IPsec"},
		{"nft table netdev t" + strings.Replace(chain, "%s", "ingress device eth0", 1), "nft netdev t c"},
		{"nft table bridge t" + strings.Replace(chain, "%s", "input", 1), "nft bridge t c"},
		{"iptables-nft -t mangle -A PREROUTING -p tcp -j TPROXY --on-port 1", "TPROXY"},
		{"ip link add cilium_host type veth", "Cilium"},
	}
	for _, test := range tests {
		n := newNetwork(t, !ipv6)
		n.node.set("ipv4.ip_forward=1")
		n.node.run("", strings.Fields(test.command)...)
		c := connection{from: "vetha", source: "10.244.0.2", destination: "192.0.2.21", port: 80, protocol: "tcp"}
		got := n.model().Walk(c.packet(n.family))[0].Outcome()
		if (got.Verdict == packetpath.Unsure) != (test.why != "") || !strings.Contains(got.Why, test.why) {
			t.Errorf("after %q it is %s: %s", test.command, got.Verdict, got.Why)
		}
	}
}

func TestATunnelsPortAndSourceAreRead(t *testing.T) {
	n := newNetwork(t, !ipv6)
	n.ip(n.node, lines{"link add flannel.1 type vxlan id 1 local 192.0.2.10 dstport 8472"})
	links := n.collect().Network.Value.Routing.Value.Links
	isTunnel := func(link facts.Link) bool {
		return link.TunnelPort == 8472 && link.TunnelSource == n.addr("192.0.2.10")
	}
	if !slices.ContainsFunc(links, isTunnel) {
		t.Errorf("got %+v", links)
	}
}
