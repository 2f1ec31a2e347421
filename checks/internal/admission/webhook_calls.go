package admission

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

const (
	// currentLog is how far back an error in a log still counts. A kubelet retries its lease sooner.
	currentLog = 20 * time.Second
	// confirmedLog is the same while a dry run hangs, which shows that the error has not passed.
	confirmedLog = time.Hour
)

// failedCall is an error of the API server about a webhook, and where it was seen.
type failedCall struct {
	facts.WebhookFailure
	source string
}

func (s server) failureIn(source, message string) (failedCall, bool) {
	failure, found := facts.WebhookFailureIn(message)
	// A call is canceled when its client gives up, as kdoctor's own dry run does early.
	if !found || !slices.ContainsFunc(s, failure.Concerns) || strings.Contains(message, "context canceled") {
		return failedCall{}, false
	}
	return failedCall{WebhookFailure: failure, source: source}, true
}

func dryRunOf(v *check.View, write facts.Write) facts.DryRun {
	for _, run := range v.Cluster.DryRuns {
		if run.Write == write {
			return run
		}
	}
	return facts.DryRun{}
}

// failedDryRun returns the error that a request got just now.
func (s server) failedDryRun(v *check.View) (failedCall, bool) {
	for _, run := range v.Cluster.DryRuns {
		if call, found := s.failureIn("a dry run", run.Error); found {
			return call, true
		}
	}
	for _, shortage := range v.Cluster.Shortages.Value {
		if call, found := s.failureIn("a dry run", shortage.Error); found && shortage.DryRun == facts.Failed {
			return call, true
		}
	}
	return failedCall{}, false
}

// failedEarlier returns an error from the API server's log or else from an event, which may be older.
// Without either it returns the zero value.
func (s server) failedEarlier(v *check.View) failedCall {
	window := currentLog
	if s.dryRunTimedOut(v) {
		window = confirmedLog
	}
	var lines []facts.LogLine
	if container := v.Node.Container(facts.APIServer); container != nil {
		lines = container.Log.Lines
	}
	for _, line := range slices.Backward(lines) {
		call, found := s.failureIn("the API server's log", line.Message())
		// A backend that is only slow has logged errors too, while its pods were last replaced.
		sinceRollout := line.Time.After(v.Cluster.Backends[s[0].Service.Key()].Value.Changed)
		if found && (v.RecentByNodeClock(currentLog, line.Time) || sinceRollout && v.RecentByNodeClock(window, line.Time)) {
			return call
		}
	}
	for _, shortage := range v.Cluster.Shortages.Value {
		if call, found := s.failureIn(shortage.Owner.String(), shortage.Error); found && shortage.DryRun != facts.OK {
			return call
		}
	}
	return failedCall{}
}

// anyDryRun reports whether wanted is true of a dry run that one of the fail-closed webhooks intercepts.
func (s server) anyDryRun(v *check.View, wanted func(facts.Webhook, facts.DryRun) bool) bool {
	return slices.ContainsFunc(s, func(webhook facts.Webhook) bool {
		return !webhook.FailsOpen && slices.ContainsFunc(webhook.Intercepts, func(write facts.Write) bool {
			return wanted(webhook, dryRunOf(v, write))
		})
	})
}

// answered reports whether the backend has admitted a dry run, or denied one, which is an answer too.
func (s server) answered(v *check.View) bool {
	return s.anyDryRun(v, func(webhook facts.Webhook, run facts.DryRun) bool {
		denied := strings.Contains(run.Error, `admission webhook "`+webhook.Name+`" denied`)
		return denied || run.OK() && !webhook.Conditional
	})
}

func (s server) dryRunTimedOut(v *check.View) bool {
	return s.anyDryRun(v, func(_ facts.Webhook, run facts.DryRun) bool { return run.State == facts.TimedOut })
}

// blockedWrites returns what the system cannot do while the backend is down.
func (s server) blockedWrites(v *check.View) []facts.Write {
	var blocked []facts.Write
	for _, webhook := range s {
		for _, write := range webhook.Intercepts {
			stops := !webhook.FailsOpen && write != facts.UserPodWrite && !dryRunOf(v, write).OK()
			if stops && (!webhook.Conditional || s.isSeenToFail(v, write)) {
				blocked = append(blocked, write)
			}
		}
	}
	// A CNI plugin may have a namespace of its own, and a pod may be selected by its labels.
	for _, shortage := range v.Cluster.Shortages.Value {
		_, refused := s.failureIn("", shortage.Error)
		if refused && isSystemShortage(shortage) && shortage.DryRun != facts.OK {
			blocked = append(blocked, facts.SystemPodWrite)
		}
	}
	return blocked
}

// isSeenToFail is for a webhook with matchConditions. Those often exempt the system's users, which a dry run
// under kdoctor's own user does not show.
func (s server) isSeenToFail(v *check.View, write facts.Write) bool {
	_, dryRunFailed := s.failureIn("", dryRunOf(v, write).Error)
	switch write {
	case facts.SystemPodWrite:
		return dryRunFailed
	case facts.LeaderLeaseWrite:
		return dryRunFailed && slices.ContainsFunc(v.Cluster.Leases.Value, func(lease facts.Lease) bool {
			return lease.Name == facts.ControllerManager && !lease.HeldAt(v.Cluster.ServerTime)
		})
	case facts.NodeLeaseWrite:
		return dryRunFailed && slices.ContainsFunc(v.Cluster.Nodes.Value, func(node corev1.Node) bool {
			return facts.NodeCondition(&node, corev1.NodeReady).Status == corev1.ConditionUnknown
		})
	default:
		return false
	}
}

func resourcesOf(writes []facts.Write) []string {
	var resources []string
	for _, write := range writes {
		switch write {
		case facts.SystemPodWrite, facts.UserPodWrite:
			resources = append(resources, "pods")
		case facts.LeaderLeaseWrite, facts.NodeLeaseWrite:
			resources = append(resources, "leases")
		default:
			resources = append(resources, "nodes")
		}
	}
	return check.Distinct(resources)
}

// refusedKubelet is what a worker can tell without the configurations: its kubelet logs that a webhook
// refuses its lease or its Node.
func refusedKubelet(v *check.View) (finding.Finding, bool) {
	if v.Cluster.Webhooks.State != facts.Denied {
		return finding.Finding{}, false
	}
	log := v.Node.Kubelet.Log
	for _, line := range slices.Backward(log.Lines) {
		failure, found := facts.WebhookFailureIn(line.Message())
		before, _, _ := strings.Cut(line.Text, "failed calling webhook")
		resource := "nodes"
		if check.MentionsAny(before, "lease") {
			resource = "leases"
		}
		isVital := check.MentionsAny(before, "lease", "node status", "register node")
		if !found || !isVital || !v.RecentByNodeClock(currentLog, line.Time) {
			continue
		}
		return check.Fail(failure.Host, "The webhook %s cannot be called, and blocks the kubelet's %s",
			failure.Webhook, resource).
			Evidencef(log.Source, "%s", failure.Error).
			Affects(resource).
			Advise("For its configuration and its backend, run `kdoctor check` on a control plane node."), true
	}
	return finding.Finding{}, false
}
