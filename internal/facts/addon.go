package facts

import "strings"

// NetworkAddon names the pod network add-on that a DaemonSet or CNI plugin belongs to, or "".
func NetworkAddon(name string) string {
	for _, helper := range []string{"envoy", "operator", "typha", "csi", "windows"} {
		if strings.Contains(name, helper) {
			return ""
		}
	}
	for _, addon := range []string{"flannel", "calico", "canal", "cilium", "weave", "antrea", "kube-router", "kindnet", "kube-ovn", "multus"} {
		if strings.Contains(name, addon) {
			return addon
		}
	}
	return ""
}

// Active returns the configuration that the runtime picks, or nil. containerd takes the first
// file even if it is broken; the other runtimes take the first that they can use.
func (c *CNI) Active(runtime string) *CNIConfig {
	for i := range c.Configs {
		if runtime == Containerd || c.Configs[i].OK() && len(c.Lacking(&c.Configs[i], c.BinDirs)) == 0 {
			return &c.Configs[i]
		}
	}
	if len(c.Configs) > 0 {
		return &c.Configs[0]
	}
	return nil
}

// Lacking lists the binaries that a configuration needs and that none of dirs holds.
func (c *CNI) Lacking(config *CNIConfig, dirs []string) []string {
	held := map[string]bool{}
	for _, dir := range dirs {
		for _, binary := range c.Binaries[dir] {
			held[binary] = true
		}
	}
	var lacking []string
	for _, binary := range config.Needs {
		if !held[binary] {
			lacking = append(lacking, binary)
		}
	}
	return lacking
}
