package plan

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
	"kdoctor/remediate/internal/step"
)

func isContainerd1(runtime facts.Runtime) bool { return release.Major(runtime.Program.Version) < 2 }

// containerdFileFor returns the file in which a setting takes effect.
func containerdFileFor(runtime facts.Runtime, name string) facts.ConfigFile {
	setting, _ := runtime.Config.Settings.Get(name)
	for _, file := range slices.Backward(runtime.Config.Files) {
		// Under 1.x the last file with a CRI table replaces all before it.
		replacesEarlier := file.HasCRI && isContainerd1(runtime)
		if file.Path == setting.Source || setting.Source == "" && replacesEarlier {
			return file
		}
	}
	return runtime.Config.Files[0]
}

func (p *planner) setContainerd(name string, value any) error {
	runtime := p.node.Runtime
	if len(runtime.Config.Files) == 0 {
		return errors.New("containerd's configuration was not read")
	}
	file := containerdFileFor(runtime, name)
	err := p.files.Edit(file.Path, func(data []byte) ([]byte, error) {
		return setInContainerd(data, runtime, file.Version, name, value)
	})
	if err != nil {
		return err
	}
	return p.reload(runtime.Unit, containerdUnit)
}

// setInContainerd sets or, with a nil value, removes a setting in a file of the given config version.
func setInContainerd(data []byte, runtime facts.Runtime, version int, name string, value any) ([]byte, error) {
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
	if name == facts.SystemdCgroup && isContainerd1(runtime) {
		// Under 1.x any table for a handler drops its built-in type.
		typeKey := conf.ContainerdKey(version, facts.RuntimeType, handler)
		if strings.Join(doc.Strings(typeKey...), "") == "" {
			data, err = conf.SetTOML(data, typeKey, "io.containerd.runc.v2")
			if err != nil {
				return nil, err
			}
		}
	}

	table := conf.TableInEffect([]conf.TOML{doc}, runtime.Program.Version, version, name, handler)
	key := conf.ContainerdKey(table, name, handler)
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

func (p *planner) enableCRI() error {
	for _, setting := range p.node.Runtime.Config.Settings {
		if setting.Name != facts.DisabledCRI {
			continue
		}
		stillDisabled := slices.DeleteFunc(strings.Split(setting.Value, ","), conf.IsCRIPlugin)
		err := p.files.Edit(setting.Source, func(data []byte) ([]byte, error) {
			return conf.SetTOML(data, []string{facts.DisabledCRI}, stillDisabled)
		})
		if err != nil {
			return err
		}
	}
	return p.reload(p.node.Runtime.Unit, containerdUnit)
}

// extendNoProxy writes a file of its own, since the one that names the proxy may contain a password.
// An environment file overrides every Environment= line, and the last file overrides the others.
func (p *planner) extendNoProxy(entries []string) error {
	runtime := p.node.Runtime
	list := strings.Trim(runtime.Proxy.Value.NoProxy+","+strings.Join(entries, ","), ",")
	if strings.ContainsAny(list, "\"\\\n") {
		return errors.New("NO_PROXY contains characters that kdoctor cannot write back")
	}
	unit := runtime.Kind + ".service"
	dropInDir := "/etc/systemd/system/" + unit + ".d/"
	envFile := dropInDir + "kdoctor-no-proxy.env"
	variables := `NO_PROXY="` + list + "\"\n" + `no_proxy="` + list + "\"\n"
	p.note("Later changes to NO_PROXY belong in %s, which now wins.", envFile)
	return errors.Join(
		p.files.Edit(envFile, step.Overwrite([]byte(variables))),
		p.files.Edit(dropInDir+"zz-kdoctor.conf", appendMissing("[Service]", "EnvironmentFile="+envFile)),
		p.reload(runtime.Unit, unit),
	)
}
