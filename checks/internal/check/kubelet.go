package check

import (
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// KubeletWorks reports whether the kubelet is healthy. If its health endpoint was not probed, a running unit counts.
func (v *View) KubeletWorks() bool {
	kubelet := v.Node.Kubelet
	if kubelet.Health.Result != facts.NotProbed {
		return kubelet.Health.OK()
	}
	// Before init or join the kubelet crash-loops by design, so its unit is running every now and then.
	return v.Node.Initialized() && kubelet.Unit.Value.Running()
}

// KubeletFatalLogLine returns why the kubelet exited, unless that failure is in the past.
func (v *View) KubeletFatalLogLine() facts.LogLine {
	unit := v.Node.Kubelet.Unit.Value
	stopped := unit.Active == "inactive"
	inFirstRun := unit.Running() && unit.Restarts == 0
	if v.KubeletWorks() || stopped || inFirstRun {
		return facts.LogLine{}
	}
	return FatalLogLine(v.Node.Kubelet.FailedRun, time.Time{})
}

// KubeletSetting returns a setting that the kubelet has, or will get from kubeadm.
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
