package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/scheduler"
	"kdoctor/internal/redact"
	"kdoctor/internal/release"
)

// tainted is a taint, and the nodes that have it.
type tainted struct {
	key, text string
	nodes     []string
}

// overTaints judges each taint that keeps pods away and whose key is wanted.
func overTaints(v *check.View, wanted func(key string) bool, judge func(tainted) finding.Finding) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.UnknownResource("the nodes", v.Cluster.Nodes.Outcome)
	}
	var all []tainted
	for _, node := range v.Cluster.Nodes.Value {
		for _, taint := range check.Filter(node.Spec.Taints, func(t corev1.Taint) bool { return wanted(t.Key) && t.Effect != corev1.TaintEffectPreferNoSchedule }) {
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
		f := check.WithNodes(t.nodes, judge(t))
		f.Evidence = slices.Insert(f.Evidence, 0, finding.Evidence{Source: check.JoinNames(t.nodes), Detail: t.text + ": " + facts.OwnerOfTaint(t.key).Description})
		findings = append(findings, f)
	}
	return findings
}

// blockedBy finds the pods that a taint really keeps from running, and whether the cluster needs one.
func blockedBy(v *check.View, key string) (vital bool, evidence []finding.Evidence) {
	const shown = 5
	for _, c := range v.DiagnosesWhere(func(c pods.Diagnosis) bool { return c.Scheduling != nil }) {
		blocks := slices.ContainsFunc(c.Scheduling.Decisive(), func(group scheduler.Group) bool {
			// Where there are workers, a control plane is not the place for a pod that does not tolerate it.
			reserved := key != facts.ControlPlaneTaint && slices.ContainsFunc(group.Blockers, func(b scheduler.Blocker) bool { return b.Taint.Key == facts.ControlPlaneTaint }) &&
				len(facts.Workers(v.Cluster.Nodes.Value)) > 0
			return !reserved && slices.ContainsFunc(group.Blockers, func(b scheduler.Blocker) bool {
				return b.Taint.Key == key || b.Kind == scheduler.Cordon && key == corev1.TaintNodeUnschedulable
			})
		})
		if blocks && len(evidence) < shown {
			evidence = append(evidence, finding.Evidence{Source: c.Owner.String(), Detail: check.CountOf(len(c.Pods), "Pending pod") + " cannot get past it"})
		}
		vital = vital || blocks && (facts.Essential(c.Pod) || facts.IsCloudController(c.Owner.Name))
	}
	return vital, evidence
}

func followsCondition(key string) bool {
	return strings.HasPrefix(key, "node.kubernetes.io/") && facts.OwnerOfTaint(key).Controller && key != corev1.TaintNodeUnschedulable
}

func TaintCondition() check.Check {
	return check.Check{
		ID: checkid.TaintCondition, Title: "No node is tainted for its condition", Needs: check.ClusterWide, Run: judgeConditionTaints,
		Description: `The controller-manager turns NotReady, silence and pressure into taints, and puts them back if they are removed. They
			are symptoms. One that stays on a healthy node means that the controller-manager is not at work.`,
		Method:    `The node.kubernetes.io taints of each Node, against its conditions.`,
		ManualFix: `Mend the node, or the controller-manager. Do not remove the taint.`,
	}
}

func judgeConditionTaints(v *check.View) []finding.Finding {
	return overTaints(v, followsCondition, func(t tainted) finding.Finding {
		_, blocked := blockedBy(v, t.key)
		f := check.Fail(t.key, "%s %s the taint %s", check.JoinNames(t.nodes), check.Pick(len(t.nodes) == 1, "has", "have"), strings.TrimPrefix(t.key, "node.kubernetes.io/")).WithEvidence(blocked...).
			Advise("It goes by itself once its cause is mended.")
		overdue := false
		for _, name := range t.nodes {
			node := v.Cluster.Node(name)
			if f = f.Because(finding.About(name, check.Pick(t.key == corev1.TaintNodeNotReady || t.key == corev1.TaintNodeUnreachable, checkid.NodeReady, checkid.NodePressure))); check.IsReady(node) && len(node.Status.Conditions) == 1 {
				f = f.Because(check.NotWorking(facts.ControllerManager))
				overdue = overdue || !v.RecentByServerClock(grace.TaintRemoval, facts.NodeCondition(node, corev1.NodeReady).LastTransitionTime.Time)
			}
		}
		if overdue {
			f = f.Advise("The node is healthy, so the controller-manager should have removed it. Read its log.")
		}
		return f.StartingIf(!overdue || v.RecentByNodeClock(grace.DependencyRestart, v.StartedAt(facts.ControllerManager)))
	})
}

func TaintControlPlane() check.Check {
	return check.Check{
		ID: checkid.TaintControlPlane, Title: "kubeadm's taints leave room for pods", Needs: check.ClusterWide, Run: judgeRoleTaints,
		Description: `kubeadm keeps workloads off control planes, which on a single node leaves them nowhere to go. The old key master was
			dropped in 1.25, and CoreDNS has not tolerated it since 1.26.`,
		Method:    `Whether any worker exists, and which Pending pods the taint blocks, worked out from their tolerations.`,
		ManualFix: `kubectl taint nodes --all node-role.kubernetes.io/control-plane- (or master-), or join a worker.`,
	}
}

