package facts

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// Amount is a quantity in the scheduler's units: millicores for CPU, whole units for the rest.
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
	for i := range pod.Spec.Containers {
		ports = append(ports, hostPortsOf(&pod.Spec.Containers[i])...)
	}
	for i := range pod.Spec.InitContainers {
		// Of the init containers only sidecars keep running.
		container := &pod.Spec.InitContainers[i]
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, hostPortsOf(container)...)
		}
	}
	return ports
}

func hostPortsOf(container *corev1.Container) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, port := range container.Ports {
		if port.HostPort > 0 {
			ports = append(ports, corev1.ContainerPort{
				HostPort: port.HostPort,
				HostIP:   port.HostIP,
				Protocol: port.Protocol,
			})
		}
	}
	return ports
}
