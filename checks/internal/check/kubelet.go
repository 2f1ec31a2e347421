package check

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// KubeletJustStarted reports whether the kubelet may have yet to open its ports.
func (v *View) KubeletJustStarted() bool {
	return v.Node.Kubelet.Restarted || v.RecentByNodeClock(grace.KubeletHealth, v.Node.Kubelet.Unit.Value.Started)
}

// KubeletSetting returns a setting that the kubelet has, or will get from kubeadm. The flags in
// kube.configKeyOfFlag override their keys. A key that nothing sets is empty, unless kube.kubeletDefaults has it.
func (v *View) KubeletSetting(key string) facts.Setting {
	if setting, ok := v.IntendedSetting("kubelet." + key); ok {
		return setting
	}
	setting, _ := v.Node.Kubelet.Settings.Get(key)
	// The kubelet's own default is cgroupfs, but kubeadm writes systemd into the configuration that it generates.
	if key == "cgroupDriver" && setting.Source == "" && !v.Node.Initialized() {
		setting.Value = "systemd"
		setting.Source = "kubeadm's default"
	}
	return setting
}

// NextKubeletSetting returns a setting as the kubelet will have it after its next start.
func (v *View) NextKubeletSetting(key string) facts.Setting {
	next := v.Node.Kubelet.NextSettings
	if next == nil || !v.Node.Initialized() {
		return v.KubeletSetting(key)
	}
	setting, _ := next.Get(key)
	return setting
}

// KubeletSettingInEffect reports whether the kubelet has been restarted since a setting was written, and
// would keep it at its next start. If not, somebody is in the middle of a change.
func (v *View) KubeletSettingInEffect(key string) bool {
	kubelet := v.Node.Kubelet
	setting := v.KubeletSetting(key)
	started := kubelet.Unit.Value.Started
	editedSince := slices.ContainsFunc(kubelet.ConfigFiles, func(file facts.File) bool {
		return file.Path == setting.Source && !started.IsZero() && file.Changed.After(started)
	})
	return !editedSince && v.NextKubeletSetting(key).Value == setting.Value
}

// KubeletGate returns a feature gate of the kubelet. The flag overrides the file, gate by gate.
func (v *View) KubeletGate(name string) facts.Setting {
	gate := v.KubeletSetting("featureGates." + name)
	for _, flag := range v.Node.Kubelet.Settings {
		if flag.Name != "feature-gates" {
			continue
		}
		for _, pair := range SplitList(flag.Value) {
			if value, found := strings.CutPrefix(pair, name+"="); found {
				gate = facts.Setting{Name: name, Value: value, Source: flag.Source, Line: flag.Line}
			}
		}
	}
	return gate
}

// KnowsKubeletConfig reports whether a setting's absence means that it is not set, and not that a file is unreadable.
func (v *View) KnowsKubeletConfig() bool {
	unreadable := func(file facts.File) bool { return !file.OK() }
	return !v.Node.Initialized() || !slices.ContainsFunc(v.Node.Kubelet.ConfigFiles, unreadable)
}

// Misspelled returns the evidence of a key that the kubelet ignores because it is written in the wrong case.
func (v *View) Misspelled(key string) []finding.Evidence {
	for _, written := range v.Node.Kubelet.UnknownKeys {
		if strings.EqualFold(written.Name, key) {
			detail := written.Name + " is ignored: the correct spelling is " + key
			return []finding.Evidence{{Source: written.Source, Line: written.Line, Detail: detail}}
		}
	}
	return nil
}

// CertifiedName returns the node name in the kubelet's client certificate, and the path of that certificate.
func (v *View) CertifiedName() (name, path string) {
	kubeconfig := v.Node.Kubeconfig(facts.KubeletName)
	if kubeconfig == nil || kubeconfig.ClientCert == nil {
		return "", ""
	}
	name, ok := strings.CutPrefix(kubeconfig.ClientCert.Certificate.CommonName, "system:node:")
	if !ok {
		return "", ""
	}
	return name, kubeconfig.ClientCert.Path
}

// KubeletUsesOwnAPIServer reports whether the kubelet posts to this machine's API server alone.
// Its Node then goes NotReady with that server, even while others serve the cluster.
func (v *View) KubeletUsesOwnAPIServer() bool {
	kubeconfig := v.Node.Kubeconfig(facts.KubeletName)
	own := v.Node.LocalAPIServer()
	return kubeconfig != nil && own != "" && kubeconfig.Server.Value == own
}
