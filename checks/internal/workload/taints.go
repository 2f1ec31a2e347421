package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods/scheduler"
)

// maxBlockedWorkloads is how many of the workloads that a taint blocks are shown as evidence.
const maxBlockedWorkloads = 5

// nodeTaint is a taint's key, and the nodes that have it.
type nodeTaint struct {
	key   string
	text  string // key=value:effect, as on the first of the nodes
	nodes []string
}

// nodesHave starts a sentence about the nodes: "a has", or "a and b have".
func (t nodeTaint) nodesHave() string {
	return check.JoinNames(t.nodes) + " " + t.hasOrHave()
}

func (t nodeTaint) hasOrHave() string {
	if len(t.nodes) == 1 {
		return "has"
	}
	return "have"
}

// checkTaints gives one finding for each wanted key, whose first evidence says who sets and removes that taint.
// If no node has one, the pass says that there is none of the kind.
func checkTaints(
	v *check.View, kind string, wanted func(key string) bool, checkOne func(*check.View, nodeTaint) finding.Finding,
) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return unknownNodes(v)
	}
	var findings []finding.Finding
	for _, taint := range groupTaints(v.Cluster.Nodes.Value) {
		if !wanted(taint.key) {
			continue
		}
		owner := finding.Evidence{
			Source: check.JoinNames(taint.nodes),
			Detail: taint.text + ": " + facts.OwnerOfTaint(taint.key).Description,
		}
		f := check.WithNodes(taint.nodes, checkOne(v, taint))
		f.Evidence = slices.Insert(f.Evidence, 0, owner)
		findings = append(findings, f)
	}
	return check.OrDefault(findings, v.PassOnNodes("No "+kind))
}

// groupTaints groups the taints that keep pods away by their key, in the order in which they first appear.
func groupTaints(nodes []corev1.Node) []nodeTaint {
	var groups []nodeTaint
	for _, node := range nodes {
		for _, taint := range node.Spec.Taints {
			if taint.Effect == corev1.TaintEffectPreferNoSchedule {
				continue
			}
			i := slices.IndexFunc(groups, func(group nodeTaint) bool { return group.key == taint.Key })
			if i < 0 {
				groups = append(groups, nodeTaint{key: taint.Key, text: taint.ToString(), nodes: []string{node.Name}})
				continue
			}
			groups[i].nodes = append(groups[i].nodes, node.Name)
		}
	}
	// A node can have one key twice, with NoSchedule and with NoExecute.
	for i := range groups {
		groups[i].nodes = slices.Compact(groups[i].nodes)
	}
	return groups
}

// podsBlockedBy returns the evidence of the Pending pods that a taint keeps from running.
// The taint is critical if the cluster itself needs one of them.
func podsBlockedBy(v *check.View, key string) (critical bool, evidence []finding.Evidence) {
	for _, diagnosis := range v.Diagnoses {
		if diagnosis.Scheduling == nil || !taintBlocks(v, key, diagnosis.Scheduling) {
			continue
		}
		if facts.Essential(diagnosis.Pod) || facts.IsCloudController(diagnosis.Owner.Name) {
			critical = true
		}
		if len(evidence) < maxBlockedWorkloads {
			evidence = append(evidence, finding.Evidence{
				Source: diagnosis.Owner.String(),
				Detail: check.CountOf(len(diagnosis.Pods), "Pending pod") + " blocked by it",
			})
		}
	}
	return critical, evidence
}

// taintBlocks reports whether a taint keeps a pod off nodes that it could otherwise be expected on.
func taintBlocks(v *check.View, key string, verdict *scheduler.Verdict) bool {
	for _, group := range verdict.Decisive() {
		// Where there are workers, a control plane is not the place for a pod that does not tolerate its taint.
		alsoControlPlane := key != facts.ControlPlaneTaint && blockedByTaint(group, facts.ControlPlaneTaint)
		if alsoControlPlane && len(facts.Workers(v.Cluster.Nodes.Value)) > 0 {
			continue
		}
		if blockedByTaint(group, key) {
			return true
		}
	}
	return false
}

// blockedByTaint reports whether a taint is among a group's blockers. A cordon counts as the taint that it causes.
func blockedByTaint(group scheduler.Group, key string) bool {
	return slices.ContainsFunc(group.Blockers, func(blocker scheduler.Blocker) bool {
		isCordon := blocker.Kind == scheduler.Cordon && key == corev1.TaintNodeUnschedulable
		return isCordon || blocker.Taint.Key == key
	})
}
