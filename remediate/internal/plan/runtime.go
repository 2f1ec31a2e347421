package plan

import (
	"errors"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/conf/containerd"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/remediate/internal/step"
)

func (p *planner) setContainerd(name string, value any) error {
	runtime := p.node.Runtime
	if len(runtime.Config.Files) == 0 {
		return errors.New("containerd's configuration was not read")
	}
	p.means(name)
	file := containerd.FileFor(runtime, name)
	err := p.files.Edit(file.Path, func(data []byte) ([]byte, error) {
		return containerd.Set(data, runtime, file.Version, name, value)
	})
	if err != nil {
		return err
	}
	return p.reload(runtime.Unit, containerdUnit)
}

func (p *planner) enableCRI() error {
	p.means(facts.DisabledCRI)
	for _, setting := range p.node.Runtime.Config.Settings {
		if setting.Name != facts.DisabledCRI {
			continue
		}
		stillDisabled := slices.DeleteFunc(strings.Split(setting.Value, ","), containerd.IsCRIPlugin)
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
	if strings.ContainsAny(list, "\"\\\n") || strings.Contains(list, redact.Mask) {
		return errors.New("NO_PROXY contains characters that kdoctor cannot write back")
	}
	p.means("NO_PROXY")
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
