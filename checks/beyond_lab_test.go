package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

func useCNI(s *facts.Snapshot, plugin string) {
	config := &s.Node.CNI.Configs[0]
	config.Plugins, config.Needs, config.Bridge, config.Subnets = []string{plugin}, nil, "", nil
	s.Node.Runtime.CRI.Value.LoadedPlugins = config.Plugins
	s.Cluster.Workloads.Value = append(s.Cluster.Workloads.Value, facts.Workload{Kind: "DaemonSet", Namespace: "kube-system", Name: facts.NetworkAddon(plugin), Desired: 2, Ready: 2})
}

func unloadNetfilter(s *facts.Snapshot) {
	s.Node.Kernel.Netfilter = facts.Module{Present: facts.Known(false)}
}

func setKubelet(s *facts.Snapshot, name, value string) {
	s.Node.Kubelet.Settings = append(s.Node.Kubelet.Settings, facts.Setting{Name: name, Value: value, Source: facts.KubeletConfigFile})
}

func crashKubelet(s *facts.Snapshot, words string) {
	kubelet := &s.Node.Kubelet
	kubelet.Health = facts.Probe{Result: facts.Refused}
	kubelet.Unit.Value.Active, kubelet.Unit.Value.Sub, kubelet.Unit.Value.Started = "activating", "auto-restart", time.Time{}
	kubelet.FailedRun.Lines = []facts.LogLine{{Time: s.Taken, Level: facts.LogFatal, Text: words}}
}

// What namespaces cannot show is changed into a snapshot of the healthy lab.
func TestBeyondTheLab(t *testing.T) {
	swapOn := func(s *facts.Snapshot) { s.Node.Machine.Swap = facts.Known([]facts.Swap{{Device: "/swap.img"}}) }
	for name, test := range map[string]struct {
		change func(*facts.Snapshot)
		want   []string
	}{
		"no br_netfilter on a bridge": {unloadNetfilter, []string{"fail module.br-netfilter"}},
		"no br_netfilter with Cilium": {func(s *facts.Snapshot) { unloadNetfilter(s); useCNI(s, "cilium-cni") }, nil},
		"no br_netfilter with Calico": {func(s *facts.Snapshot) { unloadNetfilter(s); useCNI(s, "calico") }, nil},
		"no br_netfilter before init": {func(s *facts.Snapshot) {
			unloadNetfilter(s)
			s.Node = facts.Node{Name: "cp1", Stage: facts.StageNotANode, Kernel: s.Node.Kernel, Machine: s.Node.Machine, Network: s.Node.Network, Firewall: s.Node.Firewall,
				Resolver: s.Node.Resolver, Runtime: s.Node.Runtime}
			s.Node.Machine.EtcdData, s.Cluster = facts.File{}, facts.Cluster{}
			s.Node.Network.Value.Addresses = slices.DeleteFunc(s.Node.Network.Value.Addresses, func(a facts.Address) bool { return a.Interface == "cni0" })
		}, []string{"warn host.stage", "warn module.br-netfilter"}},
		"br_netfilter loaded by hand": {func(s *facts.Snapshot) { s.Node.Kernel.Netfilter.BuiltIn = false }, []string{"warn module.br-netfilter"}},
		"swap stops the kubelet":      {func(s *facts.Snapshot) { swapOn(s); crashKubelet(s, "running with swap on is not supported") }, []string{"fail host.swap", "fail kubelet.unit < host.swap"}},
		"swap under a running one":    {swapOn, []string{"warn host.swap"}},
		"a sysctl file that is too large": {func(s *facts.Snapshot) {
			s.Node.Kernel.Unread = []facts.File{{Path: "/etc/sysctl.d/zz.conf", Outcome: facts.Outcome{State: facts.Failed, Error: "is too large"}}}
		}, []string{"unknown sysctl.bridge-nf-call", "unknown sysctl.ip-forward"}},
		"swap that is allowed": {func(s *facts.Snapshot) { swapOn(s); setKubelet(s, "failSwapOn", "false") }, nil},
		"1.35 on cgroup v1": {func(s *facts.Snapshot) {
			s.Node.Machine.Cgroups.Value.Version, s.Node.Kubelet.Program.Version, s.Cluster.Version = 1, "v1.35.0", "v1.35.0"
			s.Node.Kubelet.Flags = slices.DeleteFunc(s.Node.Kubelet.Flags, func(f facts.Setting) bool { return f.Name == "pod-infra-container-image" })
			crashKubelet(s, "kubelet is configured to not run on a host using cgroup v1")
		}, []string{"fail host.cgroups", "fail kubelet.unit < host.cgroups"}},
		"1.35 with 1.34's flags": {func(s *facts.Snapshot) {
			s.Node.Machine.Cgroups.Value.Version, s.Node.Kubelet.Program.Version = 2, "v1.35.0"
			crashKubelet(s, "failed to parse kubelet flag: unknown flag: --pod-infra-container-image")
		}, []string{"fail kubelet.flags", "warn kubelet.version", "fail kubelet.unit < kubelet.flags"}},
		"a runtime that tells its driver": {func(s *facts.Snapshot) {
			s.Node.Runtime.CRI.Value.ReportsCgroupDriver, s.Node.Runtime.CRI.Value.CgroupDriver = true, "cgroupfs"
		}, nil},
		"the same with a 1.30 kubelet": {func(s *facts.Snapshot) {
			s.Node.Runtime.CRI.Value.ReportsCgroupDriver, s.Node.Runtime.CRI.Value.CgroupDriver = true, "cgroupfs"
			s.Node.Kubelet.Program.Version, s.Cluster.Version = "v1.30.1", "v1.30.1"
		}, []string{"fail runtime.cgroup-driver"}},
		"no kube-proxy under Cilium": {func(s *facts.Snapshot) {
			useCNI(s, "cilium-cni")
			s.Cluster.Workloads.Value = slices.DeleteFunc(s.Cluster.Workloads.Value, func(w facts.Workload) bool { return w.Name == "kube-proxy" })
		}, nil},
		"no podCIDR under Calico": {func(s *facts.Snapshot) {
			useCNI(s, "calico")
			s.Cluster.Nodes.Value[0].Spec.PodCIDR, s.Cluster.Nodes.Value[0].Spec.PodCIDRs = "", nil
		}, nil},
		"an API server's proxy that spares only its own node": {func(s *facts.Snapshot) {
			s.Node.Manifest(facts.APIServer).Proxy = facts.Proxy{HTTPS: "http://proxy:3128", NoProxy: "10.0.0.0/8,.svc,192.0.2.11"}
		}, []string{"warn manifest.proxy"}},
		"an API server's proxy that spares an IPv6 node": {func(s *facts.Snapshot) {
			s.Cluster.Nodes.Value[1].Status.Addresses[0].Address = "fd00::21"
			s.Node.Manifest(facts.APIServer).Proxy = facts.Proxy{HTTPS: "http://proxy:3128", NoProxy: "10.0.0.0/8,.svc,192.0.2.11,fd00::/64"}
		}, nil},
		"a clock that is an hour ahead": {func(s *facts.Snapshot) { s.Taken = s.Taken.Add(time.Hour) }, []string{"fail host.clock"}},
		"Kubernetes 1.23":               {func(s *facts.Snapshot) { s.Node.Kubelet.Program.Version, s.Cluster.Version = "v1.23.9", "v1.23.9" }, []string{"warn host.stage"}},
	} {
		s := fixtures.Snapshot(t, "healthy")
		test.change(s)
		if diff := cmp.Diff(test.want, verdicts(Run(s, Options{}))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
