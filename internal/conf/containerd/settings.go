package containerd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
)

// defaultRuntimeHandler returns the runtime handler of pods without a RuntimeClass.
func defaultRuntimeHandler(files []tomlFile, containerd string) string {
	handler := "runc"
	for _, file := range files {
		table := file.tableInEffect(containerd, facts.DefaultRuntime, "")
		key := settingKey(table, facts.DefaultRuntime, "")
		if name := strings.Join(file.doc.Strings(key...), ""); name != "" {
			handler = name
		}
	}
	return handler
}

// settingsOf separates the keys that count from those written for another config version.
func settingsOf(file tomlFile, handler, containerd string) (facts.Settings, []facts.IgnoredSetting) {
	names := []string{
		facts.SystemdCgroup, facts.LegacySystemdCgroup, facts.RuntimeType, facts.DefaultRuntime,
		facts.SandboxImage, facts.CNIConfDir, facts.CNIBinDirs, facts.RegistryConfigPath,
	}
	var settings facts.Settings
	var ignored []facts.IgnoredSetting
	for _, name := range names {
		inEffect := file.tableInEffect(containerd, name, handler)
		for version := 1; version <= 3; version++ {
			key := file.keyAsWritten(version, name, handler, containerd)
			if name == facts.SystemdCgroup {
				ignored = append(ignored, file.misspelledCgroupOptions(key)...)
			}
			setting, _ := file.setting(name, key...)
			if setting.Value == "" {
				continue
			}
			if version == inEffect {
				settings = append(settings, setting)
				continue
			}
			why := fmt.Sprintf("it is in the table for config version %d, but containerd uses the one for version %d",
				version, inEffect)
			ignored = append(ignored, facts.IgnoredSetting{Setting: setting, Why: why})
		}
	}
	return settings, ignored
}

// keyAsWritten returns a setting's key in the table of a config version. Where containerd accepts
// several keys for one setting, it is the one that takes effect in this file.
func (f tomlFile) keyAsWritten(version int, name, handler, containerd string) []string {
	key := settingKey(version, name, handler)
	last := len(key) - 1
	switch {
	case name == facts.SystemdCgroup:
		options, _ := f.doc.Get(key[:last]...).(map[string]any)
		key[last] = cmp.Or(CgroupOption(options, release.Major(containerd)), name)
	case name == facts.CNIBinDirs && version == 3:
		if binDir, _ := f.setting(name, key...); binDir.Value == "" {
			key[last] = facts.CNIBinDirs // the list bin_dirs, in place of bin_dir
		}
	}
	return key
}

// misspelledCgroupOptions finds the keys beside the one in effect that are meant as SystemdCgroup,
// such as systemd_cgroup or SystemdCgroups.
func (f tomlFile) misspelledCgroupOptions(inEffect []string) []facts.IgnoredSetting {
	last := len(inEffect) - 1
	table := slices.Clip(inEffect[:last])
	options, _ := f.doc.Get(table...).(map[string]any)
	separators := strings.NewReplacer("_", "", "-", "")
	var ignored []facts.IgnoredSetting
	for _, key := range slices.Sorted(maps.Keys(options)) {
		normalized := separators.Replace(strings.TrimSuffix(key, "s"))
		if key == inEffect[last] || !strings.EqualFold(normalized, facts.SystemdCgroup) {
			continue
		}
		setting, _ := f.setting(facts.SystemdCgroup, append(table, key)...)
		ignored = append(ignored, facts.IgnoredSetting{Setting: setting, Why: "the key is misspelled as " + key})
	}
	return ignored
}

// addMirrors adds the endpoints of the file's registry.mirrors table, by registry host.
func (f tomlFile) addMirrors(mirrors map[string][]string, containerd string) {
	_, imagePlugin := criPlugins(f.tableInEffect(containerd, facts.RegistryConfigPath, ""))
	hosts, _ := f.doc.Get("plugins", imagePlugin, "registry", "mirrors").(map[string]any)
	for host := range hosts {
		for _, endpoint := range f.doc.Strings("plugins", imagePlugin, "registry", "mirrors", host, "endpoint") {
			mirrors[host] = append(mirrors[host], redact.Line(endpoint))
		}
	}
}

// addTLS adds the tls tables of the file's registry.configs, by registry host.
func (f tomlFile) addTLS(byHost map[string]facts.RegistryTLS, containerd string) {
	_, imagePlugin := criPlugins(f.tableInEffect(containerd, facts.RegistryConfigPath, ""))
	hosts, _ := f.doc.Get("plugins", imagePlugin, "registry", "configs").(map[string]any)
	for host := range hosts {
		table := []string{"plugins", imagePlugin, "registry", "configs", host, "tls"}
		byHost[host] = facts.RegistryTLS{
			CAFiles:    f.doc.Strings(append(table, "ca_file")...),
			SkipVerify: f.doc.Get(append(table, "insecure_skip_verify")...) == true,
		}
	}
}

// disabledCRI returns the file's disabled_plugins, if that list has a plugin that CRI needs.
func (f tomlFile) disabledCRI() (facts.Setting, bool) {
	plugins := f.doc.Strings(facts.DisabledCRI)
	if !slices.ContainsFunc(plugins, IsCRIPlugin) {
		return facts.Setting{}, false
	}
	return facts.Setting{
		Name:   facts.DisabledCRI,
		Value:  strings.Join(plugins, ","),
		Source: f.Path,
		Line:   f.doc.Line(facts.DisabledCRI),
	}, true
}
