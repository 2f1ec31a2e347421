package checks

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func controlPlaneLease() Check {
	return Check{
		ID: checkid.ControlPlaneLease, Title: "A scheduler and a controller-manager are at work", needs: clusterWide, run: judgeLeases,
		Means:  `A pod that is Running may still do nothing. Only the instance that holds the leader lease works, and it renews that lease every two seconds.`,
		Proof:  `The two leases in kube-system, against the API server's own clock.`,
		ByHand: `kubectl -n kube-system get leases, then read the component's log on each control plane.`,
	}
}

func judgeLeases(v *view) []finding.Finding {
	if !v.Cluster.Leases.OK() {
		return v.unlisted("leases", v.Cluster.Leases.Outcome)
	}
	var findings []finding.Finding
	for _, name := range []string{facts.Scheduler, facts.ControllerManager} {
		lease, known := v.leaseOf(name)
		source := "Lease/" + cmp.Or(lease.Name, name)
		f := fail(name, "No %s holds the leader lease", name[len("kube-"):]).See(source, "does not exist")
		switch {
		case lease.HeldAt(v.Cluster.ServerTime):
			findings = append(findings, pass(name, "%s is at work", opening(name)).See(source, "is held by %s", lease.Holder))
			continue
		case !known || lease.Name == "" && v.Node.Role != facts.RoleControlPlane:
			findings = append(findings, skip(name, "%s uses no leader election", opening(name)))
			continue
		case lease.Holder != "":
			f.Evidence = []finding.Evidence{{Source: source, Detail: "was last renewed " + span(v.Cluster.ServerTime.Sub(lease.Renewed)) + " ago"}}
		case lease.Name != "":
			f.Evidence = []finding.Evidence{{Source: source, Detail: "has no holder"}}
		}
		findings = append(findings, f.With(quote("its log", v.complaint(name))...).Advise("Run `sudo kdoctor check` on a control plane, and read the log of %s.", called(name)).
			Because(outOfAction(name), finding.Any(checkid.EtcdMembers), finding.About(name, checkid.ControlPlanePods), troubleWith(facts.APIServer)).
			StartingIf(v.within(grace.LeaderElection, v.startedAt(name), v.startedAt(facts.APIServer))))
	}
	return findings
}

func controlPlanePods() Check {
	return Check{
		ID: checkid.ControlPlanePods, Title: "The control plane's pods on other nodes are ready", needs: theAPI, run: judgeControlPlanePods,
		Means:  `With several control planes the cluster works on while one is broken, until a second fails.`,
		Proof:  `The mirror pods in kube-system. This node's own are judged more directly, by component.running.`,
		ByHand: `Run sudo kdoctor check on that node.`,
	}
}

func judgeControlPlanePods(v *view) []finding.Finding {
	if v.Cluster.Access.Value.NodeOnly {
		return v.unlisted("other nodes' pods", facts.Outcome{State: facts.Denied, Error: "only the kubelet's credentials work"})
	} else if !v.Cluster.Pods.OK() {
		return v.unlisted("pods", v.Cluster.Pods.Outcome)
	}
	var findings []finding.Finding
	for _, c := range v.cases {
		node, name := c.Pod.Spec.NodeName, c.Pod.Labels["component"]
		if !isMirror(c.Pod) || !facts.IsControlPlane(name) || node == v.Node.Name && v.Node.Initialized() {
			continue
		}
		f := fail(c.Pod.Name, "%s on %s %s", opening(name), node, c.Summary).With(c.Evidence...).Concerning(name).Advise("Run `sudo kdoctor check` on %s.", node).
			Because(finding.On(node, troubleWith(name), cutOff(name), nodeIsDown()), finding.About(node, checkid.NodeReady), finding.About(name, checkid.RBACScheduler, checkid.RBACControllerManager)).StartingIf(v.settling(c))
		if slices.Contains([]string{facts.EtcdServer, facts.APIServer}, name) {
			f = f.Because(finding.About(node, checkid.EtcdMembers))
		}
		f.Shared, f.Nodes = true, c.Nodes
		findings = append(findings, f)
	}
	return findings
}

func isMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}
