package kubeadm

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// lastPod is a static pod as its manifest has it, or else as it last ran.
type lastPod struct {
	*corev1.Pod
	source   string
	isMirror bool
}

// findPods falls back on the mirror pod, which the kubelet cannot delete once the API server or etcd has stopped.
func (c *Config) findPods(ctx context.Context) {
	c.pods = map[string]*lastPod{}
	if c.node.Role == facts.RoleWorker {
		return
	}
	for _, component := range facts.ControlPlane() {
		if manifest := c.node.Manifest(component); manifest != nil {
			data, _ := c.fs.Read(manifest.Path)
			if pod := decodePod(data); pod != nil {
				c.pods[component] = &lastPod{Pod: pod, source: manifest.Path}
			}
			continue
		}
		var mirror corev1.Pod
		name := component + "-" + c.node.Name
		via, err := c.store.get(ctx, apiserver.Pods(metav1.NamespaceSystem).Named(name), &mirror)
		if err == nil && len(mirror.Spec.Containers) > 0 {
			c.pods[component] = &lastPod{Pod: &mirror, source: "the mirror pod " + name + via, isMirror: true}
		}
	}
}

// decodePod returns nil for what is no pod.
func decodePod(data []byte) *corev1.Pod {
	var pod corev1.Pod
	if yaml.Unmarshal(data, &pod) != nil || len(pod.Spec.Containers) == 0 {
		return nil
	}
	return &pod
}

// flag returns a component's flag and its source, or "" if either is not there.
func (c *Config) flag(component, name string) (value, source string) {
	pod := c.pods[component]
	if pod == nil {
		return "", ""
	}
	return flagsOf(pod.Pod).last(name), "--" + name + " in " + pod.source
}

// flags has every value of each flag, since some may be repeated.
type flags map[string][]string

func (f flags) last(name string) string {
	values := f[name]
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func flagsOf(pod *corev1.Pod) flags {
	container := pod.Spec.Containers[0]
	return parseFlags(slices.Concat(container.Command, container.Args))
}

func parseFlags(words []string) flags {
	parsed := flags{}
	for i, word := range words {
		if !strings.HasPrefix(word, "-") {
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if !hasValue {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		parsed[name] = append(parsed[name], value)
	}
	return parsed
}

// volume is a hostPath volume together with its mount.
type volume struct {
	corev1.VolumeMount
	host corev1.HostPathVolumeSource
}

func volumesOf(pod *corev1.Pod) []volume {
	var volumes []volume
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		for _, source := range pod.Spec.Volumes {
			if source.Name == mount.Name && source.HostPath != nil {
				volumes = append(volumes, volume{VolumeMount: mount, host: *source.HostPath})
			}
		}
	}
	return volumes
}

// hostPathOf returns "" for a path that is on no hostPath volume.
func hostPathOf(pod *corev1.Pod, inside string) string {
	var mounts []facts.Mount
	for _, v := range volumesOf(pod) {
		mounts = append(mounts, facts.Mount{MountPath: v.MountPath, Host: facts.File{Path: v.host.Path}})
	}
	if path, mounted := facts.HostPath(mounts, inside); mounted {
		return path
	}
	return ""
}

// splitImage returns what kubeadm calls the imageRepository, and the tag.
func splitImage(image string) (repository, tag string) {
	slash := strings.LastIndexByte(image, '/')
	_, tag, _ = strings.Cut(image[slash+1:], ":")
	return image[:max(slash, 0)], tag
}

// isProxyVariable reports whether kubeadm copies a variable from its own environment into the manifests.
func isProxyVariable(variable corev1.EnvVar) bool {
	return strings.HasSuffix(strings.ToLower(variable.Name), "_proxy")
}
