package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

func gates(pod *corev1.Pod) []Blocker {
	var blockers []Blocker
	for _, gate := range pod.Spec.SchedulingGates {
		blockers = append(blockers, Blocker{Kind: Gate, Key: gate.Name, Detail: "scheduling gate " + gate.Name + " is set; whatever set it must remove it"})
	}
	return blockers
}

// schedulerBlockers takes a pod that no scheduler has commented on as the sign that none serves it.
func (m *Model) schedulerBlockers(pod *corev1.Pod) []Blocker {
	name, said := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName), facts.PodCondition(pod, corev1.PodScheduled)
	fromGate := said.Reason == corev1.PodReasonSchedulingGated // the API server wrote that, and it outlasts the gate
	var alive []string
	for _, lease := range m.cluster.Leases.Value {
		holder := lease.Name
		if holder == facts.Scheduler {
			holder = corev1.DefaultSchedulerName
		}
		// A scheduler that has spoken since its lease ran out works without leader election.
		spokeSince := !fromGate && !lease.Renewed.IsZero() && said.LastTransitionTime.Sub(lease.Renewed).Seconds() > float64(lease.Seconds+1)
		switch held := lease.HeldAt(m.cluster.ServerTime); {
		case held && (holder == name || strings.Contains(holder, "schedul") && !strings.Contains(holder, "deschedul")):
			alive = append(alive, holder)
		case holder == name && !spokeSince:
			return []Blocker{{Kind: NoScheduler, Key: name, Detail: "no scheduler is alive: the " + lease.Name + " lease has expired"}}
		}
	}
	const patience = 10 // seconds
	ignored := said.Status == "" && m.cluster.ServerTime.Sub(pod.CreationTimestamp.Time).Seconds() > patience
	untouched := said.Status == "" || fromGate && len(pod.Spec.SchedulingGates) == 0
	switch {
	case name == corev1.DefaultSchedulerName && ignored:
		return []Blocker{{Kind: NoScheduler, Key: name, Detail: "no scheduler has looked at the pod"}}
	case name != corev1.DefaultSchedulerName && untouched && (ignored || !slices.Contains(alive, name)):
		running := cmp.Or(strings.Join(alive, ", "), "none that could be seen")
		return []Blocker{{Kind: NoScheduler, Key: name, Detail: fmt.Sprintf("no scheduler has taken up schedulerName %q; schedulers that hold a lease: %s", name, running)}}
	}
	return nil
}
