package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

// The lab's nodes share one kernel and one clock, and run few releases and CNI plugins.
// What they cannot show is simulated here, by changing a healthy recording.
func TestBeyondTheLab(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*facts.Snapshot)
		want   []string // nothing, if the node is still healthy
	}{
		"no br_netfilter on a bridge": {
			change: unloadNetfilter,
			want:   []string{"fail module.br-netfilter"},
		},
		"no br_netfilter with Cilium": {
			change: func(s *facts.Snapshot) {
				unloadNetfilter(s)
				useCNI(s, "cilium-cni")
			},
		},
		"no br_netfilter with Calico": {
			change: func(s *facts.Snapshot) {
				unloadNetfilter(s)
				useCNI(s, "calico")
			},
		},
		"no br_netfilter before init": {
			change: func(s *facts.Snapshot) {
				unloadNetfilter(s)
				removeKubernetes(s)
			},
			want: []string{"warn host.stage", "warn module.br-netfilter"},
		},
		"br_netfilter loaded by hand": {
			change: func(s *facts.Snapshot) { s.Node.Kernel.Netfilter.BuiltIn = false },
			want:   []string{"warn module.br-netfilter"},
		},
		"swap stops the kubelet": {
			change: func(s *facts.Snapshot) {
				turnSwapOn(s)
				crashKubelet(s, "running with swap on is not supported")
			},
			want: []string{"fail host.swap", "fail kubelet.unit < host.swap"},
		},
		"swap under a running kubelet": {
			change: turnSwapOn,
			want:   []string{"warn host.swap"},
		},
		"swap that is allowed": {
			change: func(s *facts.Snapshot) {
				turnSwapOn(s)
				setKubelet(s, "failSwapOn", "false")
			},
		},
		"a sysctl file that is too large": {
			change: func(s *facts.Snapshot) {
				tooLarge := facts.Outcome{State: facts.Failed, Error: "is too large"}
				s.Node.Kernel.Unread = []facts.File{{Path: "/etc/sysctl.d/zz.conf", Outcome: tooLarge}}
			},
			want: []string{"unknown sysctl.bridge-nf-call", "unknown sysctl.ip-forward"},
		},
		"1.35 on cgroup v1": {
			change: func(s *facts.Snapshot) {
				setVersion(s, "v1.35.0")
				s.Node.Machine.Cgroups.Value.Version = 1
				s.Node.Kubelet.Flags = slices.DeleteFunc(s.Node.Kubelet.Flags, func(flag facts.Setting) bool {
					return flag.Name == "pod-infra-container-image"
				})
				crashKubelet(s, "kubelet is configured to not run on a host using cgroup v1")
			},
			want: []string{"fail host.cgroups", "fail kubelet.unit < host.cgroups"},
		},
		"1.35 with 1.34's flags": {
			change: func(s *facts.Snapshot) {
				s.Node.Kubelet.Program.Version = "v1.35.0"
				s.Node.Machine.Cgroups.Value.Version = 2
				crashKubelet(s, "failed to parse kubelet flag: unknown flag: --pod-infra-container-image")
			},
			want: []string{"fail kubelet.flags", "warn kubelet.version", "fail kubelet.unit < kubelet.flags"},
		},
		"a runtime that reports its cgroup driver": {
			change: reportCgroupfs,
		},
		"a runtime that reports its cgroup driver to a 1.30 kubelet": {
			change: func(s *facts.Snapshot) {
				reportCgroupfs(s)
				setVersion(s, "v1.30.1")
			},
			want: []string{"fail runtime.cgroup-driver"},
		},
		"no kube-proxy under Cilium": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "cilium-cni")
				s.Cluster.Workloads.Value = slices.DeleteFunc(s.Cluster.Workloads.Value, func(w facts.Workload) bool {
					return w.Name == "kube-proxy"
				})
			},
		},
		"no podCIDR under Calico": {
			change: func(s *facts.Snapshot) {
				useCNI(s, "calico")
				s.Cluster.Nodes.Value[0].Spec.PodCIDR = ""
				s.Cluster.Nodes.Value[0].Spec.PodCIDRs = nil
			},
		},
		"an API server whose NO_PROXY has only its own node": {
			change: func(s *facts.Snapshot) { proxyAPIServer(s, "10.0.0.0/8,.svc,192.0.2.11") },
			want:   []string{"warn manifest.proxy"},
		},
		"an API server whose NO_PROXY covers an IPv6 node": {
			change: func(s *facts.Snapshot) {
				s.Cluster.Nodes.Value[1].Status.Addresses[0].Address = "fd00::21"
				proxyAPIServer(s, "10.0.0.0/8,.svc,192.0.2.11,fd00::/64")
			},
		},
		"a clock that is an hour ahead": {
			change: func(s *facts.Snapshot) { s.Taken = s.Taken.Add(time.Hour) },
			want:   []string{"fail host.clock"},
		},
		"Kubernetes 1.23": {
			change: func(s *facts.Snapshot) { setVersion(s, "v1.23.9") },
			want:   []string{"warn host.stage"},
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

func useCNI(s *facts.Snapshot, plugin string) {
	config := &s.Node.CNI.Configs[0]
	*config = facts.CNIConfig{File: config.File, Name: config.Name, Plugins: []string{plugin}}
	s.Node.Runtime.CRI.Value.LoadedPlugins = config.Plugins
	s.Cluster.Workloads.Value = append(s.Cluster.Workloads.Value, facts.Workload{
		Kind:      "DaemonSet",
		Namespace: "kube-system",
		Name:      facts.NetworkAddon(plugin),
		Desired:   2,
		Ready:     2,
	})
}

func unloadNetfilter(s *facts.Snapshot) {
	s.Node.Kernel.Netfilter = facts.Module{Present: facts.Known(false)}
}

func turnSwapOn(s *facts.Snapshot) {
	s.Node.Machine.Swap = facts.Known([]facts.Swap{{Device: "/swap.img"}})
}

// removeKubernetes leaves a machine with only a container runtime.
func removeKubernetes(s *facts.Snapshot) {
	s.Cluster = facts.Cluster{}
	s.Node = facts.Node{
		Name:     "cp1",
		Stage:    facts.StageNotANode,
		Kernel:   s.Node.Kernel,
		Machine:  s.Node.Machine,
		Network:  s.Node.Network,
		Firewall: s.Node.Firewall,
		Resolver: s.Node.Resolver,
		Runtime:  s.Node.Runtime,
	}
	s.Node.Machine.EtcdData = facts.File{}
	network := &s.Node.Network.Value
	network.Addresses = slices.DeleteFunc(network.Addresses, func(a facts.Address) bool { return a.Interface == "cni0" })
}

func setVersion(s *facts.Snapshot, version string) {
	s.Node.Kubelet.Program.Version = version
	s.Cluster.Version = version
}

func setKubelet(s *facts.Snapshot, name, value string) {
	setting := facts.Setting{Name: name, Value: value, Source: facts.KubeletConfigFile}
	s.Node.Kubelet.Settings = append(s.Node.Kubelet.Settings, setting)
}

func crashKubelet(s *facts.Snapshot, fatalLine string) {
	kubelet := &s.Node.Kubelet
	kubelet.Health = facts.Probe{Result: facts.Refused}
	kubelet.Unit.Value.Active = "activating"
	kubelet.Unit.Value.Sub = "auto-restart"
	kubelet.Unit.Value.Started = time.Time{}
	kubelet.FailedRun.Lines = []facts.LogLine{{Time: s.Taken, Level: facts.LogFatal, Text: fatalLine}}
}

func reportCgroupfs(s *facts.Snapshot) {
	s.Node.Runtime.CRI.Value.ReportsCgroupDriver = true
	s.Node.Runtime.CRI.Value.CgroupDriver = "cgroupfs"
}

func proxyAPIServer(s *facts.Snapshot, noProxy string) {
	s.Node.Manifest(facts.APIServer).Proxy = facts.Proxy{HTTPS: "http://proxy:3128", NoProxy: noProxy}
}
