package remediate

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/release"
)

// fileFor returns the file in which a setting takes effect.
func fileFor(runtime facts.Runtime, name string) facts.ConfigFile {
	files := runtime.Config.Files
	setting, _ := runtime.Config.Settings.Get(name)
	for _, file := range slices.Backward(files) {
		// Under 1.x the last file with a CRI table replaces all before it.
		if file.Path == setting.Source || setting.Source == "" && file.HasCRI && release.Major(runtime.Program.Version) < 2 {
			return file
		}
	}
	return files[0]
}

func (p *planner) setContainerd(name string, value any) error {
	runtime := p.node.Runtime
	if len(runtime.Config.Files) == 0 {
		return errors.New("containerd's configuration was not read")
	}
	file := fileFor(runtime, name)
	if err := p.edit(file.Path, func(data []byte) ([]byte, error) { return setInContainerd(data, runtime, file.Version, name, value) }); err != nil {
		return err
	}
	return p.reload(runtime.Unit, "containerd.service")
}

func setInContainerd(data []byte, runtime facts.Runtime, version int, name string, value any) ([]byte, error) {
	doc, err := conf.ParseTOML(data)
	if err != nil {
		return nil, err
	}
	old := release.Major(runtime.Program.Version) < 2
	handler := cmp.Or(runtime.Config.Settings.Value(facts.DefaultRuntime), "runc")
	set := func(key []string, value any) {
		if err == nil {
			data, err = conf.SetTOML(data, key, value)
		}
	}
	// A file without a version is read as version 1, whose tables nobody documents any more. It
	// can be given one unless it relies on that.
	alone := len(runtime.Config.Files) == 1
	if stated, _ := doc.Get("version").(int64); stated > 0 && alone {
		version = max(version, int(stated)) // an earlier edit may have added it
	} else if value != nil && alone && !usesShortNames(doc) {
		if version = max(version, 2); doc.Get("plugins", "io.containerd.grpc.v1.cri") != nil {
			version = 2
		}
		set([]string{"version"}, int64(version))
	}
	key := conf.ContainerdKey(conf.TableInEffect([]conf.TOML{doc}, runtime.Program.Version, version, name, handler), name, handler)
	if many := append(slices.Clone(key[:len(key)-1]), facts.CNIBinDirs); name == facts.CNIBinDirs && len(doc.Strings(many...)) > 0 {
		key, value = many, slices.Insert(doc.Strings(many...), 0, value.(string))
	}
	// Under 1.x any table for a handler drops its built-in type.
	if kind := conf.ContainerdKey(version, facts.RuntimeType, handler); name == facts.SystemdCgroup && old && strings.Join(doc.Strings(kind...), "") == "" {
		set(kind, "io.containerd.runc.v2")
	}
	set(key, value)
	return data, err
}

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
		if err := p.edit(setting.Source, func(data []byte) ([]byte, error) {
			return conf.SetTOML(data, []string{facts.DisabledCRI}, slices.DeleteFunc(strings.Split(setting.Value, ","), conf.IsCRIPlugin))
		}); err != nil {
			return err
		}
	}
	return p.reload(p.node.Runtime.Unit, "containerd.service")
}

// extendNoProxy writes a file of its own, since the one that names the proxy may hold a password.
// An environment file beats every Environment= line, and the last file beats the others.
func (p *planner) extendNoProxy(entries []string) error {
	runtime := p.node.Runtime
	dir := "/etc/systemd/system/" + runtime.Kind + ".service.d/"
	list := strings.Trim(runtime.Proxy.Value.NoProxy+","+strings.Join(entries, ","), ",")
	if strings.ContainsAny(list, "\"\\\n") {
		return errors.New("NO_PROXY holds characters that kdoctor cannot write back")
	}
	p.note("Later changes to NO_PROXY belong in %skdoctor-no-proxy.env, which now wins.", dir)
	return errors.Join(
		p.edit(dir+"kdoctor-no-proxy.env", func([]byte) ([]byte, error) {
			return []byte(`NO_PROXY="` + list + "\"\n" + `no_proxy="` + list + "\"\n"), nil
		}),
		p.edit(dir+"zz-kdoctor.conf", appending("[Service]", "EnvironmentFile="+dir+"kdoctor-no-proxy.env")),
		p.reload(runtime.Unit, runtime.Kind+".service"))
}
