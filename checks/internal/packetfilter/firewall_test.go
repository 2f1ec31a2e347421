package packetfilter

import (
	"net/netip"
	"testing"

	"kdoctor/internal/conf"
)

func TestBlocks(t *testing.T) {
	packet := Packet{Hook: "input", Protocol: "tcp", Port: 6443, Source: netip.MustParseAddr("192.0.2.21"), In: "eth0"}
	const closed = ":INPUT DROP [0:0]\n:zone - [0:0]\n-A INPUT -i lo -j ACCEPT\n-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT\n"
	for rules, want := range map[string]bool{
		":INPUT ACCEPT [0:0]\n": false,
		":INPUT ACCEPT [0:0]\n-A INPUT -p tcp --dport 22 -j ACCEPT\n-A INPUT -j REJECT --reject-with icmp-host-prohibited\n": true,
		":INPUT ACCEPT [0:0]\n-A INPUT -m set --match-set banned src -j DROP\n":                                              false,
		closed: true,
		closed + "-A INPUT -p tcp -m multiport --dports 22,6000:7000 -j ACCEPT\n":             false,
		closed + "-A INPUT -p udp --dport 6443 -j ACCEPT\n":                                   true,
		closed + "-A INPUT -s 192.0.2.0/24 -j ACCEPT\n":                                       false,
		closed + "-A INPUT ! -s 192.0.2.0/24 -j ACCEPT\n":                                     true,
		closed + "-A INPUT -m set --match-set peers src -j ACCEPT\n":                          false,
		closed + "-A INPUT -i eth+ -g zone\n-A zone -p tcp --dport 6443 -j ACCEPT\n":          false,
		closed + "-A INPUT -g zone\n-A INPUT -j ACCEPT\n":                                     true,
		closed + "-A INPUT -j zone\n-A zone -j RETURN\n-A zone -j DROP\n-A INPUT -j ACCEPT\n": false,
	} {
		if got := Blocks(conf.IptablesChains([]byte(rules)), packet); (got != nil) != want {
			t.Errorf("got %v for\n%s", got, rules)
		}
	}
}
