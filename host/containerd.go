package host

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/rootfs"
)

type tomlFile struct {
	facts.ConfigFile
	doc conf.TOML
	bom bool
	// mergedWith holds the files whose older tables are copied in one go with this one's.
	mergedWith []conf.TOML
}

func readTOML(batch *rootfs.Batch, path string) tomlFile {
	data, file := batch.Read(path)
	doc, err := conf.ParseTOML(data)
	if file.OK() && err != nil {
		file.Outcome = conf.Invalid(err)
	}
	return tomlFile{ConfigFile: facts.ConfigFile{File: file}, doc: doc, bom: conf.HasBOM(data)}
}

func (f tomlFile) setting(name string, key ...string) (facts.Setting, bool) {
	value := strings.Join(f.doc.Strings(key...), ":")
	if _, text := f.doc.Get(key...).(string); text && name == facts.SystemdCgroup { // "true" is not true
		value = strconv.Quote(value)
	}
	return facts.Setting{Name: name, Value: value, Source: f.Path, Line: f.doc.Line(key...)}, f.doc.Get(key...) != nil
}

// containerdConfig reads config.toml and its imports as that release of containerd does.
func (r Reader) containerdConfig(flags facts.Settings, version string) facts.RuntimeConfig {
	files := r.containerdFiles(cmp.Or(flags.Value("config"), flags.Value("c"), "/etc/containerd/config.toml"))
	config := facts.RuntimeConfig{Mirrors: map[string][]string{}}
	defaults := facts.Settings{
		{Name: facts.SystemdCgroup, Value: "false"}, {Name: facts.DefaultRuntime, Value: "runc"},
		{Name: facts.CNIConfDir, Value: "/etc/cni/net.d"}, {Name: facts.CNIBinDirs, Value: "/opt/cni/bin"},
	}
	if tag := release.DefaultPauseTag(version); tag != "" {
		defaults = append(defaults, facts.Setting{Name: facts.SandboxImage, Value: "registry.k8s.io/pause:" + tag})
	}
	if release.Major(version) >= 2 {
		defaults = append(defaults, facts.Setting{Name: facts.RegistryConfigPath, Value: "/etc/containerd/certs.d"})
	}
	var settings, disabled facts.Settings
	handler := "runc"
	for i := range files {
		file := &files[i]
		file.Version = effectiveVersion(files, i, version)
		for j := range files { // from 2.3 each file is converted by itself
			if j == i || release.HighestConfigVersion(version) < 4 {
				file.mergedWith = append(file.mergedWith, files[j].doc)
			}
		}
		table := conf.TableInEffect(file.mergedWith, version, file.Version, facts.DefaultRuntime, "")
		handler = cmp.Or(strings.Join(file.doc.Strings(conf.ContainerdKey(table, facts.DefaultRuntime, "")...), ""), handler)
	}
	for _, file := range files {
		if refusal, found := file.refusedPluginName(release.Major(version)); found {
			file.Outcome = refusal
		}
		if highest := release.HighestConfigVersion(version); highest > 0 && file.Version > highest && file.doc.Get("version") != nil {
			file.Outcome = facts.Outcome{State: facts.Invalid, ErrorLine: file.doc.Line("version"),
				Error: fmt.Sprintf("is version %d, but containerd %s reads at most version %d", file.Version, version, highest)}
		}
		if file.bom && release.Major(version) >= 2 {
			file.Outcome = facts.Outcome{State: facts.Invalid, ErrorLine: 1, Error: "starts with a byte order mark, which containerd 2 refuses"}
		}
		runtimePlugin, _ := conf.CRIPlugins(file.Version)
		_, imagePlugin := conf.CRIPlugins(conf.TableInEffect(file.mergedWith, version, file.Version, facts.RegistryConfigPath, ""))
		file.HasCRI = file.doc.Get("plugins", runtimePlugin) != nil
		if file.HasCRI && release.Major(version) < 2 {
			for _, lost := range settings {
				config.Ignored = append(config.Ignored, facts.IgnoredSetting{Setting: lost, Why: file.Path + " replaces the whole CRI table"})
			}
			settings, config.Mirrors = nil, map[string][]string{}
		}
		own, ignored := containerdSettings(file, handler, version)
		settings, config.Ignored = append(settings, own...), append(config.Ignored, ignored...)
		mirrors, _ := file.doc.Get("plugins", imagePlugin, "registry", "mirrors").(map[string]any)
		for host := range mirrors {
			for _, mirror := range file.doc.Strings("plugins", imagePlugin, "registry", "mirrors", host, "endpoint") {
				config.Mirrors[host] = append(config.Mirrors[host], redact.Line(mirror))
			}
		}
		if list := file.doc.Strings(facts.DisabledCRI); slices.ContainsFunc(list, conf.IsCRIPlugin) {
			disabled = append(disabled, facts.Setting{Name: facts.DisabledCRI, Value: strings.Join(list, ","), Source: file.Path, Line: file.doc.Line(facts.DisabledCRI)})
		}
		config.Files = append(config.Files, file.ConfigFile)
	}
	config.Settings = slices.Concat(defaults, settings, disabled)
	return config
}

