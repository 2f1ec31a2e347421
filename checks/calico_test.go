package checks

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

// The recordings are of real Calico. Each change takes away the proof of a fault, or adds what only resembles one.
func TestCalico(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		recording string
		change    func(*facts.Snapshot)
		want      []string
	}{
		"healthy": {recording: "profile-calico-vxlan"},
		"the LAN is listed as a pool that no pod uses": {
			recording: "profile-calico-vxlan",
			change:    func(s *facts.Snapshot) { addToSet(s, "cali40network-ip-pools", "192.0.2.0/24") },
		},
		"its own rule drops a node that is on the wrong interface": {
			recording: "profile-calico-vxlan-6",
			want:      []string{"fail cni.address", "warn network.pods < cni.address"},
		},
		"a worker's tunnel starts on another network than it ends on": {
			recording: "profile-calico-vxlan-7",
			want:      []string{"fail cni.address", "warn network.pods < cni.address"},
		},
		"both ends of the tunnel are on a second network, where a policy may lose the packets": {
			recording: "profile-calico-vxlan-7",
			change: func(s *facts.Snapshot) {
				addToSet(s, "cali40all-vxlan-net", "198.51.100.11/32")
				for i := range s.DataPath.Paths {
					if clues := &s.DataPath.Paths[i].Clues; clues.TunnelEnd.IsValid() {
						clues.TunnelEnd = netip.MustParseAddr("198.51.100.11")
					}
				}
			},
			want: []string{"warn cni.address", "warn network.pods"},
		},
		"an agent exits over another Node's address": {
			recording: "profile-calico-vxlan-8",
			want: []string{
				"fail cni.pods < cni.address", "fail cni.address", "fail node.pressure < cni.pods",
				"fail taint.condition < node.pressure", "fail network.pods < cni.pods",
			},
		},
		"the agents get no session across two networks": {
			recording: "profile-calico-bgp-6",
			want:      []string{"fail cni.pods < cni.address", "fail cni.address", "warn network.pods < cni.pods"},
		},
		"the agents are not ready for another reason": {
			recording: "profile-calico-bgp-6",
			change: func(s *facts.Snapshot) {
				for i := range s.Cluster.Events.Value {
					s.Cluster.Events.Value[i].Message = "Readiness probe failed: felix is not ready"
				}
			},
			want: []string{"fail cni.pods", "warn network.pods < cni.pods"},
		},
		// In this recording, a NetworkPolicy keeps the probe from the only pod of the other node.
		"the pool is outside the pod CIDR": {recording: "profile-calico-bgp-7", want: []string{"warn cni.pool", "warn network.pods"}},
		"kube-proxy has been given that pool": {
			recording: "profile-calico-bgp-7",
			change:    func(s *facts.Snapshot) { changeSetting(s, facts.KubeProxyConfig, "clusterCIDR", "172.16.0.0/16") },
			want:      []string{"warn network.pods"},
		},
		"the pool contains the nameserver": {
			recording: "profile-calico-bgp-8",
			want:      []string{"fail cni.pool", "warn network.pods < cni.pool", "fail dns.upstream < cni.pool"},
		},
		"CoreDNS forwards to a dead server outside that pool": {
			recording: "profile-calico-bgp-8",
			change:    func(s *facts.Snapshot) { changeSetting(s, facts.CoreDNSConfig, "forward", "198.51.100.53") },
			want:      []string{"warn cni.pool", "warn network.pods", "fail dns.upstream"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtures.Snapshot(t, test.recording)
			if test.change != nil {
				test.change(s)
			}
			// The lab's nameserver does not know Calico's registry.
			got := slices.DeleteFunc(verdicts(Run(s, Options{})), func(line string) bool { return line == "warn dns.resolver" })
			if diff := cmp.Diff(strings.Join(test.want, "\n"), strings.Join(got, "\n")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func addToSet(s *facts.Snapshot, name, cidr string) {
	for i := range s.Node.Firewall.Value.Sets {
		if set := &s.Node.Firewall.Value.Sets[i]; set.Name == name {
			set.Elements = append(set.Elements, facts.Element{Key: []string{cidr}})
		}
	}
}

func changeSetting(s *facts.Snapshot, configMap, name, value string) {
	settings := s.Cluster.Settings[configMap].Value
	for i := range settings {
		if settings[i].Name == name {
			settings[i].Value = value
		}
	}
}
