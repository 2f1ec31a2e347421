package checks

import (
	"cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/redact"
	"kdoctor/internal/stuck"
)

// Judge runs every check on one node's snapshot and links symptoms to their causes.
func Judge(snapshot *facts.Snapshot) []finding.Finding { return Selection{}.Judge(snapshot) }

// Judge is like the function of that name, within the selection.
func (s Selection) Judge(snapshot *facts.Snapshot) []finding.Finding {
	return withoutNodes(s.conclude(examine(newView(snapshot), All())))
}

// RootCauses returns, for each case, the failures on the snapshot's node or in its cluster that explain it.
func RootCauses(snapshot *facts.Snapshot, cases []stuck.Case) [][]finding.Finding {
	v := newView(snapshot)
	findings := examine(v, All())
	first := len(findings)
	for _, c := range cases {
		findings = append(findings, finding.Finding{Status: finding.Warn, Node: v.name(), Suspects: v.behind(c)})
	}
	findings = withoutNodes(Selection{}.conclude(findings))
	causes := make([][]finding.Finding, len(cases))
	for i, symptom := range findings[first:] {
		causes[i] = only(finding.Behind(findings[:first], symptom), finding.Finding.IsRootCause)
	}
	return causes
}

func newView(snapshot *facts.Snapshot) *view {
	return &view{Snapshot: snapshot, cases: stuck.Cases(&snapshot.Cluster)}
}

func (v *view) name() string { return cmp.Or(v.label, v.Node.Name, "this machine") }

func examine(v *view, checks []Check) []finding.Finding {
	var findings []finding.Finding
	for _, check := range checks {
		for _, f := range check.apply(v) {
			f.ID, f.Node = check.ID, v.name()
			f.Shared = f.Shared || check.needs&clusterWide == clusterWide && f.Status != finding.Unknown
			findings = append(findings, f)
		}
	}
	return findings
}

func (s Selection) conclude(findings []finding.Finding) []finding.Finding {
	for i := range findings {
		findings[i] = printable(s.mute(findings[i]))
	}
	finding.Link(findings)
	for i := range findings {
		if f := &findings[i]; f.Remedy != nil && f.Troubled() {
			f.Fix = &finding.Fix{Command: "kdoctor fix " + cmp.Or(f.Remedy.Flag, string(f.ID))}
		}
	}
	return s.narrow(findings)
}

// printable is the last line of defence: text from logs and objects is data, in every format.
func printable(f finding.Finding) finding.Finding {
	clean := redact.Printable
	if f.Troubled() {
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

// Selection says which findings are wanted. The zero value wants all.
type Selection struct {
	Only, Skip []string // IDs or groups
	Accepted   []Acceptance
}

// Acceptance is a known finding that somebody has decided to live with.
type Acceptance struct {
	ID      string `json:"id"`
	Subject string `json:"subject"` // any, if empty
	Reason  string `json:"reason"`
}

func (s Selection) mute(f finding.Finding) finding.Finding {
	muted := finding.Finding{ID: f.ID, Subject: f.Subject, Node: f.Node, Shared: f.Shared, Status: finding.Skip, Summary: "Switched off by --skip"}
	if f.ID.In(s.Skip) {
		return muted
	}
	for _, accepted := range s.Accepted {
		if f.ID.In([]string{accepted.ID}) && (accepted.Subject == "" || accepted.Subject == f.Subject) && f.Status != finding.Pass && f.Status != finding.Skip {
			muted.Summary = "Accepted: " + accepted.Reason
			return muted.See("the finding", "%s", f.Summary).Noted()
		}
	}
	return f
}

// narrow keeps the causes of what was asked for, or the answer would be half of one.
func (s Selection) narrow(findings []finding.Finding) []finding.Finding {
	if len(s.Only) == 0 {
		return findings
	}
	causes := map[finding.Ref]bool{}
	for _, cause := range finding.Behind(findings, only(findings, func(f finding.Finding) bool { return f.ID.In(s.Only) })...) {
		causes[cause.Ref()] = true
	}
	return only(findings, func(f finding.Finding) bool { return f.ID.In(s.Only) || causes[f.Ref()] })
}
