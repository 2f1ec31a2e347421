package conf

import (
	"maps"
	"slices"
	"strings"

	"kdoctor/internal/facts"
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