// refusedPluginName finds a short name of config version 1 in a later version. containerd 2 minds
// it only in the lists. A disabled "cri" is left to the finding that has a fix.
func (f tomlFile) refusedPluginName(major int) (facts.Outcome, bool) {
	if stated, _ := f.doc.Get("version").(int64); f.Version < 2 || major != 1 && stated < 2 {
		return facts.Outcome{}, false
	}
	short := func(name string) bool {
		return !strings.Contains(name, ".") || major == 1 && (!strings.HasPrefix(name, "io.containerd.") || strings.Count(name, ".") < 3)
	}
	refusal := func(name string, line int) (facts.Outcome, bool) {
		return facts.Outcome{State: facts.Invalid, ErrorLine: line,
			Error: redact.Line(fmt.Sprintf("names the plugin %q, but config version %d needs a full name that starts with io.containerd", name, f.Version))}, true
	}
	for _, list := range []string{facts.DisabledCRI, "required_plugins"} {
		for _, name := range f.doc.Strings(list) {
			if short(name) && (name != "cri" || list != facts.DisabledCRI) {
				return refusal(name, f.doc.Line(list))
			}
		}
	}
	tables, _ := f.doc.Get("plugins").(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if major == 1 && short(name) {
			return refusal(name, f.doc.Line("plugins", name))
		}
	}
	return facts.Outcome{}, false
}

func (r Reader) containerdFiles(main string) []tomlFile {
	var files []tomlFile
	seen, batch := map[string]bool{}, r.FS.Batch(1)
	for pending := []string{main}; len(pending) > 0 && len(files) < 100; pending = pending[1:] {
		if seen[pending[0]] {
			continue
		}
		seen[pending[0]] = true
		file := readTOML(batch, pending[0])
		files = append(files, file)
		for _, pattern := range file.doc.Strings("imports") {
			if len(pending) > rootfs.MaxEntries {
				break
			}
			if pattern = rootfs.Absolute(filepath.Dir(file.Path), pattern); strings.Contains(pattern, "*") {
				pending = append(pending, r.FS.Glob(pattern)...)
			} else {
				pending = append(pending, pattern)
			}
		}
	}
	return files
}

// effectiveVersion returns the version by which a file's keys are read. Before containerd 2.3
// the last file that states a version decides for all; to 2.0 and later, 1 is as good as none.
func effectiveVersion(files []tomlFile, index int, containerd string) int {
	stated := func(file tomlFile) int {
		version, _ := strconv.Atoi(strings.Join(file.doc.Strings("version"), ""))
		return version
	}
	if release.HighestConfigVersion(containerd) >= 4 {
		return cmp.Or(stated(files[index]), 1)
	}
	for _, file := range slices.Backward(files) {
		if version := stated(file); version > 1 || version == 1 && release.Major(containerd) < 2 {
			return version
		}
	}
	if release.Major(containerd) >= 2 {
		return 3
	}
	return 1
}

// containerdSettings separates the keys that count from those written for another config version.
func containerdSettings(file tomlFile, handler, containerd string) (settings facts.Settings, ignored []facts.IgnoredSetting) {
	for _, name := range []string{
		facts.SystemdCgroup, facts.LegacySystemdCgroup, facts.RuntimeType, facts.DefaultRuntime,
		facts.SandboxImage, facts.CNIConfDir, facts.CNIBinDirs, facts.RegistryConfigPath,
	} {
		inEffect := conf.TableInEffect(file.mergedWith, containerd, file.Version, name, handler)
		for version := 1; version <= 3; version++ {
			key := conf.ContainerdKey(version, name, handler)
			if table := key[:len(key)-1]; name == facts.SystemdCgroup {
				options, _ := file.doc.Get(table...).(map[string]any)
				key[len(table)] = cmp.Or(conf.CgroupOption(options, release.Major(containerd)), name)
				ignored = append(ignored, misspeltCgroupOptions(file, table, key[len(table)])...)
			}
			setting, found := file.setting(name, key...)
			if name == facts.CNIBinDirs && version == 3 && setting.Value == "" {
				setting, found = file.setting(name, append(key[:len(key)-1], facts.CNIBinDirs)...)
			}
			switch {
			case !found || setting.Value == "":
			case version == inEffect:
				settings = append(settings, setting)
			default:
				why := fmt.Sprintf("it is in the table of config version %d, and that of version %d counts", version, inEffect)
				ignored = append(ignored, facts.IgnoredSetting{Setting: setting, Why: why})
			}
		}
	}
	return settings, ignored
}

func misspeltCgroupOptions(file tomlFile, table []string, inEffect string) (ignored []facts.IgnoredSetting) {
	options, _ := file.doc.Get(table...).(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if key != inEffect && strings.EqualFold(strings.NewReplacer("_", "", "-", "").Replace(strings.TrimSuffix(key, "s")), facts.SystemdCgroup) {
			setting, _ := file.setting(facts.SystemdCgroup, append(slices.Clip(table), key)...)
			ignored = append(ignored, facts.IgnoredSetting{Setting: setting, Why: "the key is misspelt as " + key})
		}
	}
	return ignored
}
