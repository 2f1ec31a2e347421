package remediate

import (
	"context"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/journal"
)

const (
	pollInterval = time.Second
	// daemonTimeout is short, since a daemon that was up is back within seconds or not at all.
	daemonTimeout = 40 * time.Second
	// pollsBeforeNextRound keeps a finding that shows only in passing from starting a round.
	pollsBeforeNextRound = 3
)

// verification is what must be true once a round, or an undo, has taken effect.
type verification struct {
	up        []journal.Service // must work
	targets   []finding.Finding // must clear
	restarted []string          // static pods that must have started since applied
	applied   time.Time
	before    []finding.Finding // all findings before the round, for the targets' symptoms
}

// verdict is where a verification stands.
type verdict struct {
	waitingFor     string            // the first thing that is still missing; empty when all is well
	lost           []journal.Service // worked before, and does not now
	restartPending bool              // a static pod has not restarted yet
	targetsOpen    bool              // a finding that was to be fixed is still there
}

func (v *verdict) waitFor(what string) {
	if v.waitingFor == "" {
		v.waitingFor = what
	}
}

func (v verification) isTarget(f *fix.Fix) bool {
	return slices.ContainsFunc(v.targets, func(t finding.Finding) bool { return t.ID == f.ID && t.Subject == f.Subject })
}

func (v verification) evaluate(now observation) verdict {
	var result verdict
	up := now.up()
	for _, service := range v.up {
		if !slices.Contains(up, service) {
			result.lost = append(result.lost, service)
			result.waitFor(displayName(service) + " to come back")
		}
	}
	for _, pod := range v.restarted {
		if !v.hasRestarted(now, pod) {
			result.restartPending = true
			result.waitFor(pod + " to restart")
		}
	}
	for _, target := range v.targets {
		if f, open := now.unresolved(target.ID, target.Subject); open {
			result.targetsOpen = true
			result.waitFor("this to clear: " + f.Summary)
		}
	}
	symptoms := finding.Symptoms(v.before, v.targets...)
	for _, f := range now.findings {
		if v.isAftereffect(f, symptoms) && clearsByItself(f) {
			result.waitFor("this to clear: " + f.Summary)
		}
	}
	return result
}

func (v verification) hasRestarted(now observation, pod string) bool {
	container := now.snapshot.Node.Container(pod)
	if container == nil || !container.Running || container.Started.Before(v.applied) {
		return false
	}
	// Only for the control plane is there a check that says whether it works.
	return !facts.IsControlPlane(pod) || slices.Contains(now.up(), journal.Service(pod))
}

// isAftereffect reports whether a finding comes from the fixed problems, or from the fix itself.
func (v verification) isAftereffect(f finding.Finding, symptoms []finding.Finding) bool {
	// A symptom that now has another cause is no longer this fix's business.
	if len(f.CausedBy) > 0 {
		return false
	}
	wasSymptom := slices.ContainsFunc(symptoms, func(s finding.Finding) bool {
		return s.ID == f.ID && s.Status != finding.Warn
	})
	// A restarted component has to win its leader election again.
	leaseOfRestarted := len(v.restarted) > 0 && f.ID == checkid.ControlPlaneLease
	// While the API server was down, symptoms in the cluster could not be seen.
	startingAfterOutage := f.Starting && len(v.targets) > 0 && !slices.Contains(v.up, journal.API)
	return wasSymptom || leaseOfRestarted || startingAfterOutage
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
	return f.Status == finding.Fail && f.Remedy == nil && slices.Contains(stateChecks, f.ID)
}

func nothingMore(observation) bool { return false }

// await polls until all is well, hasMore finds something else to fix, or time is up. It returns an
// error only if the context ends.
func (o Options) await(ctx context.Context, v verification, hasMore func(observation) bool) (observation, verdict, error) {
	started := time.Now()
	pollsWithMore := 0
	for {
		now := o.observe(ctx)
		if err := ctx.Err(); err != nil {
			return now, verdict{}, err
		}
		result := v.evaluate(now)
		if !result.targetsOpen && len(result.lost) == 0 && hasMore(now) {
			pollsWithMore++
		} else {
			pollsWithMore = 0
		}
		timeout := o.VerifyTimeout
		if slices.Contains(result.lost, journal.Runtime) || slices.Contains(result.lost, journal.Kubelet) {
			timeout = min(timeout, daemonTimeout)
		}
		if result.waitingFor == "" || pollsWithMore >= pollsBeforeNextRound || time.Since(started) > timeout {
			return now, result, nil
		}
		o.UI.Waiting(result.waitingFor)
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
	}
}
