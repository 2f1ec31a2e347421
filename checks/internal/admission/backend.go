package admission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/pods/service"
)

// unlisted returns the finding about a list that only an administrator may read, and that is missing.
func unlisted(v *check.View, what string, outcome facts.Outcome) []finding.Finding {
	if outcome.State == facts.NotCollected {
		return check.Single(check.Skip("", "This snapshot was taken before kdoctor read %s", what))
	}
	return v.UnknownResource(what, outcome)
}

// withBackend adds the evidence about a Service, and requires what its pods lack or what leads to them.
func withBackend(v *check.View, f finding.Finding, ref facts.ServiceRef, problem service.Problem) finding.Finding {
	f = f.WithEvidence(problem.Evidence...)
	if stuck := problem.Stuck; stuck != nil {
		f = f.WithEvidence(check.BlockersOf(*stuck)...).WithEvidence(stuck.Evidence...)
		return v.AsStuckPods(f, *stuck)
	}
	if ref.Name != "" && (problem.Reason == service.NoAnswer || problem.Reason == service.Unreachable) {
		f = f.Requires(capability.PodTraffic)
		for _, port := range service.Ports(v.Cluster.Backends[ref.Key()].Value, ref.Port) {
			if port.Node != "" {
				f = f.RequiresOn(port.Node, capability.PodTraffic).Requires(capability.NodeReady.Of(port.Node))
			}
		}
	}
	return f
}

// backendIsStarting reports whether a Service's pods are coming up or being replaced.
func backendIsStarting(v *check.View, ref facts.ServiceRef, problem service.Problem) bool {
	backend := v.Cluster.Backends[ref.Key()].Value
	switch {
	case problem.Stuck != nil:
		return v.InGracePeriod(*problem.Stuck)
	case problem.Reason == service.NoAnswer && ref.Name != "" && v.JustBooted():
		return true
	}
	// A pod without a readiness probe is ready before it listens.
	return v.RecentByServerClock(grace.EndpointUpdate, backend.Changed) ||
		slices.ContainsFunc(backend.Pods.Value, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil &&
				v.RecentByServerClock(grace.PodTermination, pod.DeletionTimestamp.Time)
		})
}

// asSentence closes advice that ends in a command, so that more can follow.
func asSentence(advice string) string {
	text, command, found := strings.Cut(advice, ": ")
	if !found || strings.HasSuffix(advice, ".") {
		return advice
	}
	return text + ": `" + command + "`."
}
