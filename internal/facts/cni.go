package facts

import "kdoctor/internal/cni"

// CNI is the pod network's configuration on this node.
type CNI struct {
	Dir            File                `json:"dir,omitzero"`
	Configs        []CNIConfig         `json:"configs,omitzero"` // in the order in which the runtime considers them
	BinDirs        []string            `json:"binDirs,omitzero"`
	Binaries       map[string][]string `json:"binaries,omitzero"` // by directory, for BinDirs and UsualCNIBinDirs
	FlannelSubnet  Fact[Settings]      `json:"flannelSubnet,omitzero"`
	CalicoNodename File                `json:"calicoNodename,omitzero"`
}

// CNIConfig is one file in the CNI configuration directory.
type CNIConfig struct {
	File
	Name    string   `json:"name,omitzero"`
	Plugins []string `json:"plugins,omitzero"`
	Needs   []string `json:"needs,omitzero"`  // every binary, delegates and IPAM included
	Bridge  string   `json:"bridge,omitzero"` // the one that its pods are attached to
	Subnets []string `json:"subnets,omitzero"`
	// ReservationDir is where the host-local plugin notes the addresses in use, if that is the one that assigns them.
	ReservationDir string `json:"reservationDir,omitzero"`
	// InvalidName is set if the file loads, but every call of a plugin is refused for its Name.
	InvalidName bool `json:"invalidName,omitzero"`
}

// NetworkAddon returns the well-known CNI plugin, such as "calico", that a DaemonSet or a binary belongs to by its
// name, or "".
func NetworkAddon(name string) string { return cni.Of(name).Name }

// Active returns the configuration that the runtime picks, or nil. containerd takes the first
// file even if it is broken; the other runtimes take the first that they can use.
func (c *CNI) Active(runtime string) *CNIConfig {
	if len(c.Configs) == 0 {
		return nil
	}
	first := &c.Configs[0]
	if runtime == Containerd {
		return first
	}
	for i := range c.Configs {
		config := &c.Configs[i]
		// They look for the listed plugins, and not for those that these call.
		listed := CNIConfig{Needs: config.Plugins}
		if config.OK() && len(c.Lacking(&listed, c.BinDirs)) == 0 {
			return config
		}
	}
	return first // none is usable, so this is the one to report on
}

// Lacking lists the binaries that a configuration needs and that are in none of dirs.
func (c *CNI) Lacking(config *CNIConfig, dirs []string) []string {
	installed := map[string]bool{}
	for _, dir := range dirs {
		for _, binary := range c.Binaries[dir] {
			installed[binary] = true
		}
	}
	var lacking []string
	for _, binary := range config.Needs {
		if !installed[binary] {
			lacking = append(lacking, binary)
		}
	}
	return lacking
}
