package check

import (
	"cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/remedy"
)

// RuntimeName returns how a sentence names the container runtime.
func (v *View) RuntimeName() string { return cmp.Or(v.Node.Runtime.Kind, "the runtime") }

// RestartRuntime returns the action that restarts the runtime's unit.
func (v *View) RestartRuntime() remedy.Action {
	return remedy.RestartUnit{Name: v.Node.Runtime.Kind + ".service"}
}

// ChangeRuntime attaches the fix that changes one of the runtime's settings.
// kdoctor edits only containerd's configuration, so for another runtime the finding gets no fix.
func (v *View) ChangeRuntime(f finding.Finding, title, setting string, value any) finding.Finding {
	if v.Node.Runtime.Kind != facts.Containerd {
		return f
	}
	return f.WithFix(remedy.Repair(title, remedy.SetContainerd{Setting: setting, Value: value}))
}

// RuntimeSetting returns the evidence of a setting's value on disk, and of lines that set it without effect.
func (v *View) RuntimeSetting(name string) []finding.Evidence {
	config := v.Node.Runtime.Config
	var f finding.Finding
	if setting, ok := config.Settings.Get(name); ok {
		f = f.SettingEvidencef(setting, "%s", asWritten(v.Node.Runtime.Kind, setting))
	}
	for _, ignored := range config.Ignored {
		if ignored.Name == name {
			f = f.SettingEvidencef(ignored.Setting, "%s = %s has no effect: %s", name, ignored.Value, ignored.Why)
		}
	}
	return f.Evidence
}

// asWritten gives a setting the name that it has in a runtime's own configuration. The facts have containerd's.
func asWritten(kind string, setting facts.Setting) string {
	crioKeys := map[string]string{facts.SandboxImage: "pause_image", facts.CNIConfDir: "network_dir", facts.CNIBinDirs: "plugin_dirs"}
	dockerFlags := map[string]string{
		facts.SandboxImage: "--pod-infra-container-image",
		facts.CNIConfDir:   "--cni-conf-dir",
		facts.CNIBinDirs:   "--cni-bin-dir",
	}
	switch {
	case kind == facts.CRIO && setting.Name == facts.SystemdCgroup && setting.IsTrue():
		return "cgroup_manager = systemd"
	case kind == facts.CRIO && setting.Name == facts.SystemdCgroup:
		return "cgroup_manager = cgroupfs"
	case kind == facts.CRIO && crioKeys[setting.Name] != "":
		return crioKeys[setting.Name] + " = " + setting.Value
	case kind == facts.CRIDockerd && dockerFlags[setting.Name] != "":
		return dockerFlags[setting.Name] + "=" + setting.Value
	}
	return setting.Name + " = " + setting.Value
}

// UnknownWithoutRuntime returns the finding of a check that needs an answer from the runtime, and has none.
func (v *View) UnknownWithoutRuntime(subject string) finding.Finding {
	if v.Node.Stage == facts.StageNotANode {
		return Skip(subject, "No container runtime serves CRI")
	}
	return Unknown(subject, "Needs a response from the container runtime").Requires(capability.Runtime)
}
