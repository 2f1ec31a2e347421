package check

import (
	"cmp"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// Pass returns a finding that the subject is healthy.
func Pass(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Pass, subject, format, args...)
}

// Warn returns a finding about something that works now, but is likely to break.
func Warn(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Warn, subject, format, args...)
}

// Fail returns a finding about something that is broken now.
func Fail(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Fail, subject, format, args...)
}

// Skip returns a finding that the check does not apply here.
func Skip(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Skip, subject, format, args...)
}

// Unknown returns a finding that the check applies, but lacks the facts to decide.
func Unknown(subject, format string, args ...any) finding.Finding {
	return finding.New(finding.Unknown, subject, format, args...)
}

// FailIf fails when something is broken now, and warns otherwise.
func FailIf(broken bool, subject, format string, args ...any) finding.Finding {
	if broken {
		return Fail(subject, format, args...)
	}
	return Warn(subject, format, args...)
}

// OptInIf makes a finding's fix opt-in, if it has one and what it would change may be meant.
func OptInIf(mayBeMeant bool, f finding.Finding) finding.Finding {
	if f.Remedy == nil {
		return f
	}
	return f.WithFix(f.Remedy.OptInIf(mayBeMeant))
}

// Single returns a list of one finding.
func Single(f finding.Finding) []finding.Finding { return []finding.Finding{f} }

// OrDefault returns the findings, or the default if there are none.
func OrDefault(findings []finding.Finding, otherwise finding.Finding) []finding.Finding {
	if len(findings) == 0 {
		return Single(otherwise)
	}
	return findings
}

// WithNodes sets the nodes that a finding affects.
func WithNodes(nodes []string, f finding.Finding) finding.Finding {
	f.Nodes = nodes
	return f
}

// UnknownFile returns the finding about something on the machine that could not be read.
func UnknownFile(subject string, outcome facts.Outcome) finding.Finding {
	f := Unknown(subject, "Could not read %s: %s", subject, whyUnread(outcome))
	if outcome.State == facts.Denied || outcome.State == facts.NotCollected {
		return f.Requires(capability.Collection)
	}
	return f
}

func whyUnread(outcome facts.Outcome) string {
	if outcome.State == facts.NotCollected {
		return cmp.Or(outcome.Error, "it was not collected")
	}
	return cmp.Or(outcome.Error, "timed out")
}

// UnknownResource returns the finding about something in the API that could not be read.
func (v *View) UnknownResource(what string, outcome facts.Outcome) []finding.Finding {
	if v.deniedByDesign(outcome) {
		return Single(AskElsewhere("", what))
	}
	f := Unknown("", "Could not read %s: %s", what, whyUnread(outcome))
	if outcome.State == facts.TimedOut {
		f = f.Requires(capability.APIRead, capability.Admission.Of(capability.Reviews))
	}
	if _, byWebhook := facts.WebhookFailureIn(outcome.Error); byWebhook { // a review of permissions is a write to it
		f = f.Requires(capability.Admission)
	}
	return Single(f.Requires(
		capability.Collection,
		capability.Storage,
		capability.Running.Of(facts.APIServer),
		capability.Running.Of(facts.EtcdServer),
		capability.APIAccess.Of(facts.Admin),
		capability.Permissions.Of(facts.Admin),
	))
}

// APIListsTimedOut reports whether the API server let kdoctor in, but did not list the nodes or the pods in time.
func (v *View) APIListsTimedOut() bool {
	timedOut := v.Cluster.Nodes.State == facts.TimedOut || v.Cluster.Pods.State == facts.TimedOut
	return v.Cluster.Access.OK() && timedOut
}

// deniedByDesign covers a worker, which normally has only the kubelet's credentials. The Node authorizer limits them.
func (v *View) deniedByDesign(outcome facts.Outcome) bool {
	restricted := v.Cluster.Access.Value.KubeletCredentials && v.Node.Role == facts.RoleWorker
	return restricted && outcome.State == facts.Denied
}

// FileEvidence returns the evidence of what is wrong with a file.
func FileEvidence(file facts.File) finding.Evidence {
	evidence := finding.Evidence{Source: file.Path, Line: file.ErrorLine, Detail: file.Error}
	// A dangling symlink keeps its own error.
	if file.State == facts.Absent && file.Link == "" {
		evidence.Detail = "does not exist"
	}
	return evidence
}

// IsLost reports whether a file is missing or empty, so that writing it again costs nobody's work.
func IsLost(file facts.File) bool {
	return file.State == facts.Absent || file.State == facts.Invalid && file.Size == 0 && file.Mode.IsRegular()
}
