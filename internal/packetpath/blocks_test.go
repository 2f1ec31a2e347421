package packetpath

import (
	"net/netip"
	"testing"

	"kdoctor/internal/conf/netfilter"
	"kdoctor/internal/facts"
)

func blocks(chains []facts.Chain, sample Sample) *Hop {
	return New(facts.Fact[facts.Network]{}, facts.Known(facts.Firewall{Chains: chains})).Blocks(sample)
}

func TestBlocks(t *testing.T) {
	const (
		open   = ":INPUT ACCEPT [0:0]\n"
		closed = ":INPUT DROP [0:0]\n:zone - [0:0]\n" +
			"-A INPUT -i lo -j ACCEPT\n" +
			"-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT\n"
		calico = ":cali-INPUT - [0:0]\n-A INPUT -j cali-INPUT\n-A cali-INPUT -m mark --mark 0x10000/0x10000 -j ACCEPT\n"
		cilium = ":CILIUM_INPUT - [0:0]\n-A INPUT -j CILIUM_INPUT\n-A CILIUM_INPUT -m mark --mark 0x200/0xf00 -j ACCEPT\n"
	)
	tests := []struct {
		name, rules string
		blocked     bool
	}{
		{"no rules", open, false},
		{
			"final reject",
			open + "-A INPUT -p tcp --dport 22 -j ACCEPT\n-A INPUT -j REJECT --reject-with icmp-host-prohibited\n",
			true,
		},
		{"drop that may not apply", open + "-A INPUT -m set --match-set banned src -j DROP\n", false},
		{"drop policy", closed, true},
		{"port range", closed + "-A INPUT -p tcp -m multiport --dports 22,6000:7000 -j ACCEPT\n", false},
		{"other protocol", closed + "-A INPUT -p udp --dport 6443 -j ACCEPT\n", true},
		{"source", closed + "-A INPUT -s 192.0.2.0/24 -j ACCEPT\n", false},
		{"negated source", closed + "-A INPUT ! -s 192.0.2.0/24 -j ACCEPT\n", true},
		{"accept that may apply", closed + "-A INPUT -m set --match-set peers src -j ACCEPT\n", false},
		{"a mark that may be set", closed + "-A INPUT -m mark --mark 0x10000/0x10000 -j ACCEPT\n", false},
		{"Calico's mark", closed + calico, true},
		{"Calico's mark with a host endpoint", closed + ":cali-fh-eth0 - [0:0]\n" + calico, false},
		{"Calico's guard of its tunnel", open + calico + "-A cali-INPUT -p tcp --dport 6443 -j DROP\n", false},
		{"the mark of Cilium's proxy", closed + cilium, true},
		{"goto", closed + "-A INPUT -i eth+ -g zone\n-A zone -p tcp --dport 6443 -j ACCEPT\n", false},
		{"goto does not come back", closed + "-A INPUT -g zone\n-A INPUT -j ACCEPT\n", true},
		{"return", closed + "-A INPUT -j zone\n-A zone -j RETURN\n-A zone -j DROP\n-A INPUT -j ACCEPT\n", false},
		{
			"drop after a return that may apply",
			open + ":zone - [0:0]\n-A INPUT -j zone\n-A zone -m set --match-set peers src -j RETURN\n-A zone -j DROP\n",
			false,
		},
	}
	packet := Sample{Hook: Input, Protocol: TCP, Port: 6443, Source: netip.MustParseAddr("192.0.2.21"), In: "eth0"}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			block := blocks(netfilter.IptablesChains([]byte(test.rules)), packet)
			if (block != nil) != test.blocked {
				t.Errorf("got %v for\n%s", block, test.rules)
			}
		})
	}
}

func TestAnotherMachineIsNoPod(t *testing.T) {
	packet := Sample{
		Hook:          Input,
		Protocol:      TCP,
		Port:          10250,
		ClusterRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
		IsPodLink:     func(name string) bool { return name == "cni0" },
	}
	for match, blocked := range map[string]bool{
		"-s 10.244.0.0/16": true,
		"-s 10.244.1.0/24": true,
		"-i cni0":          true,
		"-s 10.0.0.0/8":    false,
		"-i eth1":          false,
		"! -i cni0":        false,
	} {
		chains := netfilter.IptablesChains([]byte(":INPUT DROP [0:0]\n-A INPUT " + match + " -j ACCEPT\n"))
		if block := blocks(chains, packet); (block != nil) != blocked {
			t.Errorf("%s: got %v", match, block)
		}
	}
}
