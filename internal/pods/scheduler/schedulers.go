package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// firstAttemptTimeout is how long a running scheduler may take to report on a new pod.
const firstAttemptTimeout = 10 * time.Second

func gates(pod *corev1.Pod) []Blocker {
	var blockers []Blocker
	for _, gate := range pod.Spec.SchedulingGates {
		blockers = append(blockers, Blocker{
			Kind:   Gate,
			Key:    gate.Name,
			Detail: "scheduling gate " + gate.Name + " is set; whatever set it must remove it",
		})
	}
	return blockers
}

// schedulerBlockers reports a pod whose scheduler is not running. The signs are an expired lease,
// or that no scheduler has set the pod's PodScheduled condition.
func (m *Model) schedulerBlockers(pod *corev1.Pod) []Blocker {
	name := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
	blocked := func(detail string) []Blocker { return []Blocker{{Kind: NoScheduler, Key: name, Detail: detail}} }

	var running []string
	for _, lease := range m.cluster.Leases.Value {
		holder := lease.Name
		if holder == facts.Scheduler {
			holder = corev1.DefaultSchedulerName
		}
		held := lease.HeldAt(m.cluster.ServerTime)
		switch {
		case held && (holder == name || looksLikeScheduler(holder)):
			running = append(running, holder)
		case holder == name && !attemptedAfterExpiry(pod, lease):
			return blocked("no scheduler is running: the " + lease.Name + " lease has expired")
		}
	}

	hasCondition := facts.PodCondition(pod, corev1.PodScheduled).Status != ""
	overdue := !hasCondition && m.cluster.ServerTime.Sub(pod.CreationTimestamp.Time) > firstAttemptTimeout
	// A scheduler reports nothing on a pod that it holds back before its queue, or while it binds it.
	waits := slices.Concat(m.resourceClaimWaits(pod), m.provisioningWaits(pod))
	switch {
	case overdue && len(waits) > 0:
		return waits
	case overdue && name == corev1.DefaultSchedulerName && slices.Contains(running, name):
		detail := "the scheduler runs, but has not taken up the pod, as happens while a " +
			"ResourceClaim or a plugin holds it back"
		return []Blocker{{Kind: NoScheduler, Key: name, Detail: detail, heldBack: true}}
	case overdue && name == corev1.DefaultSchedulerName:
		return blocked("no scheduler has tried to schedule the pod")
	case name == corev1.DefaultSchedulerName:
		return nil
	}
	// A profile of another scheduler has no lease of its own, so a missing lease alone proves nothing.
	neverAttempted := !hasCondition || (hasGatedCondition(pod) && len(pod.Spec.SchedulingGates) == 0)
	if overdue || (neverAttempted && !slices.Contains(running, name)) {
		holders := cmp.Or(strings.Join(running, ", "), "none found")
		return blocked(fmt.Sprintf("no scheduler handles schedulerName %q; schedulers that hold a lease: %s", name, holders))
	}
	return nil
}

func looksLikeScheduler(lease string) bool {
	return strings.Contains(lease, "schedul") && !strings.Contains(lease, "deschedul")
}

// hasGatedCondition reports whether PodScheduled is the API server's note about scheduling gates.
// No scheduler wrote that, and it outlasts the gates.
func hasGatedCondition(pod *corev1.Pod) bool {
	return facts.PodCondition(pod, corev1.PodScheduled).Reason == corev1.PodReasonSchedulingGated
}

// attemptedAfterExpiry reports whether a scheduler has tried the pod since its lease ran out. Such
// a scheduler works without leader election.
func attemptedAfterExpiry(pod *corev1.Pod, lease facts.Lease) bool {
	if hasGatedCondition(pod) || lease.Renewed.IsZero() {
		return false
	}
	attempted := facts.PodCondition(pod, corev1.PodScheduled).LastTransitionTime
	return attempted.Sub(lease.Renewed).Seconds() > float64(lease.Seconds+1)
}
