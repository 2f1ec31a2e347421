package host

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/proc"
)

// Registries starts the collectors that list the images which the node needs, see which of them it has,
// and try the registries that they come from. initImages are those that kubeadm init would pull.
func Registries(
	ctx context.Context,
	run *collect.Run,
	node *facts.Node,
	runtime *collect.Result[facts.Runtime],
	initImages *collect.Result[[]string],
	cluster *collect.Result[facts.Cluster],
) {
	r := reader(run.Target)
	// The registries matter most when the runtime or the API server is silent, so neither is awaited for long.
	limit := collect.FirstThird(ctx)
	local := collect.Start(run, facts.FromImages, func() imageList {
		return localImages(node, runtime.WaitUntil(limit), initImages.Wait())
	})
	all := collect.Start(run, facts.FromImages, func() imageList {
		return local.Wait().withAddons(node.Name, cluster.WaitUntil(limit).Pods.Value)
	}).Store(func(s *facts.Snapshot, needed imageList) { s.Node.Images = needed.marked(runtime.Wait().Images) })

	probeAll := func(hosts []string) (registryProbes, bool) {
		known := runtime.WaitUntil(limit)
		watch := run.Stopwatch()
		var toPull []facts.Image // in a cluster, the kubelet's own errors say what cannot be pulled
		if !node.Initialized() {
			toPull = slices.DeleteFunc(local.Wait().marked(known.Images), func(image facts.Image) bool { return image.Present.Value })
		}
		probes := r.probeRegistries(ctx, hosts, toPull, known, node.Resolver)
		probes.withoutEnvironment = len(hosts) > 0 && known.CRI.State == facts.NotCollected
		return probes, len(hosts) == 0 || !watch.CutShort(ctx)
	}
	collect.Try(run, facts.FromRegistries, func() (registryProbes, bool) {
		return probeAll(local.Wait().registries())
	}).Store(storeRegistries)
	collect.Try(run, facts.FromRegistries, func() (registryProbes, bool) {
		probed := local.Wait().registries()
		rest := slices.DeleteFunc(all.Wait().registries(), func(host string) bool { return slices.Contains(probed, host) })
		return probeAll(rest)
	}).Store(storeRegistries)

	collect.Try(run, facts.FromCtr, func() ([]string, bool) { return r.strayImages(ctx, runtime.Wait(), all.Wait()) }).
		Store(func(s *facts.Snapshot, stray []string) { s.Node.Runtime.StrayImages = stray })
}

func storeRegistries(s *facts.Snapshot, probes registryProbes) {
	// The runtime was slow to name its process, so the probes did not take its way.
	if probes.withoutEnvironment && s.Node.Runtime.CRI.OK() && s.Node.Runtime.Proxy.Value.Set() {
		s.MarkUnfinished(facts.FromRegistries, collect.TimedOut)
		return
	}
	s.Node.Registries = append(s.Node.Registries, probes.registries...)
	// Behind one proxy, both batches of registries ask for the same name.
	answers := slices.Concat(s.Node.Resolver.Answers, probes.answers)
	question := func(answer facts.DNSAnswer) string { return answer.Name + answer.Target }
	slices.SortStableFunc(answers, func(a, b facts.DNSAnswer) int { return strings.Compare(question(a), question(b)) })
	s.Node.Resolver.Answers = slices.CompactFunc(answers, func(a, b facts.DNSAnswer) bool { return question(a) == question(b) })
}

// imageList holds each image once, with the first that needs it.
type imageList []facts.Image

func (l imageList) has(fullName string) bool {
	return slices.ContainsFunc(l, func(image facts.Image) bool { return image.Name == fullName })
}

// with never writes to l, which other collectors may be reading.
func (l imageList) with(name, neededBy string) imageList {
	full, registry := facts.ImageName(name)
	if name == "" || l.has(full) {
		return l
	}
	image := facts.Image{Name: full, NeededBy: neededBy, Registry: registry, Sandbox: neededBy == facts.EveryPod}
	return append(slices.Clip(l), image)
}

// localImages lists what is known without the API server.
func localImages(node *facts.Node, runtime facts.Runtime, initImages []string) imageList {
	sandbox := cmp.Or(runtime.CRI.Value.SandboxImage, runtime.Config.Settings.Value(facts.SandboxImage))
	images := imageList(nil).with(sandbox, facts.EveryPod)
	for _, manifest := range node.Manifests {
		if manifest.Shadowed {
			continue
		}
		for _, image := range manifest.Images {
			images = images.with(image, manifest.Component)
		}
	}
	for _, image := range initImages {
		images = images.with(image, facts.KubeadmInit)
	}
	return images
}

// withAddons adds the images of CoreDNS, kube-proxy and the CNI plugin on this node.
func (l imageList) withAddons(nodeName string, pods []corev1.Pod) imageList {
	for i := range pods {
		pod := &pods[i]
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if pod.Spec.NodeName != nodeName || mirror || !facts.Essential(pod) {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			l = l.with(container.Image, facts.OwnerOf(pod).Name)
		}
	}
	return l
}

func (l imageList) registries() []string {
	var hosts []string
	for _, image := range l {
		if image.Registry != "" && !slices.Contains(hosts, image.Registry) {
			hosts = append(hosts, image.Registry)
		}
	}
	return hosts
}

// marked returns a copy that says which of the images the runtime has.
func (l imageList) marked(pulled facts.Fact[[]string]) []facts.Image {
	names := fullNames(pulled.Value)
	images := slices.Clone(l)
	for i := range images {
		image := &images[i]
		image.Present = facts.Fact[bool]{Outcome: pulled.Outcome, Value: slices.Contains(names, image.Name)}
		if !image.Present.Value && facts.IsControlPlane(image.NeededBy) {
			image.Sibling = siblingOf(image.Name, names)
		}
	}
	return images
}

// siblingOf finds the same program under another tag or registry, which hints at a typo in a manifest.
func siblingOf(image string, names []string) string {
	program, _, _ := strings.Cut(path.Base(image), ":")
	for _, name := range names {
		if strings.HasPrefix(path.Base(name), program+":") {
			return name
		}
	}
	return ""
}

func fullNames(names []string) []string {
	var all []string
	for _, name := range names {
		full, _ := facts.ImageName(name)
		all = append(all, full)
	}
	return all
}

func pauseImages(names []string) []string {
	return slices.DeleteFunc(fullNames(names), func(name string) bool { return !facts.IsPauseImage(name) })
}

// strayImages finds needed images in containerd's default namespace. ctr puts them there unless told
// otherwise, and CRI does not look there.
func (r reader) strayImages(ctx context.Context, runtime facts.Runtime, needed imageList) (stray []string, finished bool) {
	if runtime.Kind != facts.Containerd || !runtime.Images.OK() {
		return nil, true
	}
	anyMissing := slices.ContainsFunc(needed.marked(runtime.Images), func(image facts.Image) bool { return !image.Present.Value })
	ctr := r.FS.Which("ctr")
	if !anyMissing || ctr == "" {
		return nil, true
	}
	// Without the list, the image is merely reported as missing.
	output, _ := proc.Output(ctx, ctr, "--address", runtime.Socket, "--namespace", "default", "images", "list", "--quiet")
	stray = slices.DeleteFunc(strings.Fields(string(output)), func(name string) bool { return !needed.has(name) })
	return stray, !collect.Expired(ctx)
}
