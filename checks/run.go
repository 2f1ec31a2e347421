package checks

import (
	"cmp"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/redact"
)

// Run runs every check on one node's snapshot and links symptoms to their causes.
func Run(snapshot *facts.Snapshot, options Options) []finding.Finding {
	return withoutNodes(options.finalize(evaluate(check.NewView(snapshot), All())))
}

// RootCauses returns, for each case, the failures on the snapshot's node or in its cluster that explain it.
func RootCauses(snapshot *facts.Snapshot, cases []pods.Diagnosis) [][]finding.Finding {
	v := check.NewView(snapshot)
	findings := evaluate(v, All())
	first := len(findings)
	for _, c := range cases {
		findings = append(findings, finding.Finding{Status: finding.Warn, Node: v.Name(), Suspects: v.SuspectsOf(c)})
	}
	findings = withoutNodes(Options{}.finalize(findings))
	causes := make([][]finding.Finding, len(cases))
	for i, symptom := range findings[first:] {
		causes[i] = check.Filter(finding.Causes(findings[:first], symptom), finding.Finding.IsRootCause)
	}
	return causes
}

func evaluate(v *check.View, checks []check.Check) []finding.Finding {
	var findings []finding.Finding
	for _, c := range checks {
		for _, f := range c.Evaluate(v) {
			f.ID, f.Node = c.ID, v.Name()
			f.Shared = f.Shared || c.Needs&check.ClusterWide == check.ClusterWide && f.Status != finding.Unknown
			findings = append(findings, f)
		}
	}
	return findings
}

func (s Options) finalize(findings []finding.Finding) []finding.Finding {
	for i := range findings {
		findings[i] = printable(s.mute(findings[i]))
	}
	finding.Link(findings)
	for i := range findings {
		if f := &findings[i]; f.Remedy != nil && f.IsProblem() {
			f.Fix = &finding.Fix{Command: "kdoctor fix " + cmp.Or(f.Remedy.Flag, string(f.ID))}
		}
	}
	return s.narrow(findings)
}

// printable is the last line of defence: text from logs and objects is data, in every format.
func printable(f finding.Finding) finding.Finding {
	clean := redact.Printable
	if f.IsProblem() {
		clean = func(text string) string { return redact.Printable(redact.Secrets(text)) }
	}
	f.Subject, f.Summary, f.Advice = clean(f.Subject), clean(f.Summary), clean(f.Advice)
	f.Evidence = append([]finding.Evidence{}, f.Evidence...)
	for i, evidence := range f.Evidence {
		f.Evidence[i].Source, f.Evidence[i].Detail = clean(evidence.Source), clean(evidence.Detail)
	}
	return f
}

func withoutNodes(findings []finding.Finding) []finding.Finding {
	for i := range findings {
		findings[i].Node, findings[i].Nodes = "", nil
		for j := range findings[i].CausedBy {
			findings[i].CausedBy[j].Node = ""
		}
	}
	return findings
}

// Options says which findings are wanted. The zero value wants all.
type Options struct {
	Only, Skip []string // IDs or groups
	Accepted   []finding.Acceptance
}

func (s Options) mute(f finding.Finding) finding.Finding {
	muted := finding.Finding{ID: f.ID, Subject: f.Subject, Node: f.Node, Shared: f.Shared, Status: finding.Skip, Summary: "Switched off by --skip"}
	if f.ID.In(s.Skip) {
		return muted
	}
	for _, accepted := range s.Accepted {
		if f.ID.In([]string{accepted.ID}) && (accepted.Subject == "" || accepted.Subject == f.Subject) && f.Status != finding.Pass && f.Status != finding.Skip {
			muted.Summary = "Accepted: " + accepted.Reason
			return muted.Evidencef("the finding", "%s", f.Summary).AlwaysShow()
		}
	}
	return f
}

// narrow keeps the causes of what was asked for, or the answer would be half of one.
func (s Options) narrow(findings []finding.Finding) []finding.Finding {
	if len(s.Only) == 0 {
		return findings
	}
	causes := map[finding.Ref]bool{}
	for _, cause := range finding.Causes(findings, check.Filter(findings, func(f finding.Finding) bool { return f.ID.In(s.Only) })...) {
		causes[cause.Ref()] = true
	}
	return check.Filter(findings, func(f finding.Finding) bool { return f.ID.In(s.Only) || causes[f.Ref()] })
}
