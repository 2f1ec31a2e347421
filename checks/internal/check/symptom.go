package check

import (
	"path/filepath"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/pods"
)

// maxRecentErrors is how many errors are shown for a failure whose cause was not identified.
const maxRecentErrors = 5

// UnidentifiedAdvice is for a symptom whose errors kdoctor has followed, in case that leads nowhere.
const UnidentifiedAdvice = "kdoctor found no fault in what the errors name. Search for the first of them, " +
	"or ask for help with the output of: kdoctor snapshot --anonymize"

// AsSymptomOf marks a failure that only says that a program does not work. Whatever its errors lead to explains it.
// If nothing does, the report says so, and shows those errors.
func (v *View) AsSymptomOf(program string, f finding.Finding) finding.Finding {
	f = f.AsSymptom().Requires(capability.NamedThings.Of(program))
	for _, report := range v.Reports {
		if report.Program != program {
			continue
		}
		for _, e := range firstN(report.Errors, maxRecentErrors) {
			f.RecentErrors = append(f.RecentErrors, ErrorEvidence(e))
		}
	}
	return f
}

// ErrorEvidence quotes an error.
func ErrorEvidence(e facts.ProgramError) finding.Evidence {
	source := e.Source
	if filepath.IsAbs(source) || strings.HasPrefix(source, "kubectl logs") || source == "" {
		source = "its log"
	}
	if e.OnHost { // the kubelet and the runtime wrap it several times
		return finding.Evidence{Source: source, Detail: pods.Innermost(e.Text)}
	}
	return finding.Evidence{Source: source, Detail: e.Text}
}

// WithSettings adds the settings that a program's fatal error mentions. They identify the cause, also in a snapshot
// that has no leads.
func WithSettings(f finding.Finding, settings []finding.Evidence) finding.Finding {
	if len(settings) == 0 {
		return f
	}
	return f.WithEvidence(settings...).Advise("Correct the setting that its error names.").AsIdentified()
}
