package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/systemd"
)

// setKubelet edits the configuration file, unless a flag would override that.
func (p *planner) setKubelet(a remedy.SetKubelet) error {
	flags := slices.DeleteFunc(slices.Clone(p.node.Kubelet.Flags), func(flag facts.Setting) bool {
		return flag.Name != a.Flag
	})
	var err error
	if a.Key == "" || len(flags) > 0 {
		err = p.setKubeletFlag(flags, a.Flag, a.Value)
	} else {
		err = p.setKubeletKey(strings.Split(a.Key, "."), a.Value)
	}
	return errors.Join(err, p.reloadKubelet())
}

// setKubeletKey edits the file that sets the key, which may be a drop-in, or else the main file.
func (p *planner) setKubeletKey(key []string, value string) error {
	kubelet := p.node.Kubelet
	setting, _ := kubelet.Settings.Get(key[0])
	file := kubelet.ConfigFiles[0].Path
	if slices.ContainsFunc(kubelet.ConfigFiles, func(f facts.File) bool { return f.Path == setting.Source }) {
		file = setting.Source
	}
	if file == facts.KubeletConfigFile {
		p.note("kubeadm upgrade overwrites %s. To keep %s, set it in the kubelet-config ConfigMap too, "+
			"or in a kubeadm patch for this node.", file, key[0])
	}
	return p.files.Edit(file, func(data []byte) ([]byte, error) { return conf.SetYAML(data, key, value) })
}

// setKubeletFlag replaces the last of the existing flags, which is the one in effect, or adds one.
func (p *planner) setKubeletFlag(existing facts.Settings, name, value string) error {
	p.means(name)
	word := "--" + name + "=" + value
	if len(existing) == 0 {
		return p.addKubeletFlag(word)
	}
	last := existing[len(existing)-1]
	return p.files.Edit(last.Source, func(data []byte) ([]byte, error) {
		return conf.ReplaceFlagText(data, last.Line, name, word)
	})
}

// addKubeletFlag uses the packages' own file for extra flags. It comes last, and kubeadm leaves it alone.
func (p *planner) addKubeletFlag(word string) error {
	const variable = "KUBELET_EXTRA_ARGS"
	files := p.node.Kubelet.EnvironmentFiles
	i := slices.IndexFunc(files, func(path string) bool {
		return path == "/etc/default/kubelet" || path == "/etc/sysconfig/kubelet"
	})
	if i < 0 {
		return fmt.Errorf("the kubelet's unit reads neither /etc/default/kubelet nor /etc/sysconfig/kubelet; "+
			"add %s by hand", word)
	}
	return p.files.Edit(files[i], func(data []byte) ([]byte, error) {
		// Defining the variable here would cancel what a drop-in gives it.
		_, definedHere := conf.EnvSettings("", data).Get(variable)
		if !definedHere && systemd.ReadService(p.FS, kubeletUnit).Environment.Value(variable) != "" {
			return nil, fmt.Errorf("%s is set in a drop-in of the unit; add %s there", variable, word)
		}
		return conf.AddFlagText(data, variable, word)
	})
}

func (p *planner) removeKubeletFlag(flag facts.Setting) error {
	p.means(flag.Name)
	if strings.HasPrefix(flag.Source, "/usr/") || strings.HasPrefix(flag.Source, "/lib/") {
		p.note("%s belongs to a package, which may overwrite it.", flag.Source)
	}
	err := p.files.Edit(flag.Source, func(data []byte) ([]byte, error) {
		return conf.RemoveFlagText(data, flag.Line, flag.Name)
	})
	if err != nil {
		return err
	}
	return p.reloadKubelet()
}
