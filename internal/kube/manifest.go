package kube

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/host"
	"kdoctor/internal/redact"
)

// Manifests reads every file that the kubelet would load. If its folder holds no control plane
// while kubeadm's does, kubeadm's is read instead, so that the mismatch can be reported.
func (r Reader) Manifests(staticPodPath string) (facts.File, []facts.Manifest) {
	dir, manifests := r.manifestsIn(cmp.Or(staticPodPath, facts.ManifestDir))
	isControlPlane := func(m facts.Manifest) bool { return facts.IsControlPlane(m.Component) }
	if dir.Path != facts.ManifestDir && !slices.ContainsFunc(manifests, isControlPlane) {
		if usual, written := r.manifestsIn(facts.ManifestDir); slices.ContainsFunc(written, isControlPlane) {
			return usual, written
		}
	}
	return dir, manifests
}

func (r Reader) manifestsIn(dir string) (facts.File, []facts.Manifest) {
	dir = filepath.Clean(dir)
	paths, folder := r.FS.List(dir)
	if single := r.FS.Stat(dir); single.OK() && single.Mode.IsRegular() {
		paths, folder = []string{dir}, single
	}
	manifests := inParallel(slices.DeleteFunc(paths, func(path string) bool {
		name := filepath.Base(path)
		return strings.HasPrefix(name, ".") || r.FS.Stat(path).Mode.IsDir() && componentOfFile(name) == ""
	}), r.manifest)
	winners := map[string]int{}
	for i, manifest := range manifests {
		if pod := manifest.Namespace + "/" + manifest.Name; manifest.OK() {
			if earlier, ok := winners[pod]; ok {
				manifests[earlier].Shadowed = true
			}
			winners[pod] = i
		}
	}
	return folder, manifests
}

func componentOfFile(name string) string {
	for _, component := range facts.ControlPlane() {
		if strings.HasPrefix(name, component+".") {
			return component
		}
	}
	return ""
}

func (r Reader) manifest(path string) facts.Manifest {
	data, file := r.FS.Read(path)
	manifest := facts.Manifest{File: file, Component: componentOfFile(filepath.Base(path))}
	if !file.OK() {
		return manifest
	}
	var pod corev1.Pod
	manifest.UnknownKeys, manifest.Outcome = conf.DecodeKind(path, data, &pod, "v1", "Pod")
	positions := conf.ParseYAML(data)
	if problem, where := invalidPod(&pod); manifest.OK() && problem != "" {
		manifest.Outcome = facts.Outcome{State: facts.Invalid, Error: redact.Line(problem), ErrorLine: positions.Line(where...)}
	}
	if !manifest.OK() {
		return manifest
	}
	encoded, _ := pod.Marshal()
	manifest.Digest = fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	manifest.Name, manifest.Namespace = pod.Name, cmp.Or(pod.Namespace, "default")
	index, component := mainContainer(&pod)
	container := pod.Spec.Containers[index]
	manifest.Component, manifest.Container, manifest.References = component, container.Name, apiReferences(&pod)
	for _, each := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		manifest.Images = append(manifest.Images, redact.Line(each.Image))
	}
	at := []string{"spec", "containers", strconv.Itoa(index)}
	manifest.Flags = conf.Flags(commandWords(path, container, positions, at))
	manifest.Mounts = r.mounts(&pod, container, positions)
	for _, flag := range manifest.Flags {
		if last, _ := manifest.Flags.Get(flag.Name); last == flag && namesFileToRead(flag) {
			manifest.Paths = append(manifest.Paths, r.follow(manifest.Mounts, flag))
		}
	}
	var variables facts.Settings
	for i, variable := range container.Env {
		line := positions.Line(append(at, "env", strconv.Itoa(i))...)
		variables = append(variables, facts.Setting{Name: variable.Name, Value: variable.Value, Source: path, Line: line})
	}
	manifest.Proxy, manifest.HealthURL = host.PublicProxy(variables), healthURL(container)
	return manifest
}

func commandWords(path string, container corev1.Container, positions conf.YAML, at []string) facts.Settings {
	var words facts.Settings
	for i, list := range [][]string{container.Command, container.Args} {
		for j, word := range list {
			line := positions.Line(append(at, []string{"command", "args"}[i], strconv.Itoa(j))...)
			words = append(words, facts.Setting{Value: word, Source: path, Line: line})
		}
	}
	return words
}

