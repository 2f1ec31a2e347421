package api

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/redact"
)

// trimMeta keeps only the named annotations: others may hold a whole manifest, secrets included.
func trimMeta(meta *metav1.ObjectMeta, annotations ...string) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, Labels: meta.Labels, OwnerReferences: meta.OwnerReferences,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
	for _, key := range annotations {
		if value, ok := meta.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&kept, key, redact.Line(value))
		}
	}
	return kept
}

func trimNode(node *corev1.Node) corev1.Node {
	info := node.Status.NodeInfo
	kept := corev1.Node{
		ObjectMeta: trimMeta(&node.ObjectMeta, "projectcalico.org/IPv4Address", "flannel.alpha.coreos.com/public-ip"),
		Spec:       node.Spec,
		Status: corev1.NodeStatus{
			Allocatable: node.Status.Allocatable, Addresses: node.Status.Addresses, DaemonEndpoints: node.Status.DaemonEndpoints,
			NodeInfo: corev1.NodeSystemInfo{SystemUUID: info.SystemUUID, BootID: info.BootID, KubeletVersion: info.KubeletVersion, Architecture: info.Architecture},
		},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady || condition.Status == corev1.ConditionTrue {
			condition.Message = redact.Line(condition.Message)
			kept.Status.Conditions = append(kept.Status.Conditions, condition)
		}
	}
	return kept
}

// trimPod drops commands, the environment and whatever else does not bear on why a pod is stuck.
func trimPod(pod *corev1.Pod) corev1.Pod {
	spec, status := &pod.Spec, &pod.Status
	kept := corev1.Pod{
		ObjectMeta: trimMeta(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey),
		Spec: corev1.PodSpec{
			NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			Containers: trimContainers(spec.Containers), InitContainers: trimContainers(spec.InitContainers),
			Overhead: spec.Overhead, Resources: spec.Resources, TopologySpreadConstraints: spec.TopologySpreadConstraints,
			SchedulingGates: spec.SchedulingGates, SchedulerName: spec.SchedulerName, HostNetwork: spec.HostNetwork,
			ImagePullSecrets: spec.ImagePullSecrets,
		},
		Status: corev1.PodStatus{
			Phase: status.Phase, Reason: status.Reason, Message: redact.Line(status.Message), PodIP: status.PodIP,
			NominatedNodeName: status.NominatedNodeName,
			ContainerStatuses: trimStatuses(status.ContainerStatuses), InitContainerStatuses: trimStatuses(status.InitContainerStatuses),
		},
	}
	for _, volume := range spec.Volumes {
		source := corev1.VolumeSource{PersistentVolumeClaim: volume.PersistentVolumeClaim}
		if volume.Ephemeral != nil {
			source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name + "-" + volume.Name}
		}
		if source.PersistentVolumeClaim != nil {
			kept.Spec.Volumes = append(kept.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: source})
		}
	}
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled || condition.Type == corev1.PodReady {
			condition.Message, _, _ = strings.Cut(condition.Message, " preemption:")
			condition.Message = redact.Line(condition.Message)
			kept.Status.Conditions = append(kept.Status.Conditions, condition)
		}
	}
	return kept
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	var kept []corev1.Container
	for _, c := range containers {
		one := corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy, ImagePullPolicy: c.ImagePullPolicy}
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				one.Ports = append(one.Ports, port)
			}
		}
		kept = append(kept, one)
	}
	return kept
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, s := range statuses {
		for _, state := range []corev1.ContainerState{s.State, s.LastTerminationState} {
			if state.Waiting != nil {
				state.Waiting.Message = redact.Line(state.Waiting.Message)
			}
			if state.Terminated != nil {
				state.Terminated.Message, state.Terminated.ContainerID = redact.Line(state.Terminated.Message), ""
			}
		}
		kept = append(kept, corev1.ContainerStatus{
			Name: s.Name, Image: s.Image, Ready: s.Ready, RestartCount: s.RestartCount, State: s.State, LastTerminationState: s.LastTerminationState,
		})
	}
	return kept
}
