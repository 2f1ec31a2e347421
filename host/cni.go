package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/utils"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

const (
	defaultCNIConfDir = "/etc/cni/net.d"
	defaultCNIBinDir  = "/opt/cni/bin"

	defaultHostLocalDir = "/var/lib/cni/networks"
)

// cni reads the pod network's files from the directories that the runtime uses.
func (r reader) cni(runtime facts.Runtime) facts.CNI {
	// What the running runtime reports outranks its files.
	running := runtime.CRI.Value
	configured := runtime.Config.Settings
	confDir := cmp.Or(running.ConfDir, configured.Value(facts.CNIConfDir), defaultCNIConfDir)
	binDirs := running.BinDirs
	if len(binDirs) == 0 {
		binDirs = filepath.SplitList(cmp.Or(configured.Value(facts.CNIBinDirs), defaultCNIBinDir))
	}

	paths, dir := r.FS.List(filepath.Clean(confDir))
	subnet, subnetFile := r.FS.Batch(1).Read("/run/flannel/subnet.env")
	return facts.CNI{
		Dir:      dir,
		Configs:  r.cniConfigs(paths, runtime),
		BinDirs:  binDirs,
		Binaries: r.cniBinaries(slices.Concat(binDirs, facts.UsualCNIBinDirs())),
		FlannelSubnet: facts.Fact[facts.Settings]{
			Outcome: subnetFile.Outcome,
			Value:   conf.EnvSettings(subnetFile.Path, subnet),
		},
		CalicoNodename: r.FS.Stat("/var/lib/calico/nodename"),
	}
}

func (r reader) cniConfigs(paths []string, runtime facts.Runtime) []facts.CNIConfig {
	var configs []facts.CNIConfig
	batch := r.FS.Batch(1)
	for _, path := range paths {
		if !slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(path)) || r.FS.Stat(path).Mode.IsDir() {
			continue
		}
		config := readCNIConfig(batch, path)
		// containerd calls this plugin for every pod, although no file names it.
		if runtime.Kind == facts.Containerd && !runtime.CRI.Value.InternalLoopback {
			config.Needs = append(config.Needs, "loopback")
		}
		slices.Sort(config.Needs)
		config.Needs = slices.Compact(config.Needs)
		configs = append(configs, config)
	}
	// CRI-O can be told to pick a network by its name.
	wanted := runtime.Config.Settings.Value(facts.CNIDefaultNetwork)
	i := slices.IndexFunc(configs, func(config facts.CNIConfig) bool { return config.Name == wanted })
	if wanted != "" && i > 0 {
		return slices.Concat(configs[i:i+1], configs[:i], configs[i+1:])
	}
	return configs
}

// cniBinaries leaves out a directory that may not be read, so that it is not taken for an empty one.
func (r reader) cniBinaries(dirs []string) map[string][]string {
	byDir := map[string][]string{}
	for _, dir := range dirs {
		paths, listed := r.FS.List(dir)
		if listed.State == facts.Denied {
			continue
		}
		binaries := []string{}
		for _, path := range paths {
			file := r.FS.Stat(path)
			executable := file.Mode.IsRegular() && file.Mode&0o111 != 0
			if executable && file.Size > 0 {
				binaries = append(binaries, filepath.Base(path))
			}
		}
		byDir[dir] = binaries
	}
	return byDir
}

func readCNIConfig(batch *rootfs.Batch, path string) facts.CNIConfig {
	data, file := batch.Read(path)
	config := facts.CNIConfig{File: file}
	if !file.OK() {
		return config
	}
	list, err := parseCNI(path, data)
	if err != nil {
		config.Outcome = conf.Invalid(err)
		return config
	}
	config.Name = list.Name
	config.InvalidName = list.Name != "" && utils.ValidateNetworkName(list.Name) != nil
	for _, plugin := range list.Plugins {
		addCNIPlugin(&config, plugin)
	}
	return config
}

func addCNIPlugin(config *facts.CNIConfig, plugin *libcni.PluginConfig) {
	var details struct {
		Bridge   string
		Delegate struct{ Type, Bridge string }
		IPAM     struct {
			Type, Subnet, DataDir string
			Ranges                [][]struct{ Subnet string }
		}
	}
	_ = json.Unmarshal(plugin.Bytes, &details) // these fields mean other things to other plugins
	kind := plugin.Network.Type
	config.Plugins = append(config.Plugins, kind)
	config.Needs = append(config.Needs, kind)

	// flannel's plugin only calls another, by default bridge with host-local.
	worker, ipam := kind, details.IPAM.Type
	if kind == "flannel" {
		worker = cmp.Or(details.Delegate.Type, "bridge")
		ipam = cmp.Or(ipam, "host-local")
		config.Needs = append(config.Needs, worker)
	}
	if ipam != "" {
		config.Needs = append(config.Needs, ipam)
	}
	if ipam == "host-local" {
		config.ReservationDir = filepath.Join(cmp.Or(details.IPAM.DataDir, defaultHostLocalDir), config.Name)
	}
	if worker == "bridge" {
		config.Bridge = cmp.Or(details.Bridge, details.Delegate.Bridge, "cni0")
	}
	if details.IPAM.Subnet != "" {
		config.Subnets = append(config.Subnets, details.IPAM.Subnet)
	}
	for _, subnet := range slices.Concat(details.IPAM.Ranges...) {
		config.Subnets = append(config.Subnets, subnet.Subnet)
	}
}

// parseCNI goes by the file's extension, as the runtimes do.
func parseCNI(path string, data []byte) (*libcni.NetworkConfigList, error) {
	var top map[string]any
	if err := json.Unmarshal(data, &top); err != nil { // libcni's own error has no position
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			lastRead := max(0, int(syntax.Offset)-1)
			return nil, fmt.Errorf("line %d: %w", conf.LineAt(data, lastRead), err)
		}
		return nil, err
	}
	if filepath.Ext(path) == ".conflist" {
		list, err := libcni.NetworkConfFromBytes(data)
		if err == nil && len(list.Plugins) == 0 {
			err = errors.New("lists no plugins")
		}
		return list, err
	}
	if top["type"] == nil && top["plugins"] != nil {
		return nil, errors.New("is a plugin list, so its name must end in .conflist")
	}
	plugin, err := libcni.NetworkPluginConfFromBytes(data)
	if err != nil {
		return nil, err
	}
	return &libcni.NetworkConfigList{Name: plugin.Network.Name, Plugins: []*libcni.PluginConfig{plugin}}, nil
}
