package host

import (
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

func (r reader) crioConfig() facts.RuntimeConfig {
	config := facts.RuntimeConfig{
		Mirrors: map[string][]string{},
		Settings: facts.Settings{
			{Name: facts.SystemdCgroup, Value: "true"},
			{Name: facts.CNIConfDir, Value: defaultCNIConfDir},
			{Name: facts.CNIBinDirs, Value: defaultCNIBinDir},
			{Name: facts.RegistryConfigPath, Value: "/etc/containers/certs.d"},
		},
	}
	batch := r.FS.Batch(1)
	for _, path := range append([]string{"/etc/crio/crio.conf"}, r.FS.Walk("/etc/crio/crio.conf.d")...) {
		doc, file := conf.ParseTOMLFile(batch.Read(path))
		config.Files = append(config.Files, facts.ConfigFile{File: file})
		config.Settings = append(config.Settings, crioSettings(path, doc)...)
	}
	dropIns := r.FS.Glob("/etc/containers/registries.conf.d/*.conf")
	for _, path := range append([]string{"/etc/containers/registries.conf"}, dropIns...) {
		doc, _ := conf.ParseTOMLFile(batch.Read(path))
		registries, _ := doc.Get("registry").([]any)
		for _, entry := range registries {
			addContainersMirrors(config.Mirrors, entry)
		}
	}
	return config
}

// crioSettings gives CRI-O's keys the names that all runtimes share.
func crioSettings(path string, doc conf.TOML) facts.Settings {
	var settings facts.Settings
	add := func(name, table, key string) {
		if doc.Get("crio", table, key) == nil {
			return
		}
		value := strings.Join(doc.Strings("crio", table, key), ":")
		if name == facts.SystemdCgroup {
			value = strconv.FormatBool(value == "systemd")
		}
		settings = append(settings, facts.Setting{Name: name, Value: value, Source: path, Line: doc.Line("crio", table, key)})
	}
	add(facts.SystemdCgroup, "runtime", "cgroup_manager")
	add(facts.SandboxImage, "image", "pause_image")
	add(facts.CNIConfDir, "network", "network_dir")
	add(facts.CNIBinDirs, "network", "plugin_dirs")
	add(facts.CNIDefaultNetwork, "network", "cni_default_network")
	return settings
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
	// The table's own location is tried last, and may differ from its prefix.
	for _, location := range append(locations, entry) {
		table, _ := location.(map[string]any)
		mirror := hostOf(location, "location")
		if mirror == "" {
			continue
		}
		if table["insecure"] == true {
			mirrors[host] = append(mirrors[host], "http://"+mirror)
		} else if mirror != host {
			mirrors[host] = append(mirrors[host], "https://"+mirror)
		}
	}
}
