package gather

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

type pulls struct {
	images     []facts.Image
	registries []facts.Registry
	answers    []facts.DNSAnswer
}

// readPulls lists the images that the node needs, and tries the registries that they come from.
func (g *gatherer) readPulls(ctx context.Context, base files, kubeadm facts.Program, runtime facts.Runtime, listed func() []corev1.Pod) pulls {
	var found pulls
	var hosts []string
	need := func(name, by string) {
		full, registry := facts.ImageName(name)
		if name == "" || slices.ContainsFunc(found.images, func(image facts.Image) bool { return image.Name == full }) {
			return
		}
		found.images = append(found.images, facts.Image{Name: full, NeededBy: by, Registry: registry, Sandbox: by == facts.EveryPod})
		if registry != "" && !slices.Contains(hosts, registry) {
			hosts = append(hosts, registry)
		}
	}
	need(cmp.Or(runtime.CRI.Value.SandboxImage, runtime.Config.Settings.Value(facts.SandboxImage)), facts.EveryPod)
	for _, manifest := range base.node.Manifests {
		for _, image := range manifest.Images {
			if !manifest.Shadowed {
				need(image, manifest.Component)
			}
		}
	}
	if kubeadm.Version != "" && !base.node.Initialized() && base.join.Endpoint == "" {
		for _, image := range g.reader.InitImages(ctx, kubeadm, base.config) {
			need(image, facts.KubeadmInit)
		}
	}
	// The registries known so far need not wait for the API server.
	first := g.tryRegistries(ctx, hosts, runtime, base.node.Resolver)
	tried, pods := len(hosts), listed()
	for i, pod := range pods {
		if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; pod.Spec.NodeName == base.node.Name && facts.Essential(&pods[i]) && !mirror {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				need(container.Image, facts.OwnerOf(&pods[i]).Name)
			}
		}
	}
	later := g.tryRegistries(ctx, hosts[tried:], runtime, base.node.Resolver).get()
	found.registries, found.answers = slices.Concat(first.get().registries, later.registries), slices.Concat(first.get().answers, later.answers)
	question := func(answer facts.DNSAnswer) string { return answer.Name + answer.Target }
	slices.SortStableFunc(found.answers, func(a, b facts.DNSAnswer) int { return strings.Compare(question(a), question(b)) })
	found.answers = slices.CompactFunc(found.answers, func(a, b facts.DNSAnswer) bool { return question(a) == question(b) })
	return found
}

func (g *gatherer) tryRegistries(ctx context.Context, hosts []string, runtime facts.Runtime, resolver facts.Resolver) *future[pulls] {
	return start(g.tasks, "nameservers and registries", func() (found pulls) {
		if len(hosts) > 0 {
			found.registries, found.answers = g.reader.Registries(ctx, hosts, runtime, resolver)
		}
		return found
	})
}

// finishImages marks which of the needed images the runtime holds.
func (g *gatherer) finishImages(ctx context.Context) {
	runtime, missing := &g.node.Runtime, false
	var held []string
	for _, name := range runtime.Images.Value {
		full, _ := facts.ImageName(name)
		held = append(held, full)
	}
	for i, image := range g.node.Images {
		g.node.Images[i].Present = facts.Fact[bool]{Outcome: runtime.Images.Outcome, Value: slices.Contains(held, image.Name)}
		program, _, _ := strings.Cut(path.Base(image.Name), ":")
		if j := slices.IndexFunc(held, func(name string) bool { return strings.HasPrefix(path.Base(name), program+":") }); j >= 0 &&
			!g.node.Images[i].Present.Value && facts.IsControlPlane(image.NeededBy) {
			g.node.Images[i].Sibling = held[j]
		}
		missing = missing || runtime.Images.OK() && !g.node.Images[i].Present.Value
	}
	// The names of users' own images are nobody's business in a shared snapshot.
	runtime.Images.Value = slices.DeleteFunc(held, func(name string) bool { return !facts.IsPauseImage(name) })
	if known := *runtime; missing {
		late, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*grace)
		defer cancel()
		for _, name := range start(g.tasks, "ctr", func() []string { return g.reader.StrayImages(late, known) }).get() {
			if slices.ContainsFunc(g.node.Images, func(image facts.Image) bool { return image.Name == name }) {
				runtime.StrayImages = append(runtime.StrayImages, name)
			}
		}
	}
}
