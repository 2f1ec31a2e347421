package follow

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/lead"
)

// maxDocumentBytes is far above any configuration that a person has written.
const maxDocumentBytes = 256 << 10

// program is where a program runs, and all that configures it.
type program struct {
	entries []lead.Entry
	// nodeEntries configure the runtime and the kubelet, and so count for what these say about a pod.
	nodeEntries []lead.Entry

	isLocal     bool // it runs on this node
	isPod       bool
	hostNetwork bool
	mounts      []facts.Mount
}

func (p program) entriesFor(e facts.ProgramError) []lead.Entry {
	if e.OnHost {
		return slices.Concat(p.entries, p.nodeEntries)
	}
	return p.entries
}

// onNode returns where on this node a path of the program is. It is empty if only the program can see it.
func (p program) onNode(path string) (onNode string, mounted bool) {
	switch {
	case !p.isLocal:
		return "", false
	case !p.isPod:
		return path, true
	}
	return facts.HostPath(p.mounts, path)
}

func (f Follower) describe(ctx context.Context, report lead.Report) program {
	node := &f.Snapshot.Node
	p := program{isLocal: true, hostNetwork: true}
	switch {
	case report.Pod != nil:
		p = f.describeAddon(ctx, report.Pod)
	case report.Program == facts.KubeletName:
		p.entries = f.withNamedFiles(p, f.readAll(node.Kubelet.Files()))
	case report.Program == facts.RuntimeProgram:
		p.entries = f.readAll(runtimeFiles(node))
	case report.Program == facts.SandboxProgram:
		p.entries = f.readAll(slices.Concat(runtimeFiles(node), cniFiles(node), node.Kubelet.Files()))
	default:
		manifest := node.Manifest(report.Program)
		p.isPod = true
		p.mounts = manifest.Mounts
		p.entries = f.withNamedFiles(p, f.read(manifest.Path, manifest.Path))
	}
	if p.isPod && p.isLocal {
		p.nodeEntries = f.readAll(slices.Concat(runtimeFiles(node), node.Kubelet.Files()))
	}
	return p
}

func runtimeFiles(node *facts.Node) []string {
	var paths []string
	for _, file := range node.Runtime.Config.Files {
		paths = append(paths, file.Path)
	}
	return paths
}

func cniFiles(node *facts.Node) []string {
	if active := node.CNI.Active(node.Runtime.Kind); active != nil {
		return []string{active.Path}
	}
	return nil
}

func (f Follower) readAll(paths []string) []lead.Entry {
	var entries []lead.Entry
	for _, path := range paths {
		entries = append(entries, f.read(path, path)...)
	}
	return entries
}

// read returns the entries of a file, which its program knows by a name.
func (f Follower) read(path, name string) []lead.Entry {
	if f.Run.FS.Stat(path).Size > maxDocumentBytes {
		return nil
	}
	data, file := f.Run.FS.Read(path)
	return lead.Entries(&lead.Document{Source: path, Name: name, Text: string(data), Changed: file.Changed})
}

// withNamedFiles adds the files of configuration that the entries name, such as an audit policy or a kubeconfig.
func (f Follower) withNamedFiles(p program, entries []lead.Entry) []lead.Entry {
	const maxFiles = 16
	var names []string
	seen := map[string]bool{}
	for _, entry := range entries {
		seen[entry.Document.Source] = true
		names = append(names, entry.Paths()...)
	}
	for _, name := range names {
		path, mounted := p.onNode(name)
		isConfig := slices.Contains([]string{".yaml", ".yml", ".json", ".conf", ".kubeconfig"}, filepath.Ext(name))
		if mounted && isConfig && !seen[path] && len(seen) < maxFiles {
			seen[path] = true
			entries = append(entries, f.read(path, name)...)
		}
	}
	return entries
}

// describeAddon reads a pod again, since a snapshot keeps neither its arguments nor its volumes, and its ConfigMaps.
func (f Follower) describeAddon(ctx context.Context, trimmed *corev1.Pod) program {
	p := program{isPod: true, isLocal: trimmed.Spec.NodeName == f.Snapshot.Node.Name, hostNetwork: trimmed.Spec.HostNetwork}
	var pod corev1.Pod
	if f.Client == nil || f.Client.Get(ctx, apiserver.Pods(trimmed.Namespace).Named(trimmed.Name), &pod) != nil {
		p.isLocal = false // without its volumes, nothing is known of its paths
		return p
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	spec, _ := yaml.Marshal(corev1.PodSpec{Containers: containers, Volumes: pod.Spec.Volumes}) // it was just decoded
	p.entries = lead.Entries(&lead.Document{Source: facts.OwnerOf(&pod).String(), Text: string(spec), NoLines: true})
	for _, volume := range pod.Spec.Volumes {
		p.mounts = append(p.mounts, mountsOf(volume, containers)...)
		if volume.ConfigMap != nil {
			p.entries = append(p.entries, f.readConfigMap(ctx, pod.Namespace, volume.ConfigMap.Name)...)
		}
	}
	return p
}

func mountsOf(volume corev1.Volume, containers []corev1.Container) []facts.Mount {
	var mounts []facts.Mount
	for _, container := range containers {
		for _, use := range container.VolumeMounts {
			if use.Name != volume.Name {
				continue
			}
			mount := facts.Mount{MountPath: use.MountPath}
			if volume.HostPath != nil {
				mount.Host.Path = filepath.Join(volume.HostPath.Path, use.SubPath)
			}
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

func (f Follower) readConfigMap(ctx context.Context, namespace, name string) []lead.Entry {
	var configMap corev1.ConfigMap
	if f.Client.Get(ctx, apiserver.ConfigMaps(namespace).Named(name), &configMap) != nil {
		return nil // the lead then only lacks its line
	}
	clockLead := f.Snapshot.Cluster.ServerTime.Sub(f.Snapshot.Taken)
	var entries []lead.Entry
	for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
		entries = append(entries, lead.Entries(&lead.Document{
			Source:  "ConfigMap " + namespace + "/" + name + ", " + key,
			Name:    key,
			Text:    configMap.Data[key],
			Changed: lastWritten(configMap.ObjectMeta).Add(-clockLead),
		})...)
	}
	return entries
}

func lastWritten(meta metav1.ObjectMeta) time.Time {
	last := meta.CreationTimestamp.Time
	for _, write := range meta.ManagedFields {
		if write.Time != nil && write.Time.After(last) {
			last = write.Time.Time
		}
	}
	return last
}
