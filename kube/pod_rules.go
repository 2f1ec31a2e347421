package kube

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// podFault is the first of the API's rules that a pod breaks, and the path of the key at fault. The real
// validation cannot be imported. Only the rules that edits by hand tend to break are here; for others
// the kubelet's log is quoted.
type podFault struct {
	problem string
	where   []string
}

// note records a fault at a dotted path, unless there is one already.
func (f *podFault) note(where, format string, args ...any) {
	if f.problem == "" {
		f.problem = fmt.Sprintf(format, args...)
		f.where = strings.Split(where, ".")
	}
}

func validatePod(pod *corev1.Pod) podFault {
	var f podFault
	f.checkMetadata(pod)
	if len(pod.Spec.Containers) == 0 {
		f.note("spec", "spec.containers is empty")
	}
	f.checkOneOf(string(pod.Spec.RestartPolicy), "spec.restartPolicy", "Always", "OnFailure", "Never")
	volumes := map[string]bool{}
	for i, volume := range pod.Spec.Volumes {
		f.checkVolume(volume, "spec.volumes."+strconv.Itoa(i), volumes)
	}
	containers := map[string]bool{}
	for i, container := range pod.Spec.InitContainers {
		f.checkContainer(container, "spec.initContainers."+strconv.Itoa(i), containers, volumes)
	}
	for i, container := range pod.Spec.Containers {
		f.checkContainer(container, "spec.containers."+strconv.Itoa(i), containers, volumes)
	}
	return f
}

func (f *podFault) checkMetadata(pod *corev1.Pod) {
	if len(validation.IsDNS1123Subdomain(pod.Name)) > 0 {
		f.note("metadata", "metadata.name %q is not a valid name", pod.Name)
	}
	if pod.Namespace != "" {
		f.checkName(pod.Namespace, "namespace", "metadata.namespace", map[string]bool{})
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		value := pod.Labels[key]
		if len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(value)) > 0 {
			f.note("metadata.labels", "%s=%s is not a valid label", key, value)
		}
	}
}

// checkOneOf allows the empty value, for which there is a default.
func (f *podFault) checkOneOf(value, where string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		key := where[strings.LastIndexByte(where, '.')+1:]
		f.note(where, "%s is %q, not one of %s", key, value, strings.Join(allowed, ", "))
	}
}

func (f *podFault) checkName(name, kind, where string, taken map[string]bool) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		f.note(where, "%s name %q is not lower-case letters, digits and dashes", kind, name)
	}
	if taken[name] {
		f.note(where, "two %ss are named %q", kind, name)
	}
	taken[name] = true
}

// countSet counts the alternatives that are set in a struct of pointers.
func countSet(union any) int {
	set := 0
	for _, field := range reflect.ValueOf(union).Fields() {
		if !field.IsNil() {
			set++
		}
	}
	return set
}

func (f *podFault) checkVolume(volume corev1.Volume, at string, taken map[string]bool) {
	f.checkName(volume.Name, "volume", at, taken)
	if countSet(volume.VolumeSource) > 1 {
		f.note(at, "volume %q has several sources; a dash may be missing", volume.Name)
	}
	host := volume.HostPath
	if host == nil {
		return
	}
	if host.Path == "" {
		f.note(at, "volume %q has no hostPath.path", volume.Name)
	}
	if slices.Contains(strings.Split(host.Path, "/"), "..") {
		f.note(at+".hostPath.path", "the path of volume %q contains \"..\"", volume.Name)
	}
	if host.Type != nil {
		f.checkOneOf(string(*host.Type), at+".hostPath.type",
			"DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
	}
}

func (f *podFault) checkContainer(container corev1.Container, at string, taken, volumes map[string]bool) {
	if container.Name == "" || container.Image == "" {
		f.note(at, "a container needs both name and image")
	}
	f.checkName(container.Name, "container", at, taken)
	if container.Image != strings.TrimSpace(container.Image) {
		f.note(at+".image", "the image's name starts or ends with a space")
	}
	f.checkOneOf(string(container.ImagePullPolicy), at+".imagePullPolicy", "Always", "IfNotPresent", "Never")
	for _, port := range container.Ports {
		if port.ContainerPort < 1 || port.ContainerPort > 65535 {
			f.note(at+".ports", "containerPort %d is not from 1 to 65535", port.ContainerPort)
		}
	}
	for i, variable := range container.Env {
		if variable.Name == "" {
			f.note(at+".env."+strconv.Itoa(i), "a variable has no name")
		}
	}
	f.checkResources(container.Resources, at+".resources")
	f.checkProbe(container.LivenessProbe, at, "livenessProbe")
	f.checkProbe(container.ReadinessProbe, at, "readinessProbe")
	f.checkProbe(container.StartupProbe, at, "startupProbe")
	f.checkMounts(container.VolumeMounts, at+".volumeMounts", volumes)
}

func (f *podFault) checkResources(resources corev1.ResourceRequirements, at string) {
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		request := resources.Requests[name]
		limit := resources.Limits[name]
		if request.Cmp(limit) > 0 {
			f.note(at, "the request for %s, %s, is above its limit of %s", name, &request, &limit)
		}
	}
}

func (f *podFault) checkProbe(probe *corev1.Probe, container, name string) {
	if probe != nil && countSet(probe.ProbeHandler) != 1 {
		f.note(container+"."+name, "%s needs exactly one of httpGet, tcpSocket, grpc and exec", name)
	}
}

func (f *podFault) checkMounts(mounts []corev1.VolumeMount, at string, volumes map[string]bool) {
	taken := map[string]bool{}
	for i, mount := range mounts {
		where := at + "." + strconv.Itoa(i)
		switch {
		case !volumes[mount.Name]:
			f.note(where, "volumeMount %q names no volume", mount.Name)
		case mount.MountPath == "":
			f.note(where, "volumeMount %q has no mountPath", mount.Name)
		case taken[mount.MountPath]:
			f.note(where, "%s is mounted twice", mount.MountPath)
		}
		taken[mount.MountPath] = true
	}
}
