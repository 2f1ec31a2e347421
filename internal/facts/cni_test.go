package facts

import "testing"

func TestNetworkAddon(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"kube-flannel-ds":   "flannel",
		"calico-node":       "calico",
		"cilium-envoy":      "",
		"weave-scope-agent": "",
		"kube-proxy":        "",
	} {
		if got := NetworkAddon(name); got != want {
			t.Errorf("NetworkAddon(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestOnlyContainerdPicksAnUnusableCNIConfig(t *testing.T) {
	t.Parallel()
	valid := File{Outcome: Outcome{State: OK}}
	cni := CNI{
		Configs: []CNIConfig{
			{Name: "invalid", File: File{Outcome: Outcome{State: Invalid}}},
			{Name: "lacks its binary", File: valid, Plugins: []string{"calico"}},
			{Name: "usable", File: valid, Plugins: []string{"bridge"}, Needs: []string{"bridge", "host-local"}},
		},
		BinDirs:  []string{"/opt/cni/bin"},
		Binaries: map[string][]string{"/opt/cni/bin": {"bridge"}, "/usr/lib/cni": {"calico"}},
	}
	for runtime, want := range map[string]string{Containerd: "invalid", CRIO: "usable"} {
		if got := cni.Active(runtime).Name; got != want {
			t.Errorf("%s picks %q, want %q", runtime, got, want)
		}
	}
}
