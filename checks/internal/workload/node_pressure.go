package workload

import (
	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// NodePressure checks the conditions of each Node other than Ready.
func NodePressure() check.Check {
	return check.Check{
		ID:    checkid.NodePressure,
		Title: "No node has disk, memory or PID pressure, or an unavailable network",
		Description: `Under DiskPressure, MemoryPressure or PIDPressure the kubelet evicts pods. These conditions
			and NetworkUnavailable also give the node a taint, which comes back if it is removed.`,
		Method:    `The conditions of each Node.`,
		ManualFix: `Free disk space, memory or process IDs. The condition clears five minutes later.`,
		Needs:     check.ClusterWide,
		Reads:     input.Cluster,
		Run:       checkPressure,
	}
}

func checkPressure(v *check.View) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return unknownNodes(v)
	}
	var findings []finding.Finding
	for _, node := range v.Cluster.Nodes.Value {
		for _, condition := range node.Status.Conditions {
			suspects, known := suspectsOfCondition(node.Name, condition.Type)
			if !known || condition.Status != corev1.ConditionTrue {
				continue
			}
			subject := node.Name + "/" + string(condition.Type)
			f := check.Fail(subject, "Node %s has %s", node.Name, condition.Type).
				WithAliases(node.Name).
				Evidencef("Node/"+node.Name, "%s", condition.Message).
				Advise("Run `sudo kdoctor check` on %s. "+
					"The condition clears five minutes after its cause is fixed.", node.Name).
				Because(suspects)
			findings = append(findings, f)
		}
	}
	return findings
}

// suspectsOfCondition refers to what would explain a condition. It knows only the standard ones that mean trouble:
// other programs add conditions of their own, for which True may be healthy.
func suspectsOfCondition(node string, condition corev1.NodeConditionType) (suspects []finding.Ref, known bool) {
	switch condition {
	case corev1.NodeDiskPressure:
		return finding.On(node, finding.Any(checkid.HostDisk)), true
	case corev1.NodeMemoryPressure:
		return finding.On(node, finding.Any(checkid.HostResources)), true
	case corev1.NodePIDPressure:
		return nil, true
	case corev1.NodeNetworkUnavailable:
		return finding.About(node, checkid.CNIPods, checkid.NodeReady), true
	default:
		return nil, false
	}
}
