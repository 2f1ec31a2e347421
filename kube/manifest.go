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

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/task"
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
	manifests := task.Map(r.manifestFiles(paths), r.manifest)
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

// manifestFiles admits the smallest files first, so that large strays never displace the control plane.
func (r Reader) manifestFiles(paths []string) []facts.File {
	var files []facts.File
	for _, path := range paths {
		name := filepath.Base(path)
		if file := r.FS.Stat(path); name[0] != '.' && (!file.Mode.IsDir() || componentOfFile(name) != "") {
			files = append(files, file)
		}
	}
	slices.SortStableFunc(files, func(a, b facts.File) int { return cmp.Compare(a.Size, b.Size) })
	batch := r.FS.Batch(12)
	for i := range files {
		batch.Admit(&files[i])
	}
	slices.SortFunc(files, func(a, b facts.File) int { return strings.Compare(a.Path, b.Path) })
	return files
}

func componentOfFile(name string) string {
	for _, component := range facts.ControlPlane() {
		if strings.HasPrefix(name, component+".") {
			return component
		}
	}
	return ""
}

func (r Reader) manifest(file facts.File) facts.Manifest {
	var data []byte
	path := file.Path
	if file.State != facts.Failed {
		data, file = r.FS.Read(path)
	}
	manifest := facts.Manifest{File: file, Component: componentOfFile(filepath.Base(path))}
	if !file.OK() {
		return manifest
	}
	var pod corev1.Pod
	manifest.UnknownKeys, manifest.Outcome = conf.DecodeKind(path, data, &pod, "v1", "Pod")
	positions := conf.ParseYAML(data)
	if fault := invalidPod(&pod); manifest.OK() && fault.problem != "" {
		manifest.Outcome = facts.Outcome{State: facts.Invalid, Error: redact.Line(fault.problem), ErrorLine: positions.Line(fault.where...)}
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
		if !namesFileToRead(flag) {
			continue
		}
		if last, _ := manifest.Flags.Get(flag.Name); last == flag {
			manifest.Paths = append(manifest.Paths, r.follow(manifest.Mounts, flag))
		}
	}
	var variables facts.Settings
	for i, variable := range container.Env {
		line := positions.Line(append(at, "env", strconv.Itoa(i))...)
		variables = append(variables, facts.Setting{Name: variable.Name, Value: variable.Value, Source: path, Line: line})
	}
	manifest.Proxy, manifest.HealthURL = proc.PublicProxy(variables), probeURL(container, cmp.Or(container.LivenessProbe, container.StartupProbe))
	manifest.StartupURL = probeURL(container, container.StartupProbe)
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

func probeURL(container corev1.Container, probe *corev1.Probe) string {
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