// mainContainer finds the container that runs a part of the control plane, and names that part.
func mainContainer(pod *corev1.Pod) (index int, component string) {
	for i, container := range pod.Spec.Containers {
		program := container.Name
		if len(container.Command) > 0 && facts.IsControlPlane(filepath.Base(container.Command[0])) {
			program = filepath.Base(container.Command[0])
		}
		// A second scheduler runs the same program under a name of its own.
		if program == pod.Name && facts.IsControlPlane(program) {
			return i, program
		}
	}
	return 0, pod.Name
}

// invalidPod applies the API's rules that edits by hand tend to break.
func invalidPod(pod *corev1.Pod) (problem string, where []string) {
	if len(validation.IsDNS1123Subdomain(pod.Name)) > 0 {
		return fmt.Sprintf("metadata.name %q is not a valid name", pod.Name), []string{"metadata"}
	}
	if len(pod.Spec.Containers) == 0 {
		return "spec.containers is empty", []string{"spec"}
	}
	volumes := map[string]bool{}
	for i, volume := range pod.Spec.Volumes {
		where = []string{"spec", "volumes", strconv.Itoa(i)}
		switch {
		case volumes[volume.Name]:
			return fmt.Sprintf("two volumes are named %q", volume.Name), where
		case len(validation.IsDNS1123Label(volume.Name)) > 0:
			return fmt.Sprintf("volume name %q is not lower-case letters, digits and dashes", volume.Name), where
		case volume.HostPath != nil && volume.HostPath.Path == "":
			return fmt.Sprintf("volume %q has no hostPath.path", volume.Name), where
		}
		volumes[volume.Name] = true
	}
	for i, container := range pod.Spec.Containers {
		where = []string{"spec", "containers", strconv.Itoa(i)}
		if container.Name == "" || container.Image == "" {
			return "a container needs both name and image", where
		}
		paths := map[string]bool{}
		for j, mount := range container.VolumeMounts {
			at := append(slices.Clip(where), "volumeMounts", strconv.Itoa(j))
			switch {
			case !volumes[mount.Name]:
				return fmt.Sprintf("volumeMount %q names no volume", mount.Name), at
			case mount.MountPath == "":
				return fmt.Sprintf("volumeMount %q has no mountPath", mount.Name), at
			case paths[mount.MountPath]:
				return fmt.Sprintf("%s is mounted twice", mount.MountPath), at
			}
			paths[mount.MountPath] = true
		}
	}
	return "", nil
}

func apiReferences(pod *corev1.Pod) []string {
	var found []string
	note := func(present bool, kind string) {
		if present && !slices.Contains(found, kind) {
			found = append(found, kind)
		}
	}
	note(pod.Spec.ServiceAccountName != "", "ServiceAccount")
	note(len(pod.Spec.ImagePullSecrets) > 0, "Secret")
	for _, volume := range pod.Spec.Volumes {
		note(volume.Secret != nil, "Secret")
		note(volume.ConfigMap != nil, "ConfigMap")
		note(volume.PersistentVolumeClaim != nil, "PersistentVolumeClaim")
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, source := range container.EnvFrom {
			note(source.SecretRef != nil, "Secret")
			note(source.ConfigMapRef != nil, "ConfigMap")
		}
		for _, variable := range container.Env {
			note(variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil, "Secret")
			note(variable.ValueFrom != nil && variable.ValueFrom.ConfigMapKeyRef != nil, "ConfigMap")
		}
	}
	return found
}

func healthURL(container corev1.Container) string {
	probe := cmp.Or(container.LivenessProbe, container.StartupProbe)
	if probe == nil || probe.HTTPGet == nil || probe.HTTPGet.Host == "" {
		return ""
	}
	port := probe.HTTPGet.Port.String()
	for _, named := range container.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	scheme := strings.ToLower(string(cmp.Or(probe.HTTPGet.Scheme, corev1.URISchemeHTTP)))
	return redact.Line(scheme + "://" + hostPort(probe.HTTPGet.Host, port) + "/" + strings.TrimPrefix(probe.HTTPGet.Path, "/"))
}

func hostPort(address, port string) string {
	if ip := net.ParseIP(address); ip != nil && ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	return net.JoinHostPort(address, port)
}
