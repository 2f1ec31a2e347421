package conf

import (
	"maps"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// CRIPlugins returns the names under which containerd's CRI settings live in a config version.
func CRIPlugins(version int) (runtime, images string) {
	switch version {
	case 1:
		return "cri", "cri"
	case 2:
		return "io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri"
	}
	return "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
}

// ContainerdKey returns where a setting is written in a config version, for a runtime handler.
// For the plugin folders it returns bin_dir; the list bin_dirs sits beside it.
func ContainerdKey(version int, setting, handler string) []string {
	runtime, images := CRIPlugins(version)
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

// TableInEffect returns the config version in whose table a file's setting counts. containerd 2
// always reads the newest tables, and copies the older ones into them unless the file has its highest version.
// docs are the files that it copies together.
func TableInEffect(docs []TOML, containerd string, version int, setting, handler string) int {
	own := min(version, 3)
	if release.Major(containerd) < 2 {
		return own
	}
	has := func(key ...string) bool {
		return slices.ContainsFunc(docs, func(doc TOML) bool { return doc.Get(key...) != nil })
	}
	tables := []int{3}
	if version < release.HighestConfigVersion(containerd) {
		tables = append(tables, 2)
	}
	if version == 1 {
		tables = append(tables, 1)
	}
	if setting == facts.SandboxImage || setting == facts.RegistryConfigPath || setting == facts.CNIBinDirs {
		slices.Reverse(tables) // for these the copy overwrites
	}
	for _, table := range tables {
		key := ContainerdKey(table, setting, handler)
		switch setting { // handlers and registries are copied all or none
		case facts.SystemdCgroup, facts.RuntimeType:
			key = key[:4]
		case facts.RegistryConfigPath:
			key = key[:3]
		case facts.CNIBinDirs:
			if table == 3 && !has(key...) {
				key[len(key)-1] = facts.CNIBinDirs
			}
		}
		if has(key...) {
			return table
		}
	}
	if own == 1 && !has("plugins", "cri") { // a table of that name would be renamed over the newer one
		return 2
	}
	return own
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
