package containerd

import (
	"maps"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// criPlugins returns the names under which containerd's CRI settings live in a config version.
func criPlugins(version int) (runtime, images string) {
	switch version {
	case 1:
		return "cri", "cri"
	case 2:
		return "io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri"
	}
	return "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
}

// settingKey returns where a setting is written in a config version, for a runtime handler.
// For the plugin directories it returns bin_dir; the list bin_dirs sits beside it.
func settingKey(version int, setting, handler string) []string {
	runtime, images := criPlugins(version)
	handlerTable := []string{"plugins", runtime, "containerd", "runtimes", handler}
	switch setting {
	case facts.SystemdCgroup:
		return slices.Concat(handlerTable, []string{"options", setting})
	case facts.RuntimeType:
		return append(handlerTable, setting)
	case facts.LegacySystemdCgroup:
		return []string{"plugins", runtime, setting}
	case facts.DefaultRuntime:
		return []string{"plugins", runtime, "containerd", setting}
	case facts.SandboxImage:
		if version >= 3 {
			return []string{"plugins", images, "pinned_images", "sandbox"}
		}
		return []string{"plugins", images, setting}
	case facts.CNIConfDir:
		return []string{"plugins", runtime, "cni", setting}
	case facts.CNIBinDirs:
		return []string{"plugins", runtime, "cni", "bin_dir"}
	case facts.RegistryConfigPath:
		return []string{"plugins", images, "registry", setting}
	}
	return []string{setting}
}

// tableInEffect returns the config version in whose table a file's setting counts. containerd 2
// always reads the newest tables, and copies the older ones into them unless the file has its
// highest version. docs are the files that it copies together.
func tableInEffect(docs []conf.TOML, containerd string, version int, setting, handler string) int {
	own := min(version, 3) // later config versions have the tables of version 3
	if release.Major(containerd) < 2 {
		return own
	}
	for _, table := range tablesByPrecedence(containerd, version, setting) {
		if tableDefines(docs, table, setting, handler) {
			return table
		}
	}
	// If there is a table "cri", containerd renames it over that of version 2.
	if own == 1 && !anyHasKey(docs, "plugins", "cri") {
		return 2
	}
	return own
}

// tablesByPrecedence lists the config versions whose tables containerd 2 reads, the winner first.
func tablesByPrecedence(containerd string, version int, setting string) []int {
	tables := []int{3}
	if version < release.HighestConfigVersion(containerd) {
		tables = append(tables, 2)
	}
	if version == 1 {
		tables = append(tables, 1)
	}
	switch setting {
	case facts.SandboxImage, facts.RegistryConfigPath, facts.CNIBinDirs:
		slices.Reverse(tables) // for these, the copy of an older table overwrites the newer
	}
	return tables
}

// tableDefines reports whether the table of a config version decides a setting. containerd copies
// all runtime handlers or none, and likewise the registry settings.
func tableDefines(docs []conf.TOML, table int, setting, handler string) bool {
	key := settingKey(table, setting, handler)
	switch setting {
	case facts.SystemdCgroup, facts.RuntimeType:
		key = key[:4] // plugins.PLUGIN.containerd.runtimes
	case facts.RegistryConfigPath:
		key = key[:3] // plugins.PLUGIN.registry
	case facts.CNIBinDirs:
		if table == 3 && !anyHasKey(docs, key...) {
			key[len(key)-1] = facts.CNIBinDirs // the list bin_dirs, in place of bin_dir
		}
	}
	return anyHasKey(docs, key...)
}

func anyHasKey(docs []conf.TOML, key ...string) bool {
	return slices.ContainsFunc(docs, func(doc conf.TOML) bool { return doc.Get(key...) != nil })
}

// CgroupOption returns the spelling of SystemdCgroup that takes effect among runc's options, or "".
// The TOML library of containerd 1 tries four spellings in turn; that of 2 ignores case.
func CgroupOption(options map[string]any, major int) string {
	spellings := []string{facts.SystemdCgroup, "systemdcgroup", "SYSTEMDCGROUP", "systemdCgroup"}
	if major >= 2 {
		spellings = slices.Sorted(maps.Keys(options))
		slices.Reverse(spellings)
	}
	for _, key := range spellings {
		if _, set := options[key]; set && strings.EqualFold(key, facts.SystemdCgroup) {
			return key
		}
	}
	return ""
}

// IsCRIPlugin reports whether CRI needs the plugin of that name.
func IsCRIPlugin(name string) bool {
	return name == "cri" || name == "io.containerd.grpc.v1.cri" || strings.HasPrefix(name, "io.containerd.cri.v1.")
}
