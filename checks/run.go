package checks

import (
	"cmp"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/advice"
	"kdoctor/internal/pods"
	"kdoctor/internal/redact"
)

// neverReset takes the place of any advice to reset a machine that has what a cluster cannot get back.
const neverReset = "Do not run kubeadm reset here: it would delete etcd's data or the keys of a CA."

// Run runs every check on one node's snapshot, links symptoms to their causes,
// and returns the findings that the options select.
func Run(snapshot *facts.Snapshot, options Options) []finding.Finding {
	findings := evaluate(check.NewView(snapshot), All())
	finalize(findings, options, advice.ShellOf(snapshot))
	findings = options.narrow(findings)
	clearNodeNames(findings)
	return findings
}

// RootCauses returns, for each diagnosis of stuck pods, the root causes on the snapshot's node or in its cluster.
func RootCauses(snapshot *facts.Snapshot, diagnoses []pods.Diagnosis) [][]finding.Finding {
	v := check.NewView(snapshot)
	findings := evaluate(v, All())
	checked := len(findings)
	// Each diagnosis takes part in the linking as a placeholder finding that has only suspects.
	for _, diagnosis := range diagnoses {
		placeholder := finding.Finding{Status: finding.Warn, Node: v.Name()}
		findings = append(findings, v.AsStuckPods(placeholder, diagnosis))
	}
	finalize(findings, Options{}, advice.ShellOf(snapshot))
	clearNodeNames(findings)

	roots := make([][]finding.Finding, len(diagnoses))
	for i, placeholder := range findings[checked:] {
		causes := finding.Causes(findings[:checked], placeholder)
		roots[i] = check.Filter(causes, finding.Finding.IsRootCause)
	}
	return roots
}

// evaluate runs checks on one node, and labels each finding with its check and that node.
func evaluate(v *check.View, checks []Check) []finding.Finding {
	var findings []finding.Finding
	for _, c := range checks {
		for _, f := range c.Evaluate(v) {
			f.ID = c.ID
			f.Node = v.Name()
			if v.HoldsEtcd() || v.Node.Role == facts.RoleControlPlane {
				f.Advice = advice.WithoutReset(f.Advice, neverReset)
			}
			// That this node could not read the cluster says nothing about the cluster.
			if c.Needs.Has(check.ClusterWide) && f.Status != finding.Unknown {
				f.Shared = true
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// finalize prepares findings for a report, in place. Muting comes before linking, so that a muted finding
// is not the cause of another.
func finalize(findings []finding.Finding, options Options, shell advice.Shell) {
	for i := range findings {
		findings[i] = sanitize(options.mute(findings[i]))
	}
	finding.Link(findings)
	for i := range findings {
		f := &findings[i]
		if f.Remedy != nil && f.IsProblem() {
			f.Remedy = new(f.Remedy.OptInIf(f.Status != finding.Fail && f.Remedy.ReplacesAChoice()))
			f.Fix = &finding.Fix{Command: "kdoctor fix " + cmp.Or(f.Remedy.Flag, string(f.ID))}
		}
		*f = f.Pasteable(shell)
		f.Advice = redact.Printable(f.Advice) // a replayed snapshot chooses the paths that were added
	}
}

// sanitize removes control characters from a finding, and secrets from one that reports a problem.
// Findings quote logs and API objects, and a replayed snapshot may come from anyone.
func sanitize(f finding.Finding) finding.Finding {
	clean := redact.Printable
	if f.IsProblem() {
		clean = func(text string) string { return redact.Printable(redact.Secrets(text)) }
	}
	f.Subject = clean(f.Subject)
	f.Summary = clean(f.Summary)
	f.Advice = clean(f.Advice)

	f.Evidence = cleanEvidence(f.Evidence, clean)
	f.RecentErrors = cleanEvidence(f.RecentErrors, clean)
	return f
}

// cleanEvidence returns a new slice, because findings may share theirs, and because JSON must show [] and not null.
func cleanEvidence(all []finding.Evidence, clean func(string) string) []finding.Evidence {
	cleaned := make([]finding.Evidence, len(all))
	for i, evidence := range all {
		evidence.Source = clean(evidence.Source)
		evidence.Detail = clean(evidence.Detail)
		cleaned[i] = evidence
	}
	return cleaned
}

// clearNodeNames removes what linking needs, but the report about a single node does not show.
func clearNodeNames(findings []finding.Finding) {
	for i := range findings {
		f := &findings[i]
		f.Node = ""
		f.Nodes = nil
		for j := range f.CausedBy {
			f.CausedBy[j].Node = ""
		}
	}
}
