package conf

import (
	"fmt"
	"maps"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// kubeadmComponent is the part of a ClusterConfiguration that describes one static pod.
type kubeadmComponent struct {
	ExtraArgs    any `json:"extraArgs"` // a mapping in v1beta3, and a list in v1beta4
	ExtraVolumes []struct {
		HostPath  string `json:"hostPath"`
		MountPath string `json:"mountPath"`
	} `json:"extraVolumes"`
}

// kubeadmExtras returns settings such as apiServer.extraArgs.FLAG, masked as in a manifest, and
// apiServer.extraVolumes, whose value is HOST-PATH:MOUNT-PATH.
func kubeadmExtras(source string, data []byte) facts.Settings {
	var config struct {
		APIServer         kubeadmComponent `json:"apiServer"`
		ControllerManager kubeadmComponent `json:"controllerManager"`
		Scheduler         kubeadmComponent `json:"scheduler"`
		Etcd              struct {
			Local kubeadmComponent `json:"local"`
		} `json:"etcd"`
	}
	if _, outcome := Decode(source, data, &config); !outcome.OK() {
		return nil
	}
	return slices.Concat(
		config.APIServer.settings(source, "apiServer"),
		config.ControllerManager.settings(source, "controllerManager"),
		config.Scheduler.settings(source, "scheduler"),
		config.Etcd.Local.settings(source, "etcd.local"),
	)
}

func (c kubeadmComponent) settings(source, section string) facts.Settings {
	var words facts.Settings
	addFlag := func(name, value any) {
		words = append(words, facts.Setting{Value: fmt.Sprintf("--%v=%v", name, value), Source: source})
	}
	mapping, _ := c.ExtraArgs.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(mapping)) {
		addFlag(name, mapping[name])
	}
	list, _ := c.ExtraArgs.([]any)
	for _, item := range list {
		argument, _ := item.(map[string]any)
		addFlag(argument["name"], argument["value"])
	}
	settings := Flags(words)
	for i := range settings {
		settings[i].Name = section + ".extraArgs." + settings[i].Name
	}
	for _, volume := range c.ExtraVolumes {
		paths := redact.Value("path", volume.HostPath) + ":" + redact.Value("path", volume.MountPath)
		settings = append(settings, facts.Setting{Name: section + ".extraVolumes", Value: paths, Source: source})
	}
	return settings
}
