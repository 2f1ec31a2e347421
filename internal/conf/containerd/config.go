// Package containerd reads and edits config.toml as each release of containerd does. Its version rules live here.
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

// Config reads config.toml and its imports as that release of containerd does.
func Config(fs Files, flags facts.Settings, version string) facts.RuntimeConfig {
	files := fs.withImports(cmp.Or(flags.Value("config"), flags.Value("c"), "/etc/containerd/config.toml"))
	resolveConfigVersions(files, version)
	handler := defaultRuntimeHandler(files, version)

	config := facts.RuntimeConfig{Mirrors: map[string][]string{}, TLS: map[string]facts.RegistryTLS{}}
	var settings, disabled facts.Settings
	for i, file := range files {
		if rejection, rejected := file.newerThanRoot(files[:i], version); rejected {
			file.Outcome = rejection
		}
		if rejection, rejected := file.rejection(version); rejected {
			file.Outcome = rejection
		}
		runtimePlugin, _ := criPlugins(file.Version)
		file.HasCRI = file.doc.Get("plugins", runtimePlugin) != nil
		config.Files = append(config.Files, file.ConfigFile)

		// containerd 1 does not merge the tables of a plugin: the last file that has one wins.
		if file.HasCRI && release.Major(version) < 2 {
			why := file.Path + " replaces the whole CRI table"
			for _, lost := range settings {
				config.Ignored = append(config.Ignored, facts.IgnoredSetting{Setting: lost, Why: why})
			}
			settings = nil
			clear(config.Mirrors)
			clear(config.TLS)
		}

		own, ignored := settingsOf(file, handler, version)
		settings = append(settings, own...)
		config.Ignored = append(config.Ignored, ignored...)
		file.addMirrors(config.Mirrors, version)
		file.addTLS(config.TLS, version)
		if setting, found := file.disabledCRI(); found {
			disabled = append(disabled, setting)
		}
	}
	config.Settings = slices.Concat(defaults(version), settings, disabled)
	return config
}

// defaults returns the settings that are built into a release of containerd.
func defaults(containerd string) facts.Settings {
	defaults := facts.Settings{
		{Name: facts.SystemdCgroup, Value: "false"},
		{Name: facts.DefaultRuntime, Value: "runc"},
		{Name: facts.CNIConfDir, Value: "/etc/cni/net.d"},
		{Name: facts.CNIBinDirs, Value: "/opt/cni/bin"},
	}
	if tag := release.DefaultPauseTag(containerd); tag != "" {
		defaults = append(defaults, facts.Setting{Name: facts.SandboxImage, Value: "registry.k8s.io/pause:" + tag})
	}
	if release.HasDefaultHostsDir(containerd) {
		defaults = append(defaults, facts.Setting{Name: facts.RegistryConfigPath, Value: "/etc/containerd/certs.d"})
	}
	return defaults
}

// rejection returns why that release of containerd would not load a file that is valid TOML.
func (f tomlFile) rejection(containerd string) (facts.Outcome, bool) {
	major := release.Major(containerd)
	if f.bom && major >= 2 {
		return invalidTOMLLine(1, "starts with a byte order mark, which containerd 2 rejects"), true
	}
	highest := release.HighestConfigVersion(containerd)
	tooNew := highest > 0 && f.Version > highest
	if tooNew && f.doc.Get("version") != nil { // not a file that only inherits the version
		message := fmt.Sprintf("has config version %d, but containerd %s supports at most version %d",
			f.Version, containerd, highest)
		return invalidTOMLLine(f.doc.Line("version"), message), true
	}
	if name, line, found := f.rejectedPluginName(major); found {
		message := fmt.Sprintf(
			"names the plugin %q, but config version %d needs a full name that starts with io.containerd",
			name, f.Version)
		return invalidTOMLLine(line, redact.Line(message)), true
	}
	return facts.Outcome{}, false
}

// newerThanRoot finds an import of a higher config version than the first file that states one, which containerd
// rejects since it converts each file by itself.
func (f tomlFile) newerThanRoot(earlier []tomlFile, containerd string) (facts.Outcome, bool) {
	i := slices.IndexFunc(earlier, func(file tomlFile) bool { return file.statedVersion() > 0 })
	if i < 0 || !convertsEachFile(containerd) || f.statedVersion() <= earlier[i].statedVersion() {
		return facts.Outcome{}, false
	}
	message := fmt.Sprintf("has config version %d, but an import may be no newer than %s, which has version %d",
		f.statedVersion(), earlier[i].Path, earlier[i].statedVersion())
	return invalidTOMLLine(f.doc.Line("version"), message), true
}

func invalidTOMLLine(line int, message string) facts.Outcome {
	return facts.Outcome{State: facts.Invalid, ErrorLine: line, Error: message}
}

// rejectedPluginName finds a short plugin name of config version 1 in a file of a later version.
func (f tomlFile) rejectedPluginName(major int) (name string, line int, found bool) {
	// containerd 2 checks a file only if the file itself states a later version.
	stated, _ := f.doc.Get("version").(int64)
	if f.Version < 2 || (major != 1 && stated < 2) {
		return "", 0, false
	}
	for _, list := range []string{facts.DisabledCRI, "required_plugins"} {
		for _, name := range f.doc.Strings(list) {
			disablesCRI := list == facts.DisabledCRI && name == "cri" // reported apart, with a fix
			if isShortPluginName(name, major) && !disablesCRI {
				return name, f.doc.Line(list), true
			}
		}
	}
	if major != 1 { // containerd 2 checks only the lists, not the names of tables
		return "", 0, false
	}
	tables, _ := f.doc.Get("plugins").(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if isShortPluginName(name, major) {
			return name, f.doc.Line("plugins", name), true
		}
	}
	return "", 0, false
}

// isShortPluginName applies containerd's test of a plugin's name. Release 1 wants
// io.containerd.TYPE.NAME; release 2 only wants a dot.
func isShortPluginName(name string, major int) bool {
	if major == 1 {
		return !strings.HasPrefix(name, "io.containerd.") || strings.Count(name, ".") < 3
	}
	return !strings.Contains(name, ".")
}
