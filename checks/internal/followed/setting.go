package followed

import (
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
)

// Setting reports the flag or the field over which a component gives up.
func Setting() check.Check {
	return following(check.Check{
		ID:    checkid.ErrorSetting,
		Title: "No component fails over one of its settings",
		Description: `A component exits with an error such as "invalid argument" or "invalid configuration", which has
			the name, the value or the line of a flag or a field, or describes it.`,
		Method: `kdoctor compares the fatal error with each line of all that configures the component: its manifest or
			unit, its files, the files that those name, and an add-on's pod and ConfigMaps. It says "probably" if the
			error has neither the name nor the value of the setting.`,
		ManualFix: `Correct the setting, or remove it.`,
	}, facts.LeadSetting)
}

func judgeSetting(v *check.View, l facts.Lead) (finding.Finding, bool) {
	// A failed pull has the words of any setting that names a similar image.
	resemblesImage := l.Guessed && pods.MentionsPull(l.Error.Text)
	if isAboutConnection(l) || len(l.SetIn) == 0 || resemblesImage {
		return finding.Finding{}, false
	}
	var settings []string
	for _, setting := range l.SetIn {
		settings = append(settings, written(setting))
	}
	verb := "rejects"
	if l.Guessed {
		verb = "fails, probably over"
	}
	f := fault(v, l, "%s its setting %s", verb, strings.Join(check.Distinct(settings), " with ")).
		WithEvidence(capacityEvidence(v, l)...).
		Advise("Correct it, or remove it.%s", thenApply(v, l))
		// The setting may be what the user wants, and conflict with something older.
	if check.MentionsAny(l.Error.Text, "please ") {
		f = f.Advise("Do what the error asks, or take the setting back.%s", thenApply(v, l))
	}
	f.Subject = l.Program + " " + l.Name
	return withError(f, l).AsLastResort(!l.Guessed), true
}

// capacityEvidence says what the machine has of a resource that both the error and the setting are about.
func capacityEvidence(v *check.View, l facts.Lead) []finding.Evidence {
	if !check.MentionsAny(l.Error.Text, "capacity", "allocatable", "exceed", "reserv", "insufficient") {
		return nil
	}
	setting := written(l.SetIn[0])
	isAbout := func(resource string) bool {
		return check.MentionsAny(setting, resource) && check.MentionsAny(l.Error.Text, resource)
	}
	var f finding.Finding
	if isAbout("memory") {
		f = f.Evidencef("this machine", "has %s of memory", check.FormatBytes(v.Node.Machine.MemoryBytes))
	}
	if isAbout("cpu") {
		f = f.Evidencef("this machine", "has %s", check.CountOf(v.Node.Machine.CPUs, "CPU"))
	}
	return f.Evidence
}
