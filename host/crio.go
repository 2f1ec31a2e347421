package host

import (
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

func (r Reader) crioConfig() facts.RuntimeConfig {
	config := facts.RuntimeConfig{Mirrors: map[string][]string{}, Settings: facts.Settings{
		{Name: facts.SystemdCgroup, Value: "true"}, {Name: facts.CNIConfDir, Value: "/etc/cni/net.d"},
		{Name: facts.CNIBinDirs, Value: "/opt/cni/bin"}, {Name: facts.RegistryConfigPath, Value: "/etc/containers/certs.d"},
	}}
	batch := r.FS.Batch(1)
	for _, path := range append([]string{"/etc/crio/crio.conf"}, r.FS.Walk("/etc/crio/crio.conf.d")...) {
		file := readTOML(batch, path)
		config.Files = append(config.Files, file.ConfigFile)
		for _, key := range [][3]string{
			{facts.SystemdCgroup, "runtime", "cgroup_manager"}, {facts.SandboxImage, "image", "pause_image"},
			{facts.CNIConfDir, "network", "network_dir"}, {facts.CNIBinDirs, "network", "plugin_dirs"},
		} {
			if setting, ok := file.setting(key[0], "crio", key[1], key[2]); ok {
				if setting.Name == facts.SystemdCgroup {
					setting.Value = strconv.FormatBool(setting.Value == "systemd")
				}
				config.Settings = append(config.Settings, setting)
			}
		}
	}
	for _, path := range append([]string{"/etc/containers/registries.conf"}, r.FS.Glob("/etc/containers/registries.conf.d/*.conf")...) {
		registries, _ := readTOML(batch, path).doc.Get("registry").([]any)
		for _, entry := range registries {
			addContainersMirrors(config.Mirrors, entry)
		}
	}
	return config
}

// addContainersMirrors reads one [[registry]] table of containers-registries.conf(5).
func addContainersMirrors(mirrors map[string][]string, entry any) {
	hostOf := func(table any, key string) string {
		fields, _ := table.(map[string]any)
		location, _ := fields[key].(string)
		host, _, _ := strings.Cut(location, "/")
		return host
	}
	host := hostOf(entry, "prefix")
	if host == "" {
		host = hostOf(entry, "location")
	}
	fields, _ := entry.(map[string]any)
	locations, _ := fields["mirror"].([]any)
	for _, location := range append(locations, entry) {
		table, _ := location.(map[string]any)
		if mirror := hostOf(location, "location"); mirror != "" && table["insecure"] == true {
			mirrors[host] = append(mirrors[host], "http://"+mirror)
		} else if mirror != "" && mirror != host {
			mirrors[host] = append(mirrors[host], "https://"+mirror)
		}
	}
}

// dockerdConfig reads cri-dockerd, which has flags and no file.
func dockerdConfig(flags facts.Settings) facts.RuntimeConfig {
	settings := facts.Settings{
		{Name: facts.CNIConfDir, Value: "/etc/cni/net.d"}, {Name: facts.CNIBinDirs, Value: "/opt/cni/bin"},
		{Name: facts.RegistryConfigPath, Value: "/etc/docker/certs.d"},
	}
	names := map[string]string{"pod-infra-container-image": facts.SandboxImage, "cni-conf-dir": facts.CNIConfDir, "cni-bin-dir": facts.CNIBinDirs}
	for _, flag := range flags {
		if flag.Name = names[flag.Name]; flag.Name == facts.CNIBinDirs {
			flag.Value = strings.ReplaceAll(flag.Value, ",", ":")
		}
		if flag.Name != "" {
			settings = append(settings, flag)
		}
	}
	return facts.RuntimeConfig{Settings: settings}
}
