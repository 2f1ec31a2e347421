package remediate

import (
	"context"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// sight is the machine at one moment.
type sight struct {
	snapshot *facts.Snapshot
	findings []finding.Finding
}

// up names what works and must go on working.
func (s sight) up() []string {
	var names []string
	node := &s.snapshot.Node
	for name, works := range map[string]bool{
		"the runtime": node.Runtime.CRI.OK(), "the kubelet": node.Initialized() && node.Kubelet.Health.OK(), "the API": s.snapshot.Cluster.Access.OK(),
	} {
		if works {
			names = append(names, name)
		}
	}
	for _, f := range s.findings {
		if f.ID == checkid.ComponentRunning && f.Status == finding.Pass && facts.IsControlPlane(f.Subject) {
			names = append(names, f.Subject)
		}
	}
	slices.Sort(names)
	return names
}

// open returns the finding that shows that something is not mended yet.
func (s sight) open(id checkid.ID, subject string) (finding.Finding, bool) {
	for _, f := range s.findings {
		blind := f.Status == finding.Unknown && s.snapshot.Privileged || f.Starting
		if f.ID == id && (f.IsProblem() && (f.Subject == subject || subject == "") || blind && (f.Subject == subject || f.Subject == "")) {
			return f, true
		}
	}
	return finding.Finding{}, false
}

// watch is one round's wait for its cure.
type watch struct {
	up        []string // what must work afterwards
	before    []finding.Finding
	targets   []finding.Finding
	restarted []string // static pods
	applied   time.Time
}

func restartedPods(plan *Plan, now sight) (names []string) {
	for _, description := range plan.Steps() {
		if now.snapshot.Node.Component(description.Restarts) != nil {
			names = append(names, description.Restarts)
		}
	}
	return names
}

// verdict is where a watch stands.
type verdict struct {
	waiting string   // what for; empty when all is well
	lost    []string // what worked before, and does not now
	cured   bool     // the chosen findings themselves are gone
}

func (w watch) judge(now sight) verdict {
	result := verdict{cured: true}
	wait := func(text string) {
		if result.waiting == "" {
			result.waiting = text
		}
	}
	for _, name := range w.up {
		if !slices.Contains(now.up(), name) {
			result.lost = append(result.lost, name)
			wait(name + " to come back")
		}
	}
	for _, name := range w.restarted {
		if container := now.snapshot.Node.Container(name); container == nil || container.Started.Before(w.applied) || !container.Running || !slices.Contains(now.up(), name) && facts.IsControlPlane(name) {
			wait(name + " to restart")
		}
	}
	for _, target := range w.targets {
		if f, open := now.open(target.ID, target.Subject); open {
			result.cured = false
			wait("this to clear: " + f.Summary)
		}
	}
	// A symptom that has come to rest on another cause is no longer this fix's business.
	for _, f := range now.findings {
		earlier := slices.ContainsFunc(finding.Symptoms(w.before, w.targets...), func(s finding.Finding) bool { return s.ID == f.ID && s.Status != finding.Warn })
		ours := len(w.restarted) > 0 && f.ID == checkid.ControlPlaneLease || len(w.targets) > 0 && !slices.Contains(w.up, "the API") && f.Starting
		if (earlier || ours) && len(f.CausedBy) == 0 && (f.Starting || f.Status == finding.Fail && f.Remedy == nil && slices.Contains(passingStates(), f.ID)) {
			wait("this to clear: " + f.Summary)
		}
	}
	return result
}

// passingStates are the checks that report a state, rather than a fault in a file.
func passingStates() []checkid.ID {
	return []checkid.ID{checkid.ComponentRunning, checkid.KubeletUnit, checkid.APIReachable, checkid.ControlPlaneLease, checkid.NodeReady, checkid.NodeSandbox, checkid.TaintCondition,
		checkid.CoreDNSReady, checkid.KubeProxyReady, checkid.CNIPods, checkid.DNSService, checkid.NetworkServices}
}

// await looks again and again until all is well, something else is worth mending, or time is up.
func (e *Engine) await(ctx context.Context, w watch, more func(sight) bool) (sight, verdict, error) {
	// A daemon that was up is back within seconds, or not at all.
	const daemonPatience = 40 * time.Second
	started, worthMending := time.Now(), 0
	for {
		now := e.look(ctx)
		if err := ctx.Err(); err != nil {
			return now, verdict{}, err
		}
		result := w.judge(now)
		if worthMending++; !more(now) || !result.cured || len(result.lost) > 0 {
			worthMending = 0
		}
		hopeless := time.Since(started) > daemonPatience && (slices.Contains(result.lost, "the runtime") || slices.Contains(result.lost, "the kubelet"))
		if result.waiting == "" || worthMending > 2 || hopeless || time.Since(started) > e.Patience {
			return now, result, nil
		}
		e.UI.Waiting(result.waiting)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
