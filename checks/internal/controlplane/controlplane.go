package controlplane

import (
	"cmp"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func ControlPlaneLease() check.Check {
	return check.Check{
		ID: checkid.ControlPlaneLease, Title: "A scheduler and a controller-manager are at work", Needs: check.ClusterWide, Run: judgeLeases,
		Description: `A pod that is Running may still do nothing. Only the instance that holds the leader lease works, and it renews that lease every two seconds.`,
		Method:      `The two leases in kube-system, against the API server's own clock.`,
		ManualFix:   `kubectl -n kube-system get leases, then read the component's log on each control plane.`,
	}
}

func judgeLeases(v *check.View) []finding.Finding {
	if !v.Cluster.Leases.OK() {
		return v.UnknownResource("leases", v.Cluster.Leases.Outcome)
	}
	var findings []finding.Finding
	for _, name := range []string{facts.Scheduler, facts.ControllerManager} {
		lease, known := LeaseOf(v, name)
		source := "Lease/" + cmp.Or(lease.Name, name)
		f := check.Fail(name, "No %s holds the leader lease", name[len("kube-"):]).Evidencef(source, "does not exist")
		switch {
		case lease.HeldAt(v.Cluster.ServerTime):
			findings = append(findings, check.Pass(name, "%s is at work", check.CapitalizedName(name)).Evidencef(source, "is held by %s", lease.Holder))
			continue
		case !known || lease.Name == "" && v.Node.Role != facts.RoleControlPlane:
			findings = append(findings, check.Skip(name, "%s uses no leader election", check.CapitalizedName(name)))
			continue
		case lease.Holder != "":
			f.Evidence = []finding.Evidence{{Source: source, Detail: "was last renewed " + check.FormatDuration(v.Cluster.ServerTime.Sub(lease.Renewed)) + " ago"}}
		case lease.Name != "":
			f.Evidence = []finding.Evidence{{Source: source, Detail: "has no holder"}}
		}
		findings = append(findings, f.WithEvidence(check.LogEvidence("its log", lastAPIError(v, name))...).Advise("Run `sudo kdoctor check` on a control plane, and read the log of %s.", check.DisplayName(name)).
			Because(check.NotWorking(name), finding.Any(checkid.EtcdMembers), finding.About(name, checkid.ControlPlanePods), check.NotRunning(facts.APIServer)).
			StartingIf(v.RecentByNodeClock(grace.LeaderElection, v.StartedAt(name), v.StartedAt(facts.APIServer))))
	}
	return findings
}

func ControlPlanePods() check.Check {
	return check.Check{
		ID: checkid.ControlPlanePods, Title: "The control plane's pods on other nodes are ready", Needs: check.NeedsAPI, Run: judgeControlPlanePods,
		Description: `With several control planes the cluster works on while one is broken, until a second fails.`,
		Method:      `The mirror pods in kube-system. This node's own are judged more directly, by component.running.`,
		ManualFix:   `Run sudo kdoctor check on that node.`,
	}
}

func judgeControlPlanePods(v *check.View) []finding.Finding {
	if v.Cluster.Access.Value.KubeletCredentials {
		return v.UnknownResource("other nodes' pods", facts.Outcome{State: facts.Denied, Error: "only the kubelet's credentials work"})
	} else if !v.Cluster.Pods.OK() {
		return v.UnknownResource("pods", v.Cluster.Pods.Outcome)
	}
	var findings []finding.Finding
	for _, c := range v.Diagnoses {
		node, name := c.Pod.Spec.NodeName, c.Pod.Labels["component"]
		if !check.IsMirror(c.Pod) || !facts.IsControlPlane(name) || node == v.Node.Name && v.Node.Initialized() {
			continue
		}
		f := check.Fail(c.Pod.Name, "%s on %s %s", check.CapitalizedName(name), node, c.Summary).WithEvidence(c.Evidence...).WithAliases(name).Advise("Run `sudo kdoctor check` on %s.", node).
			Because(finding.On(node, check.NotRunning(name), check.NoAPIAccess(name), check.NodeIsDown()), finding.About(node, checkid.NodeReady), finding.About(name, checkid.RBACScheduler, checkid.RBACControllerManager)).StartingIf(v.InGracePeriod(c))
		if slices.Contains([]string{facts.EtcdServer, facts.APIServer}, name) {
			f = f.Because(finding.About(node, checkid.EtcdMembers))
		}
		f.Shared, f.Nodes = true, c.Nodes
		findings = append(findings, f)
	}
	return findings
}
