package workload

import (
	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// NodeLoadBalancerLabel checks that the only node of a cluster is not excluded from load balancers.
func NodeLoadBalancerLabel() check.Check {
	return check.Check{
		ID:    checkid.NodeLoadBalancerLabel,
		Title: "At least one node is not excluded from load balancers",
		Description: `kubeadm labels control-plane nodes to exclude them from load balancers. On a single node, a
			LoadBalancer Service then gets no traffic, even after the taint is removed.`,
		Method:    `Whether the only node has the label, and whether a LoadBalancer Service exists.`,
		ManualFix: `kubectl label node NODE node.kubernetes.io/exclude-from-external-load-balancers-`,
		Needs:     check.ClusterWide,
		Reads:     input.Cluster,
		Run:       checkLoadBalancerLabel,
	}
}

func checkLoadBalancerLabel(v *check.View) []finding.Finding {
	const label = corev1.LabelNodeExcludeBalancers
	nodes := v.Cluster.Nodes.Value
	switch {
	case v.SeesOnlyOwnNode():
		return check.Single(check.AskElsewhere("", "other nodes"))
	case !v.Cluster.Nodes.OK():
		return unknownNodes(v)
	case len(nodes) != 1:
		return check.Single(check.Skip("", "This is not a single-node cluster"))
	}
	if _, excluded := nodes[0].Labels[label]; !excluded {
		return check.Single(check.Pass("", "The only node, %s, is not excluded from load balancers", nodes[0].Name))
	}
	name := nodes[0].Name
	fix := remedy.OptIn("Let load balancers use "+name, remedy.RemoveLabel{Node: name, Key: label})
	if len(v.Cluster.LoadBalancers) == 0 {
		// The pass carries the fix, so that the label can be removed before it is in the way.
		return check.Single(check.Pass(name, "%s is excluded from load balancers, but no Service needs one", name).
			WithFix(fix))
	}
	return check.Single(check.Warn(name, "The only node is excluded from load balancers").
		Evidencef("Node/"+name, "has the label %s", label).
		Evidencef(check.JoinNames(v.Cluster.LoadBalancers), "of type LoadBalancer").
		Advise("Remove the label, so that LoadBalancer Services can use the node.").
		WithFix(fix))
}
