package checks

import (
	"kdoctor/checks/internal/check"
	"kdoctor/internal/finding"
)

// Options selects findings. The zero value selects all.
type Options struct {
	// Only lists the IDs or groups of the checks to report. Their causes are reported too.
	Only []string
	// Skip lists the IDs or groups of the checks to switch off.
	Skip []string
	// Accepted lists the known problems to report as skipped.
	Accepted []finding.Acceptance
}

// mute replaces a finding that is switched off or accepted by a skip, which has no fix and explains no other finding.
func (o Options) mute(f finding.Finding) finding.Finding {
	muted := finding.Finding{ID: f.ID, Subject: f.Subject, Node: f.Node, Shared: f.Shared, Status: finding.Skip}
	if f.ID.In(o.Skip) {
		muted.Summary = "Disabled by --skip"
		return muted
	}
	for _, acceptance := range o.Accepted {
		if acceptance.Covers(f) {
			muted.Summary = "Accepted: " + acceptance.Reason
			return muted.Evidencef("the finding", "%s", f.Summary).AlwaysShow()
		}
	}
	return f
}

// narrow keeps the findings that Only asks for, and their causes: a symptom alone would not say what to fix.
func (o Options) narrow(findings []finding.Finding) []finding.Finding {
	if len(o.Only) == 0 {
		return findings
	}
	wanted := func(f finding.Finding) bool { return f.ID.In(o.Only) }
	isCause := map[finding.Ref]bool{}
	for _, cause := range finding.Causes(findings, check.Filter(findings, wanted)...) {
		isCause[cause.Ref()] = true
	}
	return check.Filter(findings, func(f finding.Finding) bool { return wanted(f) || isCause[f.Ref()] })
}
