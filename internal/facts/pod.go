package facts

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// Owner is the workload that a pod belongs to, or the pod itself.
type Owner struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// OwnerOf looks through a ReplicaSet to the Deployment that named it.
func OwnerOf(pod *corev1.Pod) Owner {
	for _, ref := range pod.OwnerReferences {
		if ref.Controller == nil || !*ref.Controller || ref.Kind == "Node" {
			continue
		}
		if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Labels["pod-template-hash"]); ok && ref.Kind == "ReplicaSet" {
			return Owner{"Deployment", pod.Namespace, name}
		}
		return Owner{ref.Kind, pod.Namespace, ref.Name}
	}
	return Owner{"Pod", pod.Namespace, pod.Name}
}

// SystemPod reports whether a pod belongs to the cluster's own machinery.
func SystemPod(pod *corev1.Pod) bool {
	return pod.Namespace == "kube-system" || AddonOf(pod) != ""
}

// AddonOf names the pod network add-on whose agent the pod is, or "".
func AddonOf(pod *corev1.Pod) string {
	if owner := OwnerOf(pod); owner.Kind == "DaemonSet" && pod.Spec.HostNetwork {
		return NetworkAddon(owner.Name)
	}
	return ""
}

// PodCondition returns a pod's condition of that type, or an empty one.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// InternalIP returns a Node's first InternalIP, if it has one.
func InternalIP(node *corev1.Node) netip.Addr {
	for _, address := range node.Status.Addresses {
		if addr, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			return addr
		}
	}
	return netip.Addr{}
}

// NodeCondition returns a node's condition of that type, or an empty one.
func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// Stuck reports whether a pod should be running and is not ready.
func Stuck(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed &&
		PodCondition(pod, corev1.PodReady).Status != corev1.ConditionTrue
}

func findContainer(pod *corev1.Pod, wanted func(*corev1.ContainerStatus) bool) *corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if wanted(&statuses[i]) {
				return &statuses[i]
			}
		}
	}
	return nil
}

// Waiting returns the first container that waits for one of the reasons, or nil.
func Waiting(pod *corev1.Pod, reasons ...string) *corev1.ContainerStatus {
	return findContainer(pod, func(s *corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && slices.Contains(reasons, s.State.Waiting.Reason)
	})
}

// Pulling returns the first container whose image cannot be had, or nil.
func Pulling(pod *corev1.Pod) *corev1.ContainerStatus {
	return Waiting(pod, "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
}

// Crashing returns the first container that keeps ending, or nil. Ending with the machine, which
// the runtime reports as Unknown, is no crash.
func Crashing(pod *corev1.Pod) *corev1.ContainerStatus {
	return findContainer(pod, func(s *corev1.ContainerStatus) bool {
		exit := LastExit(s)
		backingOff := s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
		return !s.Ready && exit != nil && exit.Reason != "Unknown" && exit.Reason != "ContainerStatusUnknown" && (backingOff || exit.ExitCode != 0)
	})
}

// LastExit returns how a container last ended, or nil.
func LastExit(status *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if status.State.Terminated != nil {
		return status.State.Terminated
	}
	return status.LastTerminationState.Terminated
}

// LogKey is the key of a container in Cluster.Logs.
func LogKey(pod *corev1.Pod, container string) string {
	return pod.Namespace + "/" + pod.Name + "/" + container
}

// Amount is a quantity in the scheduler's units: thousandths for CPU, wholes for the rest.
func Amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	quantity := list[name]
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// Requests adds up containers, init containers, sidecars and overhead as the scheduler does.
func Requests(pod *corev1.Pod) map[string]int64 {
	list := resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: pod.Spec.NodeName != ""})
	requests := make(map[string]int64, len(list))
	for name := range list {
		if amount := Amount(list, name); amount > 0 {
			requests[string(name)] = amount
		}
	}
	return requests
}

// HostPorts lists the ports that a pod takes on its node.
func HostPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for i, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, port := range container.Ports {
			if port.HostPort > 0 && (i < len(pod.Spec.Containers) || container.RestartPolicy != nil) {
				ports = append(ports, corev1.ContainerPort{HostPort: port.HostPort, HostIP: port.HostIP, Protocol: port.Protocol})
			}
		}
	}
	return ports
}

// IsCoreDNS reports whether a pod serves the cluster's DNS.
func IsCoreDNS(pod *corev1.Pod) bool {
	return pod.Namespace == "kube-system" && pod.Labels["k8s-app"] == "kube-dns"
}

// IsKubeProxy reports whether a pod is kube-proxy.
func IsKubeProxy(pod *corev1.Pod) bool {
	return pod.Namespace == "kube-system" && pod.Labels["k8s-app"] == "kube-proxy"
}

// Essential reports whether a cluster needs the pod before any other can work.
func Essential(pod *corev1.Pod) bool { return IsCoreDNS(pod) || IsKubeProxy(pod) || AddonOf(pod) != "" }

// IsCloudController reports whether a workload is, by its name, a cloud's controller-manager.
func IsCloudController(name string) bool {
	return strings.Contains(name, "cloud-controller") || strings.Contains(name, "cloud-provider") || strings.Contains("-"+name+"-", "-ccm-")
}

// NumberingLabels are the labels that differ between the pods of one set.
func NumberingLabels() []string {
	return []string{"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index"}
}
