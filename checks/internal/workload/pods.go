package workload

import (
	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
)

// overWorkloads warns of stuck pods that no other check is about.
func overWorkloads(v *check.View, wanted func(pods.Diagnosis) bool) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.UnknownResource("pods", v.Cluster.Pods.Outcome)
	}
	const shown = 20
	cases := v.DiagnosesWhere(func(c pods.Diagnosis) bool {
		return wanted(c) && !facts.Essential(c.Pod) && !check.IsMirror(c.Pod) && !v.InGracePeriod(c)
	})
	var findings []finding.Finding
	for _, c := range cases[:min(shown, len(cases))] {
		findings = append(findings, v.PodFinding(false, c.Owner.String(), c))
	}
	if len(cases) > shown {
		findings = append(findings, check.Warn("more", "%d more workloads are stuck", len(cases)-shown).Advise("For all of them: kdoctor why"))
	}
	return findings
}

func PodPending() check.Check {
	return check.Check{
		ID: checkid.PodPending, Title: "No other pod waits for a node", Needs: check.ClusterWide,
		Description: `The scheduler's event gives only the first reason for each node, and since 1.34.2 does not name the taint. A user's own pod is a warning, never a failure.`,
		Method:      `Every filter of the default scheduler is worked out for every node.`,
		ManualFix:   `kdoctor why -n NAMESPACE POD gives each blocker, and commands that would lift it.`,
		Run: func(v *check.View) []finding.Finding {
			if v.Cluster.Access.Value.KubeletCredentials {
				return v.UnknownResource("pods that have no node", facts.Outcome{State: facts.Denied, Error: "only the kubelet's credentials work"})
			}
			return overWorkloads(v, func(c pods.Diagnosis) bool { return c.Reason == pods.Unscheduled })
		},
	}
}

func PodImagePull() check.Check {
	return check.Check{
		ID: checkid.PodImagePull, Title: "No other pod waits for an image", Needs: check.ClusterWide,
		Description: `A wrong name, missing credentials, a rate limit, the wrong architecture, or a node that cannot reach the registry.`,
		Method:      `The runtime's own message, from the pod's status or its latest event.`,
		ManualFix:   `kubectl describe pod. If the way to the registry is at fault, run sudo kdoctor check on that pod's node.`,
		Run: func(v *check.View) []finding.Finding {
			return overWorkloads(v, func(c pods.Diagnosis) bool { return c.Reason.IsPull() })
		},
	}
}

func PodStuck() check.Check {
	return check.Check{
		ID: checkid.PodStuck, Title: "No other pod is stuck on its node", Needs: check.ClusterWide,
		Description: `A missing ConfigMap, Secret or volume, a sandbox that cannot be set up, or a crash loop. Faults inside applications are out of scope.`,
		Method:      `Container states, the latest events and the last lines of a crashed container, for Pending pods, kube-system and this node.`,
		ManualFix:   `kdoctor why covers every namespace and node.`,
		Run: func(v *check.View) []finding.Finding {
			return overWorkloads(v, func(c pods.Diagnosis) bool { return c.Reason != pods.Unscheduled && !c.Reason.IsPull() })
		},
	}
}
