package check

import (
	"cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func (v *View) RuntimeName() string { return cmp.Or(v.Node.Runtime.Kind, "the runtime") }

func (v *View) RestartRuntime() remedy.Action {
	return remedy.RestartUnit{Name: v.Node.Runtime.Kind + ".service"}
}

// ChangeRuntime is the fix that changes one setting. Only containerd's file is edited.
func (v *View) ChangeRuntime(f finding.Finding, title, setting string, value any) finding.Finding {
	if v.Node.Runtime.Kind != facts.Containerd {
		return f
	}
	return f.WithFix(remedy.Repair(title, remedy.SetContainerd{Setting: setting, Value: value}))
}

// RuntimeSetting is the evidence of a setting as the files have it, and of lines that do nothing.
func (v *View) RuntimeSetting(name string) []finding.Evidence {
	config := v.Node.Runtime.Config
	var f finding.Finding
	if setting, ok := config.Settings.Get(name); ok {
		f = f.SettingEvidencef(setting, "%s = %s", name, setting.Value)
	}
	for _, ignored := range config.Ignored {
		if ignored.Name == name {
			f = f.SettingEvidencef(ignored.Setting, "%s = %s has no effect: %s", name, ignored.Value, ignored.Why)
		}
	}
	return f.Evidence
}

// UnknownWithoutRuntime is the finding of a check that cannot do without the runtime's answer.
func (v *View) UnknownWithoutRuntime(subject string) finding.Finding {
	if v.Node.Stage == facts.StageNotANode {
		return Skip(subject, "No runtime serves CRI")
	}
	return Unknown(subject, "Needs an answer from the runtime").Because(finding.Any(checkid.RuntimeCRI))
}
