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

// OwnerOfTaint returns who manages a taint. It knows the taints of Kubernetes and of common add-ons.
func OwnerOfTaint(key string) TaintOwner {
	switch {
	case key == MasterTaint:
		return TaintOwner{Description: "set by kubeadm before 1.25; nothing removes it"}
	case key == ControlPlaneTaint:
		return TaintOwner{Description: "set by kubeadm to keep workloads off the control plane; nothing removes it"}
	case key == corev1.TaintNodeOutOfService:
		return TaintOwner{Description: "set by an administrator, who removes it once the node has recovered"}
	case key == CloudTaint:
		return byController("set by a kubelet with --cloud-provider=external; the cloud controller removes it")
	case strings.HasPrefix(key, "node.cloudprovider.kubernetes.io/"):
		return byController("set and removed by the cloud controller")
	case key == corev1.TaintNodeUnschedulable:
		return byController("set by the controller-manager on a cordoned node; kubectl uncordon removes it")
	case isConditionTaint(key):
		return byController("set by the controller-manager, which removes it when the node recovers")
	case isAddonReadinessTaint(key):
		return byController("removed by the add-on's own controller once its agent runs on the node")
	case isMachineLifecycleTaint(key):
		return byController("set and removed by the controller that manages the machine")
	}
	return TaintOwner{Description: "set by an administrator or by the node's own configuration; nothing removes it"}
}

func byController(description string) TaintOwner {
	return TaintOwner{Description: description, Controller: true}
}

// isConditionTaint matches the taints that the controller-manager derives from a node's conditions.
// It leaves other keys with the same prefix alone.
func isConditionTaint(key string) bool {
	return slices.Contains([]string{
		corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable,
		corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure,
	}, key)
}

// isAddonReadinessTaint matches the taints that keep pods off a node until an add-on, such as Cilium, is ready there.
func isAddonReadinessTaint(key string) bool {
	return strings.HasSuffix(key, "/agent-not-ready") ||
		strings.HasPrefix(key, "readiness.k8s.io/") ||
		key == "cni.istio.io/not-ready"
}

// isMachineLifecycleTaint matches the taints of autoscalers and other controllers that add and remove machines.
func isMachineLifecycleTaint(key string) bool {
	if strings.HasSuffix(key, "ByClusterAutoscaler") || strings.Contains(key, "-taint.cluster-autoscaler.kubernetes.io/") {
		return true
	}
	return strings.HasPrefix(key, "karpenter.sh/") ||
		strings.HasPrefix(key, "node.cluster.x-k8s.io/") ||
		strings.HasPrefix(key, "aws-node-termination-handler/")
}

// IsRoleTaint reports whether kubeadm sets a taint on control planes.
func IsRoleTaint(key string) bool { return key == MasterTaint || key == ControlPlaneTaint }

// IsControlPlaneNode reports whether a node is marked as a control plane. The master taint alone does
// not make it one.
func IsControlPlaneNode(node *corev1.Node) bool {
	// The role labels have the same keys as the taints.
	_, hasLabel := node.Labels[ControlPlaneTaint]
	_, hasOldLabel := node.Labels[MasterTaint]
	hasTaint := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == ControlPlaneTaint })
	return hasLabel || hasOldLabel || hasTaint
}

// Workers names the nodes that are not control planes, in whatever state they are.
func Workers(nodes []corev1.Node) []string {
	// The only node of a cluster is its control plane, even if it has lost its label.
	if len(nodes) == 1 {
		return nil
	}
	var workers []string
	for i := range nodes {
		if !IsControlPlaneNode(&nodes[i]) {
			workers = append(workers, nodes[i].Name)
		}
	}
	return workers
}
