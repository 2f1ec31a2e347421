package checks

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/facts"
)

// The rules are those of the real firewalld. The CNI plugins are not.
func TestFirewalldUnderARoutedPlugin(t *testing.T) {
	t.Parallel()
	const recording = "profile-firewalld" // it trusts 10.244.0.0/16
	runProofCases(t, map[string]proofCase{
		"Calico, with a trusted pool": {
			recording: recording, change: withRoutedPod("calico", "cali1", "10.244.7.1"), id: "firewall.forward", want: "pass",
		},
		"Calico, with a pool that is not the pod CIDR": {
			recording: recording, change: withRoutedPod("calico", "cali1", "172.20.7.1"), id: "firewall.forward", want: "fail",
		},
		"Calico, with nothing trusted": {
			recording: recording,
			change: func(s *facts.Snapshot) {
				withRoutedPod("calico", "cali1", "10.244.7.1")(s)
				distrustPods(s)
			},
			id: "firewall.forward", want: "fail opt-in",
		},
		"Cilium, whose packets get through": {
			recording: recording,
			change:    withCiliumAndNoTrust,
			id:        "firewall.forward", want: "pass",
		},
		"Cilium, with no packet sent": {
			recording: recording,
			change: func(s *facts.Snapshot) {
				withCiliumAndNoTrust(s)
				s.DataPath = facts.DataPath{}
			},
			id: "firewall.forward", want: "warn opt-in",
		},
		"a worker whose LAN lies in the trusted pod CIDR": {
			recording: "profile-firewalld-3",
			change: func(s *facts.Snapshot) {
				lan := facts.Address{Interface: "eth0", Prefix: netip.MustParsePrefix("10.244.200.21/24")}
				s.Node.Network.Value.Addresses = append(s.Node.Network.Value.Addresses, lan)
			},
			id: "firewall.ports", want: "pass",
		},
		"Calico's VXLAN, in use": {
			recording: recording, change: withCalicoVXLAN("vxlan.calico"), id: "firewall.ports", want: "fail opt-in",
		},
		"Calico's VXLAN, only between subnets": {
			recording: recording, change: withCalicoVXLAN("eth0"), id: "firewall.ports", want: "warn opt-in",
		},
	})
}

func withRoutedPod(plugin, link, address string) func(*facts.Snapshot) {
	return func(s *facts.Snapshot) {
		useCNI(s, plugin)
		route := facts.Route{Destination: netip.MustParsePrefix(address + "/32"), Interface: link}
		s.Node.Network.Value.Routes = append(s.Node.Network.Value.Routes, route)
	}
}

func distrustPods(s *facts.Snapshot) {
	for i := range s.Node.Firewall.Value.Chains {
		if chain := &s.Node.Firewall.Value.Chains[i]; chain.Table == "firewalld" {
			chain.Rules = slices.DeleteFunc(chain.Rules, func(rule facts.Rule) bool { return strings.Contains(rule.Text, "10.244.") })
		}
	}
}

func withCiliumAndNoTrust(s *facts.Snapshot) {
	useCNI(s, "cilium-cni")
	distrustPods(s)
	host := facts.Address{Interface: "cilium_host", Prefix: netip.MustParsePrefix("10.244.0.77/32")}
	s.Node.Network.Value.Addresses = append(s.Node.Network.Value.Addresses, host)
}

func withCalicoVXLAN(linkToOtherPods string) func(*facts.Snapshot) {
	return func(s *facts.Snapshot) {
		useCNI(s, "calico")
		network := &s.Node.Network.Value
		tunnel := facts.Address{Interface: "vxlan.calico", Prefix: netip.MustParsePrefix("10.244.7.0/32")}
		network.Addresses = append(network.Addresses, tunnel)
		for i := range network.Routes {
			if route := &network.Routes[i]; route.Destination == netip.MustParsePrefix("10.244.1.0/24") {
				route.Interface = linkToOtherPods
			}
		}
	}
}
