package checks

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

// These plugins and runtimes do not run in the lab, so a healthy recording is changed to look like them.
func TestOtherPluginsAndRuntimes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*facts.Snapshot)
		want   []string
	}{
		"Calico and flannel": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "calico")
				addDaemonSet(s, "kube-flannel-ds")
				addCNIFile(s, "20-flannel.conflist", "flannel")
			},
			want: []string{"warn cni.config"},
		},
		"Cilium chained onto Calico": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "calico")
				s.Node.CNI.Configs[0].Plugins = []string{"calico", "cilium-cni"}
				s.Node.Runtime.CRI.Value.LoadedPlugins = nil
				addDaemonSet(s, "cilium")
				addCNIFile(s, "20-cilium.conflist", "cilium-cni")
			},
		},
		"Calico, and only podman's file": {
			change: func(s *facts.Snapshot) {
				addDaemonSet(s, "calico-node")
				s.Node.CNI.Configs[0].Subnets = []string{"10.88.0.0/16"}
				s.Node.CNI.Configs[0].Bridge = "cni-podman0"
			},
			want: []string{"warn cni.range < cni.config", "fail cni.config"},
		},
		"only a loopback file": {
			change: func(s *facts.Snapshot) {
				config := &s.Node.CNI.Configs[0]
				*config = facts.CNIConfig{File: config.File, Plugins: []string{"loopback"}}
				s.Node.Runtime.CRI.Value.LoadedPlugins = nil
			},
			want: []string{"fail cni.config"},
		},
		"Canal without br_netfilter": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "calico")
				workloads := s.Cluster.Workloads.Value
				workloads[len(workloads)-1].Name = "canal"
				unloadNetfilter(s)
			},
			want: []string{"warn module.br-netfilter"},
		},
		"kube-router, which loads br_netfilter": {
			change: func(s *facts.Snapshot) {
				useKubeRouter(s)
				s.Node.Kernel.Netfilter.BuiltIn = false
			},
		},
		"kube-router without a podCIDR": {
			change: func(s *facts.Snapshot) {
				useKubeRouter(s)
				s.Cluster.Nodes.Value[1].Spec.PodCIDR = ""
				s.Cluster.Nodes.Value[1].CreationTimestamp.Time = s.Taken.AddDate(0, 0, -1)
			},
			want: []string{"fail cni.range"},
		},
		"pods on podman's bridge under Calico": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "calico")
				podman := addCNIFile(s, "87-podman.conflist", "bridge")
				podman.Bridge = "cni0"
				podman.Subnets = []string{"10.88.0.0/16"}
				for i := range s.Cluster.Pods.Value {
					if pod := &s.Cluster.Pods.Value[i]; facts.IsCoreDNS(pod) {
						pod.Status.PodIP = netip.AddrFrom4([4]byte{10, 88, 0, byte(i + 2)}).String()
					}
				}
			},
			want: []string{"fail cni.range"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixtures.Snapshot(t, "healthy")
			test.change(s)
			if diff := cmp.Diff(test.want, verdicts(Run(s, Options{}))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func useKubeRouter(s *facts.Snapshot) {
	addDaemonSet(s, "kube-router")
	s.Node.CNI.Configs[0].Path = "/etc/cni/net.d/10-kuberouter.conflist"
}

func addDaemonSet(s *facts.Snapshot, name string) {
	agent := facts.Workload{Kind: "DaemonSet", Namespace: "kube-system", Name: name, Desired: 2, Ready: 2}
	s.Cluster.Workloads.Value = append(s.Cluster.Workloads.Value, agent)
}

func addCNIFile(s *facts.Snapshot, name, plugin string) *facts.CNIConfig {
	config := facts.CNIConfig{File: s.Node.CNI.Configs[0].File, Plugins: []string{plugin}}
	config.Path = "/etc/cni/net.d/" + name
	s.Node.CNI.Configs = append(s.Node.CNI.Configs, config)
	return &s.Node.CNI.Configs[len(s.Node.CNI.Configs)-1]
}
