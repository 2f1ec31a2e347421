package remediate

import (
	"maps"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/plan"
)

// everyFix stands for the index of a fix where no single one is to blame.
const everyFix = -1

// verification is what must be true once a fix, or an undo, has taken effect. It grows with each round.
type verification struct {
	up           []journal.Service // must work
	before       []finding.Finding // what passed then must not fail
	expectations []expectation
	restarted    bool // a daemon, a static pod or an add-on
}

// expectation is what one fix is to achieve.
type expectation struct {
	fix      int                  // its index in the outcome
	target   *finding.Ref         // must clear; nil if a flag asked for the fix
	symptoms []finding.Finding    // must clear, or turn out to have another cause
	pods     map[string]time.Time // static pods, and when they must have started since
}

// shortfall is one thing that keeps a fix from being verified.
type shortfall struct {
	fix     int
	text    string       // completes "applied, but"
	waitFor string       // completes "Waiting for"; empty if waiting does not help
	finding *finding.Ref // if there is one
}

// verdict is where a verification stands.
type verdict struct {
	shortfalls  []shortfall
	lost        []journal.Service // worked before, and does not now
	broken      []finding.Finding // root causes on this node whose checks passed before
	targetsOpen bool              // a finding that was to be fixed is still there
	unread      bool              // the snapshot lacks facts, and so proves nothing either way
}

func (v *verdict) addFinding(fix int, f finding.Finding, wait bool) {
	missing := shortfall{fix: fix, text: "this remains: " + f.Summary, finding: new(f.Ref())}
	if fix == everyFix {
		missing.text = "now this fails: " + f.Summary
	}
	if wait {
		missing.waitFor = "this to clear: " + f.Summary
	}
	v.shortfalls = append(v.shortfalls, missing)
}

// waitingFor returns the first thing that may still come true, or "".
func (v verdict) waitingFor() string {
	for _, missing := range v.shortfalls {
		if missing.waitFor != "" {
			return missing.waitFor
		}
	}
	return ""
}

func (v verification) evaluate(now observation) verdict {
	var result verdict
	if plan.CheckRead(now.snapshot) != nil {
		result.unread = true
		result.shortfalls = []shortfall{{fix: everyFix, text: "the node could not be read in time", waitFor: "the node to answer"}}
		return result
	}
	up := now.up()
	for _, service := range v.up {
		if !slices.Contains(up, service) {
			name := displayName(service)
			result.lost = append(result.lost, service)
			result.shortfalls = append(result.shortfalls,
				shortfall{fix: everyFix, text: name + " has not come back", waitFor: name + " to come back"})
		}
	}
	for _, expected := range v.expectations {
		expected.evaluate(now, &result)
	}
	for _, f := range now.findings {
		v.judgeNewProblem(f, &result)
	}
	return result
}

func (e expectation) evaluate(now observation, result *verdict) {
	if e.target != nil {
		if f, open := now.unresolved(e.target.ID, e.target.Subject); open {
			result.targetsOpen = true
			result.addFinding(e.fix, f, true)
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(e.pods)) {
		if !hasRestarted(now, pod, e.pods[pod]) {
			result.shortfalls = append(result.shortfalls,
				shortfall{fix: e.fix, text: pod + " has not come back from its restart", waitFor: pod + " to restart"})
		}
	}
	for _, f := range now.findings {
		if e.isOutOfSight(now, f) {
			result.addFinding(e.fix, f, true)
			continue
		}
		wasSymptom := slices.ContainsFunc(e.symptoms, func(s finding.Finding) bool {
			return s.ID == f.ID && s.Status != finding.Warn
		})
		// A symptom that now has another cause is no longer this fix's business.
		if !wasSymptom || len(f.CausedBy) > 0 || f.IsNext {
			continue
		}
		if clearsByItself(f) {
			result.addFinding(e.fix, f, true)
		} else if f.Status == finding.Fail && e.failedAs(f) {
			result.addFinding(e.fix, f, false)
		}
	}
}

// isOutOfSight reports whether a symptom can no longer be examined, with no failure to explain that.
func (e expectation) isOutOfSight(now observation, f finding.Finding) bool {
	failed := func(other finding.Finding) bool { return other.Status == finding.Fail }
	wasFailing := slices.ContainsFunc(e.symptoms, func(s finding.Finding) bool { return s.ID == f.ID && failed(s) })
	return f.Status == finding.Unknown && wasFailing && !slices.ContainsFunc(finding.Causes(now.findings, f), failed)
}

// failedAs reports whether the very same failure was a symptom before. Otherwise the fix has only uncovered it.
func (e expectation) failedAs(f finding.Finding) bool {
	return slices.ContainsFunc(e.symptoms, func(s finding.Finding) bool { return s.Ref() == f.Ref() && s.Status == finding.Fail })
}

func hasRestarted(now observation, pod string, since time.Time) bool {
	container := now.snapshot.Node.Container(pod)
	if container == nil || !container.Running || container.Started.Before(since) {
		return false
	}
	// Only for the control plane is there a check that says whether it works.
	return !facts.IsControlPlane(pod) || slices.Contains(now.up(), journal.Service(pod))
}

// judgeNewProblem looks for what the fixes themselves may have caused.
func (v verification) judgeNewProblem(f finding.Finding, result *verdict) {
	if v.before == nil || len(f.CausedBy) > 0 || f.Status != finding.Fail && !f.Starting {
		return
	}
	if v.workedBefore(f) {
		result.addFinding(everyFix, f, clearsByItself(f))
		if f.IsRootCause() && !f.Shared {
			result.broken = append(result.broken, f)
		}
		return
	}
	// A restarted component has to win its leader election again.
	leaseOfRestarted := v.restarted && f.ID == checkid.ControlPlaneLease && f.Starting
	// While the API server was down, symptoms in the cluster could not be seen.
	startingAfterOutage := f.Starting && !wasExamined(v.before, checkid.NodeReady)
	if leaseOfRestarted || startingAfterOutage {
		result.addFinding(everyFix, f, true)
	}
}

// workedBefore reports whether a finding's check had looked, and found no failure that this one might be.
func (v verification) workedBefore(f finding.Finding) bool {
	var ofCheck, ofSubject []finding.Finding
	for _, earlier := range v.before {
		if earlier.ID == f.ID {
			ofCheck = append(ofCheck, earlier)
		}
		if earlier.Ref() == f.Ref() {
			ofSubject = append(ofSubject, earlier)
		}
	}
	if len(ofSubject) > 0 {
		ofCheck = ofSubject
	}
	return len(ofCheck) > 0 && !slices.ContainsFunc(ofCheck, func(earlier finding.Finding) bool {
		return earlier.Starting || earlier.Status != finding.Pass && earlier.Status != finding.Warn
	})
}

func wasExamined(findings []finding.Finding, id checkid.ID) bool {
	return !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.ID == id && f.Status == finding.Unknown })
}

// clearsByItself reports whether a finding is about a state that passes, rather than a fault in a file.
func clearsByItself(f finding.Finding) bool {
	if f.Starting {
		return true
	}
	stateChecks := []checkid.ID{
		checkid.ComponentRunning, checkid.KubeletUnit, checkid.APIReachable, checkid.ControlPlaneLease,
		checkid.NodeReady, checkid.NodeSandbox, checkid.TaintCondition, checkid.CoreDNSReady,
		checkid.KubeProxyReady, checkid.CNIPods, checkid.DNSService, checkid.NetworkServices,
	}
	return f.Status == finding.Fail && slices.Contains(stateChecks, f.ID)
}
