package remediate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/systemd"
)

func (p *planner) reloadKubelet() error { return p.reload(p.node.Kubelet.Unit, "kubelet.service") }

// setKubelet edits the configuration file, unless a flag would override that.
func (p *planner) setKubelet(a remedy.SetKubelet) error {
	kubelet := p.node.Kubelet
	flags := slices.DeleteFunc(slices.Clone(kubelet.Flags), func(flag facts.Setting) bool { return flag.Name != a.Flag })
	if a.Key == "" || len(flags) > 0 {
		return errors.Join(p.setKubeletFlag(flags, a.Flag, a.Value), p.reloadKubelet())
	}
	path := strings.Split(a.Key, ".")
	setting, _ := kubelet.Settings.Get(path[0])
	file := kubelet.ConfigFiles[0].Path
	if slices.ContainsFunc(kubelet.ConfigFiles, func(f facts.File) bool { return f.Path == setting.Source }) {
		file = setting.Source
	}
	if file == facts.KubeletConfigFile {
		p.note("kubeadm upgrade writes %s anew. To keep %s, set it in the kubelet-config ConfigMap too, or in a kubeadm patch for this node.", file, path[0])
	}
	return errors.Join(p.edit(file, func(data []byte) ([]byte, error) { return conf.SetYAML(data, path, a.Value) }), p.reloadKubelet())
}

func (p *planner) setKubeletFlag(existing facts.Settings, name, value string) error {
	word := "--" + name + "=" + value
	if len(existing) > 0 {
		last := existing[len(existing)-1]
		return p.edit(last.Source, func(data []byte) ([]byte, error) { return conf.ReplaceFlagText(data, last.Line, name, word) })
	}
	// The packages' own file for extra flags comes last, and kubeadm leaves it alone.
	files := p.node.Kubelet.EnvironmentFiles
	i := slices.IndexFunc(files, func(path string) bool { return path == "/etc/default/kubelet" || path == "/etc/sysconfig/kubelet" })
	if i < 0 {
		return fmt.Errorf("the kubelet's unit reads neither /etc/default/kubelet nor /etc/sysconfig/kubelet; add %s by hand", word)
	}
	const variable = "KUBELET_EXTRA_ARGS"
	return p.edit(files[i], func(data []byte) ([]byte, error) {
		// Defining the variable here would cancel what a drop-in gives it.
		if _, defined := conf.EnvSettings("", data).Get(variable); !defined && systemd.ReadService(p.options.FS(), "kubelet.service").Environment.Value(variable) != "" {
			return nil, fmt.Errorf("%s is set in a drop-in of the unit; add %s there", variable, word)
		}
		return conf.AddFlagText(data, variable, word)
	})
}

func (p *planner) removeKubeletFlag(flag facts.Setting) error {
	if strings.HasPrefix(flag.Source, "/usr/") || strings.HasPrefix(flag.Source, "/lib/") {
		p.note("%s belongs to a package, which may write it anew.", flag.Source)
	}
	return cmp.Or(p.edit(flag.Source, func(data []byte) ([]byte, error) { return conf.RemoveFlagText(data, flag.Line, flag.Name) }), p.reloadKubelet())
}
