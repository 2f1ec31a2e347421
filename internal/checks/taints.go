package checks

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
	"kdoctor/internal/schedule"
	"kdoctor/internal/stuck"
)

// tainted is a taint, and the nodes that have it.
type tainted struct {
	key, text string
	nodes     []string
}

// overTaints judges each taint that keeps pods away and whose key is wanted.
func (v *view) overTaints(wanted func(key string) bool, judge func(tainted) finding.Finding) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.unlisted("the nodes", v.Cluster.Nodes.Outcome)
	}
	var all []tainted
	for _, node := range v.Cluster.Nodes.Value {
		for _, taint := range only(node.Spec.Taints, func(t corev1.Taint) bool { return wanted(t.Key) && t.Effect != corev1.TaintEffectPreferNoSchedule }) {
			i := slices.IndexFunc(all, func(t tainted) bool { return t.key == taint.Key })
			if i < 0 {
				i, all = len(all), append(all, tainted{key: taint.Key, text: taint.ToString()})
			}
			if nodes := all[i].nodes; len(nodes) == 0 || nodes[len(nodes)-1] != node.Name {
				all[i].nodes = append(nodes, node.Name)
			}
		}
	}
	var findings []finding.Finding
	for _, t := range all {
		f := on(t.nodes, judge(t))
		f.Evidence = slices.Insert(f.Evidence, 0, finding.Evidence{Source: list(t.nodes), Detail: t.text + ": " + schedule.OwnerOf(t.key).Story})
		findings = append(findings, f)
	}
	return findings
}

// blockedBy finds the pods that a taint really keeps from running, and whether the cluster needs one.
func (v *view) blockedBy(key string) (vital bool, evidence []finding.Evidence) {
	const shown = 5
	for _, c := range v.casesOf(func(c stuck.Case) bool { return c.Scheduling != nil }) {
		blocks := slices.ContainsFunc(c.Scheduling.Decisive(), func(group schedule.Group) bool {
			// Where there are workers, a control plane is not the place for a pod that does not tolerate it.
			reserved := key != schedule.ControlPlaneTaint && slices.ContainsFunc(group.Blockers, func(b schedule.Blocker) bool { return b.Taint.Key == schedule.ControlPlaneTaint }) &&
				len(schedule.Workers(v.Cluster.Nodes.Value)) > 0
			return !reserved && slices.ContainsFunc(group.Blockers, func(b schedule.Blocker) bool {
				return b.Taint.Key == key || b.Kind == schedule.Cordon && key == corev1.TaintNodeUnschedulable
			})
		})
		if blocks && len(evidence) < shown {
			evidence = append(evidence, finding.Evidence{Source: c.Owner.String(), Detail: count(len(c.Pods), "Pending pod") + " cannot get past it"})
		}
		vital = vital || blocks && (facts.Essential(c.Pod) || facts.IsCloudController(c.Owner.Name))
	}
	return vital, evidence
}

func followsCondition(key string) bool {
	return strings.HasPrefix(key, "node.kubernetes.io/") && schedule.OwnerOf(key).Controller && key != corev1.TaintNodeUnschedulable
}

func taintCondition() Check {
	return Check{
		ID: checkid.TaintCondition, Title: "No node is tainted for its condition", needs: clusterWide, run: judgeConditionTaints,
		Means: `The controller-manager turns NotReady, silence and pressure into taints, and puts them back if they are removed. They
			are symptoms. One that stays on a healthy node means that the controller-manager is not at work.`,
		Proof:  `The node.kubernetes.io taints of each Node, against its conditions.`,
		ByHand: `Mend the node, or the controller-manager. Do not remove the taint.`,
	}
}

func judgeConditionTaints(v *view) []finding.Finding {
	return v.overTaints(followsCondition, func(t tainted) finding.Finding {
		_, blocked := v.blockedBy(t.key)
		f := fail(t.key, "%s %s the taint %s", list(t.nodes), pick(len(t.nodes) == 1, "has", "have"), strings.TrimPrefix(t.key, "node.kubernetes.io/")).With(blocked...).
			Advise("It goes by itself once its cause is mended.")
		overdue := false
		for _, name := range t.nodes {
			node := v.Cluster.Node(name)
			if f = f.Because(finding.About(name, pick(t.key == corev1.TaintNodeNotReady || t.key == corev1.TaintNodeUnreachable, checkid.NodeReady, checkid.NodePressure))); isReady(node) && len(node.Status.Conditions) == 1 {
				f = f.Because(outOfAction(facts.ControllerManager))
				overdue = overdue || !v.lately(grace.TaintRemoval, facts.NodeCondition(node, corev1.NodeReady).LastTransitionTime.Time)
			}
		}
		if overdue {
			f = f.Advise("The node is healthy, so the controller-manager should have removed it. Read its log.")
		}
		return f.StartingIf(!overdue || v.within(grace.DependencyRestart, v.startedAt(facts.ControllerManager)))
	})
}

func taintControlPlane() Check {
	return Check{
		ID: checkid.TaintControlPlane, Title: "kubeadm's taints leave room for pods", needs: clusterWide, run: judgeRoleTaints,
		Means: `kubeadm keeps workloads off control planes, which on a single node leaves them nowhere to go. The old key master was
			dropped in 1.25, and CoreDNS has not tolerated it since 1.26.`,
		Proof:  `Whether any worker exists, and which Pending pods the taint blocks, worked out from their tolerations.`,
		ByHand: `kubectl taint nodes --all node-role.kubernetes.io/control-plane- (or master-), or join a worker.`,
	}
}

