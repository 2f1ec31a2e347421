package packetpath

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kdoctor/internal/conf/netfilter"
)

func FuzzBlocks(f *testing.F) {
	const head = ":INPUT DROP [0:0]\n:zone - [0:0]\n"
	f.Add(head+"-A INPUT -i lo -j ACCEPT\n-A INPUT -i eth+ -g zone\n"+
		"-A zone ! -s 192.0.2.0/24 -j RETURN\n-A zone -p tcp --dports 22,6000:7000 -j ACCEPT\n", uint16(6443))
	f.Add(":INPUT ACCEPT\r\n-A INPUT -m state --state NEW -d 192.0.2.1-192.0.2.99 -j REJECT\r\n"+
		"-A INPUT -m set --match-set a src -j DROP", uint16(22))
	f.Add(head+"-A INPUT -j zone\n"+strings.Repeat("-A zone -j zone\n", 9), uint16(1))
	f.Fuzz(func(t *testing.T, rules string, port uint16) {
		port = max(port, 1) // 0 stands for an ephemeral one
		vague := Sample{Hook: Input, Protocol: TCP, Port: int(port)}
		exact := vague
		exact.Source = netip.MustParseAddr("192.0.2.21")
		exact.Destination = netip.MustParseAddr("192.0.2.11")
		exact.In = "eth0"
		chains := netfilter.IptablesChains([]byte(rules))
		block := blocks(chains, exact)
		if block == nil && blocks(chains, vague) != nil {
			t.Fatalf("%q is sure to block any packet, but not %+v", rules, exact)
		}
		if block != nil && (block.Base.Hook != Input || block.Text == "") {
			t.Fatalf("%q gave %+v", rules, block)
		}
		for i := range chains {
			if chains[i].Hook != "" {
				allow := fmt.Appendf(nil, ":INPUT DROP\n-A INPUT -p tcp --dport %d -j ACCEPT", port)
				opening := netfilter.IptablesChains(allow)
				chains[i].Rules = append(opening[0].Rules, chains[i].Rules...)
			}
		}
		if block := blocks(chains, exact); block != nil {
			t.Fatalf("%q still blocks with the port opened first: %+v", rules, block)
		}
	})
}
