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

// podFault is the first of the API's rules that a pod breaks, and the path of the key at fault.
// Only the rules that edits by hand tend to break are here; for others the kubelet's log is quoted.
type podFault struct {
	problem string
	where   []string
}

// when notes a fault at a dotted path.
func (f *podFault) when(broken bool, where, format string, args ...any) {
	if broken && f.problem == "" {
		f.problem, f.where = fmt.Sprintf(format, args...), strings.Split(where, ".")
	}
}

func (f *podFault) oneOf(value, where string, allowed ...string) {
	f.when(value != "" && !slices.Contains(allowed, value), where, "%s is %q, not one of %s", where[strings.LastIndexByte(where, '.')+1:], value, strings.Join(allowed, ", "))
}

func (f *podFault) name(name, kind, where string, taken map[string]bool) {
	f.when(len(validation.IsDNS1123Label(name)) > 0, where, "%s name %q is not lower-case letters, digits and dashes", kind, name)
	f.when(taken[name], where, "two %ss are named %q", kind, name)
	taken[name] = true
}

func invalidPod(pod *corev1.Pod) (f podFault) {
	f.when(len(validation.IsDNS1123Subdomain(pod.Name)) > 0, "metadata", "metadata.name %q is not a valid name", pod.Name)
	if pod.Namespace != "" {
		f.name(pod.Namespace, "namespace", "metadata.namespace", map[string]bool{})
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		f.when(len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(pod.Labels[key])) > 0, "metadata.labels", "%s=%s is not a valid label", key, pod.Labels[key])
	}
	f.when(len(pod.Spec.Containers) == 0, "spec", "spec.containers is empty")
	f.oneOf(string(pod.Spec.RestartPolicy), "spec.restartPolicy", "Always", "OnFailure", "Never")
	volumes, containers := map[string]bool{}, map[string]bool{}
	for i, volume := range pod.Spec.Volumes {
		f.volume(volume, "spec.volumes."+strconv.Itoa(i), volumes)
	}
	for list, each := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, container := range each {
			at := fmt.Sprintf("spec.%s.%d", []string{"initContainers", "containers"}[list], i)
			f.when(container.Name == "" || container.Image == "", at, "a container needs both name and image")
			f.name(container.Name, "container", at, containers)
			f.container(container, at, volumes)
		}
	}
	return f
}

// chosen counts the alternatives that are set in a union.
func chosen(union any) (set int) {
	for _, field := range reflect.ValueOf(union).Fields() {
		if !field.IsNil() {
			set++
		}
	}
	return set
}

func (f *podFault) volume(volume corev1.Volume, at string, taken map[string]bool) {
	f.name(volume.Name, "volume", at, taken)
	f.when(chosen(volume.VolumeSource) > 1, at, "volume %q has several sources; a dash may be missing", volume.Name)
	if host := volume.HostPath; host != nil {
		f.when(host.Path == "", at, "volume %q has no hostPath.path", volume.Name)
		f.when(slices.Contains(strings.Split(host.Path, "/"), ".."), at+".hostPath.path", "the path of volume %q holds \"..\"", volume.Name)
		if host.Type != nil {
			f.oneOf(string(*host.Type), at+".hostPath.type", "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
		}
	}
}

func (f *podFault) container(container corev1.Container, at string, volumes map[string]bool) {
	f.when(container.Image != strings.TrimSpace(container.Image), at+".image", "the image's name starts or ends with a space")
	f.oneOf(string(container.ImagePullPolicy), at+".imagePullPolicy", "Always", "IfNotPresent", "Never")
	for _, port := range container.Ports {
		f.when(port.ContainerPort < 1 || port.ContainerPort > 65535, at+".ports", "containerPort %d is not from 1 to 65535", port.ContainerPort)
	}
	for i, variable := range container.Env {
		f.when(variable.Name == "", at+".env."+strconv.Itoa(i), "a variable has no name")
	}
	for _, name := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
		request, limit := container.Resources.Requests[name], container.Resources.Limits[name]
		f.when(request.Cmp(limit) > 0, at+".resources", "the request for %s, %s, is above its limit of %s", name, &request, &limit)
	}
	for i, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		name := []string{"livenessProbe", "readinessProbe", "startupProbe"}[i]
		f.when(probe != nil && chosen(probe.ProbeHandler) != 1, at+"."+name, "%s needs exactly one of httpGet, tcpSocket, grpc and exec", name)
	}
	paths := map[string]bool{}
	for i, mount := range container.VolumeMounts {
		where := at + ".volumeMounts." + strconv.Itoa(i)
		f.when(!volumes[mount.Name], where, "volumeMount %q names no volume", mount.Name)
		f.when(mount.MountPath == "", where, "volumeMount %q has no mountPath", mount.Name)
		f.when(paths[mount.MountPath], where, "%s is mounted twice", mount.MountPath)
		paths[mount.MountPath] = true
	}
}
