package admission

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/pods/service"
)

// leaseRequestSeconds is how long a leader waits for the update of its lease.
const leaseRequestSeconds = 5

// stallsLeases finds a backend that hangs. Ignore helps only after timeoutSeconds, and by then the client has given up.
func (s server) stallsLeases(v *check.View) (finding.Finding, bool) {
	lacksLeader := slices.ContainsFunc(v.Cluster.Leases.Value, func(lease facts.Lease) bool {
		return facts.IsControlPlane(lease.Name) && !lease.HeldAt(v.Cluster.ServerTime)
	})
	for _, webhook := range s {
		outwaitsLeader := webhook.FailsOpen && webhook.TimeoutSeconds >= leaseRequestSeconds
		// matchConditions are often there to exempt leases.
		interceptsLeases := slices.Contains(webhook.Intercepts, facts.LeaderLeaseWrite) && !webhook.Conditional
		if !lacksLeader || !outwaitsLeader || !interceptsLeases || dryRunOf(v, facts.LeaderLeaseWrite).OK() {
			continue
		}
		hung, found := hungCall(v, webhook)
		if !found {
			continue
		}
		problem := service.ExplainWebhook(&v.Cluster, webhook, "context deadline exceeded")
		f := check.Fail(webhook.Host, "%s stalls every update of a lease: %s", configurationOf(webhook), problem.Summary).
			WithEvidence(s.evidence()...).
			Evidencef(webhook.Name, "has timeoutSeconds: %d, and a leader waits only %d", webhook.TimeoutSeconds, leaseRequestSeconds).
			Evidencef("the API server's log", "%s", hung.Error).
			Advise("%s", adviceOn(webhook, problem))
		if webhook.InterceptsReviews {
			f = f.Affects(capability.Reviews)
		}
		f = withBackend(v, asBlocking(f, []facts.Write{facts.LeaderLeaseWrite}), webhook.Service, problem)
		// A new API server calls its webhooks before the pod network is back, and before anybody has won a lease.
		f.Starting = v.JustBooted() || v.RecentByNodeClock(grace.APIServerListen, v.StartedAt(facts.APIServer)) ||
			backendIsStarting(v, webhook.Service, problem)
		return f, true
	}
	return finding.Finding{}, false
}

// hungCall returns a recent call that ended because the API server or its client would wait no longer.
func hungCall(v *check.View, webhook facts.Webhook) (facts.WebhookFailure, bool) {
	container := v.Node.Container(facts.APIServer)
	if container == nil {
		return facts.WebhookFailure{}, false
	}
	for _, line := range slices.Backward(container.Log.Lines) {
		failure, found := facts.WebhookFailureIn(line.Message())
		gaveUp := strings.Contains(line.Text, "context deadline exceeded") || strings.Contains(line.Text, "context canceled")
		if found && gaveUp && failure.Concerns(webhook) && v.RecentByNodeClock(currentLog, line.Time) {
			return failure, true
		}
	}
	return facts.WebhookFailure{}, false
}
