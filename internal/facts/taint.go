package facts

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Taints with a meaning of their own.
const (
	MasterTaint       = "node-role.kubernetes.io/master"
	ControlPlaneTaint = "node-role.kubernetes.io/control-plane"
	CloudTaint        = "node.cloudprovider.kubernetes.io/uninitialized"
)

// TaintOwner says who sets a taint and who removes it.
type TaintOwner struct {
	Description string
	Controller  bool // removing it by hand is wrong, or does not last
}

// OwnerOfTaint knows the taints of Kubernetes and of common add-ons.
func OwnerOfTaint(key string) TaintOwner {
	switch {
	case key == MasterTaint:
		return TaintOwner{Description: "set by kubeadm before 1.25; nothing removes it"}
	case key == ControlPlaneTaint:
		return TaintOwner{Description: "set by kubeadm to keep workloads off the control plane; nothing removes it"}
	case key == corev1.TaintNodeOutOfService:
		return TaintOwner{Description: "set by an administrator, who removes it once the node has recovered"}
	case key == CloudTaint:
		return TaintOwner{"set by a kubelet with --cloud-provider=external; the cloud controller removes it", true}
	case strings.HasPrefix(key, "node.cloudprovider.kubernetes.io/"):
		return TaintOwner{"set and removed by the cloud controller", true}
	case key == corev1.TaintNodeUnschedulable:
		return TaintOwner{"set by the controller-manager on a cordoned node; kubectl uncordon removes it", true}
	case strings.HasPrefix(key, "node.kubernetes.io/"):
		return TaintOwner{"set by the controller-manager, which removes it when the node recovers", true}
	case strings.HasSuffix(key, "/agent-not-ready"), key == "cni.istio.io/not-ready", strings.HasPrefix(key, "readiness.k8s.io/"):
		return TaintOwner{"removed by the add-on's own controller once its agent runs on the node", true}
	case strings.HasSuffix(key, "ByClusterAutoscaler"), strings.HasPrefix(key, "karpenter.sh/"), strings.HasPrefix(key, "node.cluster.x-k8s.io/"),
		strings.Contains(key, "-taint.cluster-autoscaler.kubernetes.io/"), strings.HasPrefix(key, "aws-node-termination-handler/"):
		return TaintOwner{"set and removed by the controller that manages the machine", true}
	}
	return TaintOwner{Description: "set by an administrator or by the node's own configuration; nothing removes it"}
}

// IsRoleTaint reports whether kubeadm sets a taint on control planes.
func IsRoleTaint(key string) bool { return key == MasterTaint || key == ControlPlaneTaint }

// IsControlPlaneNode reports whether a node is marked as a control plane. The master taint alone does
// not make it one.
func IsControlPlaneNode(node *corev1.Node) bool {
	_, current := node.Labels[ControlPlaneTaint]
	_, old := node.Labels[MasterTaint]
	return current || old || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == ControlPlaneTaint })
}

// Workers names the nodes that are no control planes, in whatever state they are.
func Workers(nodes []corev1.Node) []string {
	var workers []string
	for i := range nodes {
		if !IsControlPlaneNode(&nodes[i]) && len(nodes) > 1 {
			workers = append(workers, nodes[i].Name)
		}
	}
	return workers
}
