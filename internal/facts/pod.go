package facts

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Owner is the workload that a pod belongs to, or the pod itself.
type Owner struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String is the subject of findings about the workload, and so must not change.
func (o Owner) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

// OwnerOf returns a pod's controller. For a ReplicaSet it returns the Deployment, whose name it derives.
func OwnerOf(pod *corev1.Pod) Owner {
	for _, ref := range pod.OwnerReferences {
		// A mirror pod is owned by its Node, which is not a workload.
		if !ptr.Deref(ref.Controller, false) || ref.Kind == "Node" {
			continue
		}
		deployment, hasHash := strings.CutSuffix(ref.Name, "-"+pod.Labels["pod-template-hash"])
		if hasHash && ref.Kind == "ReplicaSet" {
			return Owner{Kind: "Deployment", Namespace: pod.Namespace, Name: deployment}
		}
		return Owner{Kind: ref.Kind, Namespace: pod.Namespace, Name: ref.Name}
	}
	return Owner{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
}

// SystemPod reports whether a pod is in kube-system, or is a CNI plugin's agent.
func SystemPod(pod *corev1.Pod) bool {
	return pod.Namespace == "kube-system" || AddonOf(pod) != ""
}

// AddonOf names the CNI plugin whose agent the pod is, or "".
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

// Stuck reports whether a pod should be running and is not ready.
func Stuck(pod *corev1.Pod) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if finished || pod.DeletionTimestamp != nil {
		return false
	}
	return PodCondition(pod, corev1.PodReady).Status != corev1.ConditionTrue
}

// findContainer looks at init containers first, since they hold up the others.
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

// Pulling returns the first container whose image cannot be pulled, or nil.
func Pulling(pod *corev1.Pod) *corev1.ContainerStatus {
	return Waiting(pod,
		"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable", "ImageInspectError")
}

// Crashing returns the first container that is not ready and has exited with an error
// or is in CrashLoopBackOff, or nil.
func Crashing(pod *corev1.Pod) *corev1.ContainerStatus {
	return findContainer(pod, func(s *corev1.ContainerStatus) bool {
		exit := LastExit(s)
		if s.Ready || exit == nil {
			return false
		}
		// These are the reasons of a container that went down with its machine, which is not a crash.
		if exit.Reason == "Unknown" || exit.Reason == "ContainerStatusUnknown" {
			return false
		}
		backingOff := s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
		return backingOff || exit.ExitCode != 0
	})
}

// Unready returns the first container that runs and is not ready, or nil.
func Unready(pod *corev1.Pod) *corev1.ContainerStatus {
	return findContainer(pod, func(s *corev1.ContainerStatus) bool { return s.State.Running != nil && !s.Ready })
}

// LastExit returns how a container last exited, or nil.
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

// IsCoreDNS reports whether a pod serves the cluster's DNS: by kubeadm's label, by those of CoreDNS's Helm chart,
// or because it belongs to the Deployment coredns.
func IsCoreDNS(pod *corev1.Pod) bool {
	if pod.Namespace != "kube-system" {
		return false
	}
	app := pod.Labels["k8s-app"]
	if app == "kube-dns" || app == "coredns" || pod.Labels["app.kubernetes.io/name"] == "coredns" {
		return true
	}
	owner := OwnerOf(pod)
	return owner.Kind == "Deployment" && owner.Name == "coredns"
}

// IsKubeProxy reports whether a pod is kube-proxy.
func IsKubeProxy(pod *corev1.Pod) bool {
	return pod.Namespace == "kube-system" && pod.Labels["k8s-app"] == "kube-proxy"
}

// Essential reports whether a cluster needs the pod before any other can work.
func Essential(pod *corev1.Pod) bool { return IsCoreDNS(pod) || IsKubeProxy(pod) || AddonOf(pod) != "" }

// IsCloudController reports whether a workload is, by its name, a cloud's controller-manager.
func IsCloudController(name string) bool {
	return strings.Contains(name, "cloud-controller") ||
		strings.Contains(name, "cloud-provider") ||
		slices.Contains(strings.Split(name, "-"), "ccm")
}

// NumberingLabels lists the labels that differ between the pods of one StatefulSet or indexed Job.
func NumberingLabels() []string {
	return []string{
		"statefulset.kubernetes.io/pod-name",
		"apps.kubernetes.io/pod-index",
		"batch.kubernetes.io/job-completion-index",
	}
}

// ResourceClaimOf returns the name of the ResourceClaim behind one of a pod's resourceClaims. made is false
// until the controller-manager has made it from its template. The name is empty if the pod needs none.
func ResourceClaimOf(pod *corev1.Pod, claim corev1.PodResourceClaim) (name string, made bool) {
	if claim.ResourceClaimName != nil {
		return *claim.ResourceClaimName, true
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == claim.Name {
			return ptr.Deref(status.ResourceClaimName, ""), true
		}
	}
	return "", false
}

// SchedulerError returns the error with which the scheduler's last attempt at a pod broke off, or "".
func SchedulerError(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonSchedulerError && pod.Spec.NodeName == "" {
			return condition.Message
		}
	}
	return ""
}

// MappedHostPort returns a hostPort that the CNI plugin has to open for a pod, or 0.
func MappedHostPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 && !pod.Spec.HostNetwork {
				return port.HostPort
			}
		}
	}
	return 0
}