func judgeRoleTaints(v *check.View) []finding.Finding {
	const masterDropped = 25
	fix := remedy.OptIn("Clear kubeadm's taints", remedy.ClearRoleTaints{})
	fix.Flag = "--taints"
	nodes := v.Cluster.Nodes.Value
	alone := len(facts.Workers(nodes)) == 0 && !v.Cluster.Access.Value.KubeletCredentials
	return overTaints(v, facts.IsRoleTaint, func(t tainted) finding.Finding {
		vital, blocked := blockedBy(v, t.key)
		switch obsolete := t.key == facts.MasterTaint && release.Minor(v.Cluster.Version) >= masterDropped; {
		case vital && (alone || t.key == facts.MasterTaint):
			return check.Fail(t.key, "The %s taint keeps the cluster's own pods from running", check.Pick(obsolete, "leftover master", strings.TrimPrefix(t.key, "node-role.kubernetes.io/"))).
				WithEvidence(blocked...).Advise("Remove it.").WithFix(fix)
		case obsolete:
			return check.Warn(t.key, "%s still %s the obsolete master taint", check.JoinNames(t.nodes), check.Pick(len(t.nodes) == 1, "has", "have")).WithEvidence(blocked...).
				Advise("A new CoreDNS pod will not tolerate it. Remove it.").WithFix(fix)
		case !alone:
			return check.Pass(t.key, "The control plane is tainted, and workloads go to the workers")
		case t.key == facts.MasterTaint && slices.ContainsFunc(nodes, hasControlPlaneTaint), !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return check.IsReady(&n) }):
			return check.Pass(t.key, "The control plane is tainted; that is not what holds the cluster up")
		}
		return check.Warn(t.key, "Ordinary pods have nowhere to run: the control plane is tainted, and there is no worker").WithEvidence(blocked...).
			Advise("Join a worker, or let pods run on the control plane.").WithFix(fix)
	})
}

func hasControlPlaneTaint(node corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == facts.ControlPlaneTaint })
}

func TaintCloud() check.Check {
	return check.Check{
		ID: checkid.TaintCloud, Title: "No node waits for a cloud controller", Needs: check.ClusterWide, Run: judgeCloudTaint,
		Description: `A kubelet with --cloud-provider=external registers with a taint that the cloud controller removes once it has given the node its addresses and ID.`,
		Method:      `The taint, the pods that it blocks, and whether a cloud controller is installed and ready.`,
		ManualFix:   `Install or mend the cloud controller. Only if there will be none, drop the kubelet's flag and remove the taint.`,
	}
}

func judgeCloudTaint(v *check.View) []finding.Finding {
	return overTaints(v, func(key string) bool { return key == facts.CloudTaint }, func(t tainted) finding.Finding {
		vital, blocked := blockedBy(v, t.key)
		f := check.FailIf(vital, t.key, "%s %s not been initialised by a cloud controller", check.JoinNames(t.nodes), check.Pick(len(t.nodes) == 1, "has", "have")).WithEvidence(blocked...)
		installed := false
		for _, workload := range check.Filter(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return facts.IsCloudController(w.Name) }) {
			f, installed = f.Evidencef(workload.Kind+"/"+workload.Name, "the cloud controller: %d of %d ready", workload.Ready, workload.Desired), true
		}
		for _, c := range v.DiagnosesWhere(func(c pods.Diagnosis) bool { return facts.IsCloudController(c.Owner.Name) }) {
			f, installed = f.Evidencef(c.Owner.String(), "%s", c.Summary).WithEvidence(check.BlockersOf(c)...).WithEvidence(c.Evidence...).Because(v.SuspectsOf(c)), true
		}
		installed = installed || slices.ContainsFunc(v.Cluster.Leases.Value, func(l facts.Lease) bool { return facts.IsCloudController(l.Name) && l.HeldAt(v.Cluster.ServerTime) }) ||
			slices.ContainsFunc(v.Cluster.Pods.Value, func(pod corev1.Pod) bool { return facts.IsCloudController(pod.Name) })
		if installed || !v.Cluster.Workloads.OK() {
			return f.Advise("Removing it is the cloud controller's job. Read its log: it may lack credentials, or not find these machines.")
		}
		return f.Evidencef("the cluster", "has no cloud controller").Advise("Install your cloud's controller. If there will be none, drop --cloud-provider=external from the kubelets and remove the taint.").
			WithFix(remedy.OptIn("Remove the cloud taint", remedy.RemoveTaint{Key: t.key, Nodes: t.nodes}).
				WithNote("Do this only if there will be no cloud controller. Also drop --cloud-provider=external from each kubelet."))
	})
}

func TaintOther() check.Check {
	return check.Check{
		ID: checkid.TaintOther, Title: "No other taint blocks the cluster's own pods", Needs: check.ClusterWide, Run: judgeOtherTaints,
		Description: `An administrator's or an add-on's taint is policy. It is a fault only if it leaves CoreDNS or the pod network no node at all.`,
		Method:      `The Pending pods that it blocks, worked out from their tolerations.`,
		ManualFix:   `kdoctor why prints the toleration to add, or the command that removes the taint.`,
	}
}

func judgeOtherTaints(v *check.View) []finding.Finding {
	other := func(key string) bool {
		return !followsCondition(key) && !facts.IsRoleTaint(key) && key != facts.CloudTaint && key != corev1.TaintNodeUnschedulable
	}
	return overTaints(v, other, func(t tainted) finding.Finding {
		vital, blocked := blockedBy(v, t.key)
		f := check.Fail(t.key, "The taint %s keeps the cluster's own pods from running", t.key).WithEvidence(blocked...)
		switch {
		case !vital:
			return check.Pass(t.key, "The taint %s blocks none of the cluster's own pods", t.key).WithEvidence(blocked...)
		case facts.OwnerOfTaint(t.key).Controller:
			return f.Advise("Mend the controller that owns it; removing it by hand skips that controller's work.").Because(finding.Any(checkid.CNIPods), finding.About(check.NoAddon, checkid.CNIConfig))
		}
		return f.Advise("Tolerate it (kdoctor why -n kube-system shows how), or remove it: kubectl taint node %s %s-", t.nodes[0], redact.Quote(t.key))
	})
}
