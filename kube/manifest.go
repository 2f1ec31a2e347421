package kube

import (
	"cmp"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/task"
)

// maxManifestMebibytes bounds all manifests together.
const maxManifestMebibytes = 12

// manifests reads every file that the kubelet would load. If its directory has no control plane
// while kubeadm's does, kubeadm's is read instead, so that the mismatch can be reported.
func (r reader) manifests(staticPodPath string) (facts.File, []facts.Manifest) {
	dir, manifests := r.manifestsIn(cmp.Or(staticPodPath, facts.ManifestDir))
	isControlPlane := func(m facts.Manifest) bool { return facts.IsControlPlane(m.Component) }
	if dir.Path != facts.ManifestDir && !slices.ContainsFunc(manifests, isControlPlane) {
		if usual, written := r.manifestsIn(facts.ManifestDir); slices.ContainsFunc(written, isControlPlane) {
			return usual, written
		}
	}
	return dir, manifests
}

func (r reader) manifestsIn(path string) (facts.File, []facts.Manifest) {
	path = filepath.Clean(path)
	paths, dir := r.FS.List(path)
	if file := r.FS.Stat(path); file.OK() && file.Mode.IsRegular() { // staticPodPath may name a single file
		paths = []string{path}
		dir = file
	}
	manifests := task.Map(r.manifestFiles(paths), r.manifest)

	// Of several files that define one pod, the kubelet runs the last in alphabetical order.
	winners := map[string]int{}
	for i, manifest := range manifests {
		if !manifest.OK() {
			continue
		}
		pod := manifest.Namespace + "/" + manifest.Name
		if earlier, ok := winners[pod]; ok {
			manifests[earlier].Shadowed = true
		}
		winners[pod] = i
	}
	return dir, manifests
}

// manifestFiles admits the smallest files first, so that large strays never displace the control plane.
func (r reader) manifestFiles(paths []string) []facts.File {
	var files []facts.File
	for _, path := range paths {
		name := filepath.Base(path)
		if name[0] == '.' { // the only files that the kubelet skips
			continue
		}
		// It skips directories too, but one in the place of a component's manifest is worth a finding.
		if file := r.FS.Stat(path); !file.Mode.IsDir() || componentOfFile(name) != "" {
			files = append(files, file)
		}
	}
	slices.SortStableFunc(files, func(a, b facts.File) int { return cmp.Compare(a.Size, b.Size) })
	batch := r.FS.Batch(maxManifestMebibytes)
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

func (r reader) manifest(file facts.File) facts.Manifest {
	var data []byte
	path := file.Path
	if file.State != facts.Failed { // else it was not admitted
		data, file = r.FS.Read(path)
	}
	// Of a broken file, only its name tells which component is missing.
	manifest := facts.Manifest{File: file, Component: componentOfFile(filepath.Base(path))}
	if !file.OK() {
		return manifest
	}
	var pod corev1.Pod
	manifest.UnknownKeys, manifest.Outcome = conf.DecodeKind(path, data, &pod, "v1", "Pod")
	if !manifest.OK() {
		return manifest
	}
	positions := conf.ParseYAML(data)
	if fault := validatePod(&pod); fault.problem != "" {
		line := positions.Line(fault.where...)
		manifest.Outcome = facts.Outcome{State: facts.Invalid, Error: redact.Line(fault.problem), ErrorLine: line}
		return manifest
	}
	r.describePod(&manifest, &pod, positions)
	return manifest
}

func (r reader) describePod(manifest *facts.Manifest, pod *corev1.Pod, positions conf.YAML) {
	encoded, _ := pod.Marshal() // what was decoded always encodes
	manifest.Digest = redact.Digest(encoded)
	manifest.Name = pod.Name
	manifest.Namespace = cmp.Or(pod.Namespace, "default")
	manifest.References = apiReferences(pod)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		manifest.Images = append(manifest.Images, redact.Line(container.Image))
	}

	index, component := mainContainer(pod)
	container := pod.Spec.Containers[index]
	// at places an item of one of the container's lists in the file.
	at := func(list string, item int, name, value string) facts.Setting {
		line := positions.Line("spec", "containers", strconv.Itoa(index), list, strconv.Itoa(item))
		return facts.Setting{Name: name, Value: value, Source: manifest.Path, Line: line}
	}
	var words, variables facts.Settings
	for i, word := range container.Command {
		words = append(words, at("command", i, "", word))
	}
	for i, word := range container.Args {
		words = append(words, at("args", i, "", word))
	}
	for i, variable := range container.Env {
		variables = append(variables, at("env", i, variable.Name, variable.Value))
	}

	manifest.Component = component
	manifest.Container = container.Name
	manifest.Flags = conf.Flags(withoutShell(words, component))
	manifest.Mounts = r.mounts(pod, container, positions)
	manifest.Paths = r.filesNamedBy(manifest.Flags, manifest.Mounts)
	manifest.Proxy = proc.PublicProxy(variables)
	// kubeadm names no host in the probes of a component that listens on every address.
	host := ""
	if bound := net.ParseIP(manifest.Flags.Value("bind-address")); pod.Spec.HostNetwork && bound.IsUnspecified() {
		host = bound.String()
	}
	manifest.HealthURL = probeURL(container, cmp.Or(container.LivenessProbe, container.StartupProbe), host)
	manifest.StartupURL = probeURL(container, container.StartupProbe, host)
	manifest.ReadyURL = probeURL(container, container.ReadinessProbe, host)
	if !facts.IsControlPlane(component) {
		maskForeign(manifest)
	}
}

// maskForeign is for programs of which kdoctor does not know what --server or a probe's query may hold.
func maskForeign(manifest *facts.Manifest) {
	for i, flag := range manifest.Flags {
		manifest.Flags[i].Value = redact.ByShape(flag.Value)
	}
	for _, url := range []*string{&manifest.HealthURL, &manifest.StartupURL, &manifest.ReadyURL} {
		if strings.Contains(*url, "?") { // a probe without its query might fail, so none is made
			*url = ""
		}
	}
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

// apiReferences names the kinds of API objects that a pod refers to, which a static pod may not.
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
		note(volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil, "PersistentVolumeClaim")
		note(volume.CSI != nil, "CSIDriver")
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			note(source.Secret != nil, "Secret")
			note(source.ConfigMap != nil, "ConfigMap")
			note(source.ServiceAccountToken != nil, "ServiceAccount")
			note(source.ClusterTrustBundle != nil, "ClusterTrustBundle")
			note(source.PodCertificate != nil, "PodCertificateRequest")
		}
	}
	note(len(pod.Spec.ResourceClaims) > 0, "ResourceClaim")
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

// probeURL returns "" if neither the probe nor the caller names a host: that goes to the pod's own address.
func probeURL(container corev1.Container, probe *corev1.Probe, host string) string {
	if probe == nil || probe.HTTPGet == nil || probe.HTTPGet.Host == "" && host == "" {
		return ""
	}
	port := probe.HTTPGet.Port.String()
	for _, named := range container.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	scheme := strings.ToLower(string(cmp.Or(probe.HTTPGet.Scheme, corev1.URISchemeHTTP)))
	address := hostPort(cmp.Or(probe.HTTPGet.Host, host), port)
	return redact.Line(scheme + "://" + address + "/" + strings.TrimPrefix(probe.HTTPGet.Path, "/"))
}

// hostPort turns an address to listen on into one to dial.
func hostPort(address, port string) string {
	if ip := net.ParseIP(address); ip != nil && ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	return net.JoinHostPort(address, port)
}