func judgeRoleTaints(v *view) []finding.Finding {
	const masterDropped = 25
	fix := remedy.Choice("Clear kubeadm's taints", remedy.ClearRoleTaints{})
	fix.Flag = "--taints"
	nodes := v.Cluster.Nodes.Value
	alone := len(schedule.Workers(nodes)) == 0 && !v.Cluster.Access.Value.NodeOnly
	return v.overTaints(schedule.IsRoleTaint, func(t tainted) finding.Finding {
		vital, blocked := v.blockedBy(t.key)
		switch obsolete := t.key == schedule.MasterTaint && release.Minor(v.Cluster.Version) >= masterDropped; {
		case vital && (alone || t.key == schedule.MasterTaint):
			return fail(t.key, "The %s taint keeps the cluster's own pods from running", pick(obsolete, "leftover master", strings.TrimPrefix(t.key, "node-role.kubernetes.io/"))).
				With(blocked...).Advise("Remove it.").Mend(fix)
		case obsolete:
			return warn(t.key, "%s still %s the obsolete master taint", list(t.nodes), pick(len(t.nodes) == 1, "has", "have")).With(blocked...).
				Advise("A new CoreDNS pod will not tolerate it. Remove it.").Mend(fix)
		case !alone:
			return pass(t.key, "The control plane is tainted, and workloads go to the workers")
		case t.key == schedule.MasterTaint && slices.ContainsFunc(nodes, hasControlPlaneTaint), !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return isReady(&n) }):
			return pass(t.key, "The control plane is tainted; that is not what holds the cluster up")
		}
		return warn(t.key, "Ordinary pods have nowhere to run: the control plane is tainted, and there is no worker").With(blocked...).
			Advise("Join a worker, or let pods run on the control plane.").Mend(fix)
	})
}

func hasControlPlaneTaint(node corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == schedule.ControlPlaneTaint })
}

func taintCloud() Check {
	return Check{
		ID: checkid.TaintCloud, Title: "No node waits for a cloud controller", needs: clusterWide, run: judgeCloudTaint,
		Means:  `A kubelet with --cloud-provider=external registers with a taint that the cloud controller removes once it has given the node its addresses and ID.`,
		Proof:  `The taint, the pods that it blocks, and whether a cloud controller is installed and ready.`,
		ByHand: `Install or mend the cloud controller. Only if there will be none, drop the kubelet's flag and remove the taint.`,
	}
}

func judgeCloudTaint(v *view) []finding.Finding {
	return v.overTaints(func(key string) bool { return key == schedule.CloudTaint }, func(t tainted) finding.Finding {
		vital, blocked := v.blockedBy(t.key)
		f := failIf(vital, t.key, "%s %s not been initialised by a cloud controller", list(t.nodes), pick(len(t.nodes) == 1, "has", "have")).With(blocked...)
		installed := false
		for _, workload := range only(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return facts.IsCloudController(w.Name) }) {
			f, installed = f.See(workload.Kind+"/"+workload.Name, "the cloud controller: %d of %d ready", workload.Ready, workload.Desired), true
		}
		for _, c := range v.casesOf(func(c stuck.Case) bool { return facts.IsCloudController(c.Owner.Name) }) {
			f, installed = f.See(c.Owner.String(), "%s", c.Summary).With(blockersOf(c)...).With(c.Evidence...).Because(v.behind(c)), true
		}
		installed = installed || slices.ContainsFunc(v.Cluster.Leases.Value, func(l facts.Lease) bool { return facts.IsCloudController(l.Name) && l.HeldAt(v.Cluster.ServerTime) }) ||
			slices.ContainsFunc(v.Cluster.Pods.Value, func(pod corev1.Pod) bool { return facts.IsCloudController(pod.Name) })
		if installed || !v.Cluster.Workloads.OK() {
			return f.Advise("Removing it is the cloud controller's job. Read its log: it may lack credentials, or not find these machines.")
		}
		return f.See("the cluster", "has no cloud controller").Advise("Install your cloud's controller. If there will be none, drop --cloud-provider=external from the kubelets and remove the taint.").
			Mend(remedy.Choice("Remove the cloud taint", remedy.RemoveTaint{Key: t.key, Nodes: t.nodes}).
				Noting("Do this only if there will be no cloud controller. Also drop --cloud-provider=external from each kubelet."))
	})
}

func taintOther() Check {
	return Check{
		ID: checkid.TaintOther, Title: "No other taint blocks the cluster's own pods", needs: clusterWide, run: judgeOtherTaints,
		Means:  `An administrator's or an add-on's taint is policy. It is a fault only if it leaves CoreDNS or the pod network no node at all.`,
		Proof:  `The Pending pods that it blocks, worked out from their tolerations.`,
		ByHand: `kdoctor why prints the toleration to add, or the command that removes the taint.`,
	}
}

func judgeOtherTaints(v *view) []finding.Finding {
	other := func(key string) bool {
		return !followsCondition(key) && !schedule.IsRoleTaint(key) && key != schedule.CloudTaint && key != corev1.TaintNodeUnschedulable
	}
	return v.overTaints(other, func(t tainted) finding.Finding {
		vital, blocked := v.blockedBy(t.key)
		f := fail(t.key, "The taint %s keeps the cluster's own pods from running", t.key).With(blocked...)
		switch {
		case !vital:
			return pass(t.key, "The taint %s blocks none of the cluster's own pods", t.key).With(blocked...)
		case schedule.OwnerOf(t.key).Controller:
			return f.Advise("Mend the controller that owns it; removing it by hand skips that controller's work.").Because(finding.Any(checkid.CNIPods), finding.About(noAddon, checkid.CNIConfig))
		}
		return f.Advise("Tolerate it (kdoctor why -n kube-system shows how), or remove it: kubectl taint node %s %s-", t.nodes[0], redact.Quote(t.key))
	})
}
