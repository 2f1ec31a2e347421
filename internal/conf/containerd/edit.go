package containerd

import (
	"cmp"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

func isRelease1(runtime facts.Runtime) bool { return release.Major(runtime.Program.Version) < 2 }

// FileFor returns the file in which a setting takes effect.
func FileFor(runtime facts.Runtime, name string) facts.ConfigFile {
	setting, _ := runtime.Config.Settings.Get(name)
	for _, file := range slices.Backward(runtime.Config.Files) {
		// Under 1.x the last file with a CRI table replaces all before it.
		replacesEarlier := file.HasCRI && isRelease1(runtime)
		if file.Path == setting.Source || setting.Source == "" && replacesEarlier {
			return file
		}
	}
	return runtime.Config.Files[0]
}

// Set sets or, with a nil value, removes a setting in a file of the given config version.
func Set(data []byte, runtime facts.Runtime, version int, name string, value any) ([]byte, error) {
	doc, err := conf.ParseTOML(data)
	if err != nil {
		return nil, err
	}
	// A file without a version is read as version 1, whose tables are no longer documented. It
	// can be given a version unless it relies on that.
	onlyFile := len(runtime.Config.Files) == 1
	stated, _ := doc.Get("version").(int64)
	if onlyFile && stated > 0 {
		version = max(version, int(stated)) // an earlier edit may have added it
	} else if onlyFile && value != nil && !usesShortNames(doc) {
		version = versionToState(doc, version)
		data, err = conf.SetTOML(data, []string{"version"}, int64(version))
		if err != nil {
			return nil, err
		}
	}

	handler := cmp.Or(runtime.Config.Settings.Value(facts.DefaultRuntime), "runc")
	if name == facts.SystemdCgroup && isRelease1(runtime) {
		// Under 1.x any table for a handler drops its built-in type.
		typeKey := settingKey(version, facts.RuntimeType, handler)
		if strings.Join(doc.Strings(typeKey...), "") == "" {
			data, err = conf.SetTOML(data, typeKey, "io.containerd.runc.v2")
			if err != nil {
				return nil, err
			}
		}
	}

	table := tableInEffect([]conf.TOML{doc}, runtime.Program.Version, version, name, handler)
	key := settingKey(table, name, handler)
	// A file that lists several CNI directories keeps them, behind the new one.
	listKey := slices.Concat(key[:len(key)-1], []string{facts.CNIBinDirs})
	if dirs := doc.Strings(listKey...); name == facts.CNIBinDirs && len(dirs) > 0 {
		return conf.SetTOML(data, listKey, slices.Insert(dirs, 0, value.(string)))
	}
	return conf.SetTOML(data, key, value)
}

// versionToState returns the version for a file that states none, so that its tables stay in effect.
func versionToState(doc conf.TOML, version int) int {
	if doc.Get("plugins", "io.containerd.grpc.v1.cri") != nil {
		return 2
	}
	return max(version, 2)
}

// usesShortNames reports whether a file names a plugin as only version 1 may, such as "cri".
func usesShortNames(doc conf.TOML) bool {
	plugins, _ := doc.Get("plugins").(map[string]any)
	names := slices.Concat(doc.Strings(facts.DisabledCRI), doc.Strings("required_plugins"))
	for name := range plugins {
		names = append(names, name)
	}
	return slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, "io.containerd.") })
}
