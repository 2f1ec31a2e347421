package remediate

import (
	"context"
	"slices"
	"strings"
	"time"

	"kdoctor/checks"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/plan"
	"kdoctor/remediate/internal/step"
)

// observation is the machine at one moment, and what the checks make of it.
type observation struct {
	snapshot *facts.Snapshot
	findings []finding.Finding
}

func (o Options) observe(ctx context.Context) observation {
	snapshot := o.Collect(ctx)
	return observation{snapshot: snapshot, findings: checks.Run(snapshot, o.Checks)}
}

// observeFully looks a few times if need be, since no change of the node is planned from half a snapshot.
func (o Options) observeFully(ctx context.Context) observation {
	const attempts = 3
	now := o.observe(ctx)
	for range attempts - 1 {
		if plan.CheckRead(now.snapshot) != nil && ctx.Err() == nil {
			now = o.observe(ctx)
		}
	}
	return now
}

// diagnose ignores what the user has accepted: an accepted fault still keeps a daemon from starting.
func diagnose(snapshot *facts.Snapshot) []finding.Finding {
	return checks.Run(snapshot, checks.Options{})
}

// up returns what works, and so must still work after a fix.
func (o observation) up() []journal.Service {
	var services []journal.Service
	node := &o.snapshot.Node
	if node.Runtime.CRI.OK() {
		services = append(services, journal.Runtime)
	}
	if node.Initialized() && node.Kubelet.Health.OK() {
		services = append(services, journal.Kubelet)
	}
	if o.snapshot.Cluster.Access.OK() {
		services = append(services, journal.API)
	}
	for _, f := range o.findings {
		if f.ID == checkid.ComponentRunning && f.Status == finding.Pass && facts.IsControlPlane(f.Subject) {
			services = append(services, journal.Service(f.Subject))
		}
	}
	slices.Sort(services)
	return services
}

// unresolved returns the finding that shows that a check's subject is not fixed yet. An empty
// subject stands for all of the check's.
func (o observation) unresolved(id checkid.ID, subject string) (finding.Finding, bool) {
	for _, f := range o.findings {
		if f.ID != id {
			continue
		}
		if f.IsProblem() && (f.Subject == subject || subject == "") {
			return f, true
		}
		// Without root a check may stay unknown however long kdoctor waits.
		undecided := f.Status == finding.Unknown && o.snapshot.Privileged && (f.Subject == subject || f.Subject == "")
		// What a fix has created starts under a subject of its own.
		if undecided || f.Starting {
			return f, true
		}
	}
	return finding.Finding{}, false
}

// staticPodsIn returns the static pods that the steps restart, each with the time after which it must start.
func (o observation) staticPodsIn(steps []*step.Step, since time.Time) map[string]time.Time {
	pods := map[string]time.Time{}
	for _, s := range steps {
		if name := s.Describe().Restarts; o.snapshot.Node.Component(name) != nil {
			pods[name] = since
		}
	}
	return pods
}

func displayName(service journal.Service) string {
	switch service {
	case journal.Runtime:
		return "the runtime"
	case journal.Kubelet:
		return "the kubelet"
	case journal.API:
		return "the API"
	}
	return string(service)
}

func displayNames(services []journal.Service) string {
	var names []string
	for _, service := range services {
		names = append(names, displayName(service))
	}
	return strings.Join(names, " and ")
}
