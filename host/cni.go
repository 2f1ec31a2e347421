package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// CNI reads the pod network's files from the folders that the runtime uses.
func (r Reader) CNI(runtime facts.Runtime) facts.CNI {
	configured := runtime.Config.Settings
	cni := facts.CNI{BinDirs: runtime.CRI.Value.BinDirs, Binaries: map[string][]string{}}
	if len(cni.BinDirs) == 0 {
		cni.BinDirs = filepath.SplitList(cmp.Or(configured.Value(facts.CNIBinDirs), "/opt/cni/bin"))
	}
	var paths []string
	batch := r.FS.Batch(1)
	paths, cni.Dir = r.FS.List(filepath.Clean(cmp.Or(runtime.CRI.Value.ConfDir, configured.Value(facts.CNIConfDir), "/etc/cni/net.d")))
	for _, path := range paths {
		if slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(path)) && !r.FS.Stat(path).Mode.IsDir() {
			config := cniConfig(batch, path)
			if runtime.Kind == facts.Containerd && !runtime.CRI.Value.InternalLoopback {
				config.Needs = append(config.Needs, "loopback")
			}
			slices.Sort(config.Needs)
			config.Needs = slices.Compact(config.Needs)
			cni.Configs = append(cni.Configs, config)
		}
	}
	for _, dir := range slices.Concat(cni.BinDirs, []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}) {
		paths, folder := r.FS.List(dir)
		binaries := []string{}
		for _, path := range paths {
			if file := r.FS.Stat(path); file.Mode.IsRegular() && file.Mode&0o111 != 0 && file.Size > 0 {
				binaries = append(binaries, filepath.Base(path))
			}
		}
		if folder.State != facts.Denied {
			cni.Binaries[dir] = binaries
		}
	}
	data, subnet := r.FS.Batch(1).Read("/run/flannel/subnet.env")
	cni.FlannelSubnet = facts.Fact[facts.Settings]{Outcome: subnet.Outcome, Value: conf.EnvSettings(subnet.Path, data)}
	cni.CalicoNodename = r.FS.Stat("/var/lib/calico/nodename")
	return cni
}

func cniConfig(batch *rootfs.Batch, path string) facts.CNIConfig {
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
	for _, plugin := range list.Plugins {
		var details struct {
			Bridge   string
			Delegate struct{ Type, Bridge string }
			IPAM     struct {
				Type, Subnet string
				Ranges       [][]struct{ Subnet string }
			}
		}
		_ = json.Unmarshal(plugin.Bytes, &details) // these fields mean other things to other plugins
		kind := plugin.Network.Type
		config.Plugins, config.Needs = append(config.Plugins, kind), append(config.Needs, kind)
		if kind == "bridge" || kind == "flannel" && cmp.Or(details.Delegate.Type, "bridge") == "bridge" {
			config.Bridge = cmp.Or(details.Bridge, details.Delegate.Bridge, "cni0")
		}
		if kind == "flannel" {
			config.Needs = append(config.Needs, cmp.Or(details.Delegate.Type, "bridge"), cmp.Or(details.IPAM.Type, "host-local"))
		} else if details.IPAM.Type != "" {
			config.Needs = append(config.Needs, details.IPAM.Type)
		}
		if details.IPAM.Subnet != "" {
			config.Subnets = append(config.Subnets, details.IPAM.Subnet)
		}
		for _, subnet := range slices.Concat(details.IPAM.Ranges...) {
			config.Subnets = append(config.Subnets, subnet.Subnet)
		}
	}
	return config
}

func parseCNI(path string, data []byte) (*libcni.NetworkConfigList, error) {
	var top map[string]any
	if err := json.Unmarshal(data, &top); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d: %w", conf.LineAt(data, int(syntax.Offset)-min(1, len(data))), err)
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
