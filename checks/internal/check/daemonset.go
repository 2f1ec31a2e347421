package check

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// ShortageOf returns what the second look at a workload that lacks pods has found. There is none if
// it had them by then.
func (v *View) ShortageOf(workload facts.Workload) (facts.Shortage, bool) {
	for _, shortage := range v.Cluster.Shortages.Value {
		if shortage.Owner == workload.Owner() {
			return shortage, true
		}
	}
	return facts.Shortage{}, false
}

// MissingPods is the finding about a DaemonSet that has no pod on some of its nodes.
func (v *View) MissingPods(broken bool, name string, set facts.Workload) finding.Finding {
	f := FailIf(broken, set.Owner().String(), "%s has no pod on %d of %s",
		name, set.Missing, CountOf(set.Desired, "node")).
		Evidencef("DaemonSet/"+set.Name, "%d desired, %d current, %d ready",
			set.Desired, set.Desired-set.Missing, set.Ready).
		Advise("For the reason: kdoctor why -n %s %s/%s", set.Namespace, strings.ToLower(set.Kind), set.Name).
		Requires(capability.PodCreation.Of(set.Owner().String()))
	shortage, confirmed := v.ShortageOf(set)
	if shortage.Error != "" { // its controller has already tried, so waiting will not help
		return f
	}
	// In a large rollout, or while nodes join, some pod is always about to be created.
	f.Starting = !confirmed || set.Updating || v.anyNodeIsNew() ||
		v.RecentByServerClock(grace.NewWorkload, set.Created) ||
		v.RecentByNodeClock(grace.ControllerStart, v.StartedAt(facts.ControllerManager))
	return f
}

func (v *View) anyNodeIsNew() bool {
	for i := range v.Cluster.Nodes.Value {
		if v.isNew(&v.Cluster.Nodes.Value[i]) {
			return true
		}
	}
	return false
}

func (v *View) isNew(node *corev1.Node) bool {
	return v.RecentByServerClock(grace.NodeRegistration, node.CreationTimestamp.Time)
}

// SettledLinuxNodes counts the nodes on which a DaemonSet for every node should have a pod by now.
func (v *View) SettledLinuxNodes() int {
	count := 0
	for i := range v.Cluster.Nodes.Value {
		node := &v.Cluster.Nodes.Value[i]
		if node.Labels[corev1.LabelOSStable] == "linux" && facts.NodeIsReady(node) && !v.isNew(node) {
			count++
		}
	}
	return count
}
