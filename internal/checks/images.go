package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/stuck"
)

func absent(image facts.Image) bool { return image.Present.OK() && !image.Present.Value }

// mustPull lists the missing images for which there is no way out but a pull.
func (v *view) mustPull() []facts.Image {
	// kubeadm's list follows its defaults, which the user may be about to override. A machine
	// that holds kube-proxy's image was prepared for some list of its own.
	prepared := v.Intent.Config == nil && slices.ContainsFunc(v.Node.Images, func(image facts.Image) bool {
		return strings.Contains(image.Name, "/kube-proxy:") && image.Present.Value
	})
	return only(v.Node.Images, func(image facts.Image) bool {
		otherWay := image.Sandbox && v.localPause() != "" || slices.Contains(v.Node.Runtime.StrayImages, image.Name) || image.NeededBy == facts.KubeadmInit && prepared
		return absent(image) && !otherWay && v.Node.Stage != facts.StageNotANode
	})
}

// localPause returns the newest sandbox image that the runtime holds, or "".
func (v *view) localPause() string {
	tag := func(name string) string { return name[strings.LastIndexByte(name, ':')+1:] }
	return slices.MaxFunc(append([]string{""}, v.Node.Runtime.Images.Value...), func(a, b string) int {
		return cmp.Or(release.Major(tag(a))-release.Major(tag(b)), release.Minor(tag(a))-release.Minor(tag(b)), strings.Compare(a, b))
	})
}

func (v *view) registry(host string) facts.Registry {
	for _, registry := range v.Node.Registries {
		if registry.Host == host {
			return registry
		}
	}
	return facts.Registry{Host: host}
}

func (v *view) blocked(registry facts.Registry) bool {
	return len(registry.Endpoints) > 0 && !slices.ContainsFunc(registry.Endpoints, func(e facts.Endpoint) bool { return !e.Failed() && !v.unresolved(e) })
}

// pullFailure returns the proof that an image cannot be pulled, if there is any.
func (v *view) pullFailure(image facts.Image) []finding.Evidence {
	registry, log := v.registry(image.Registry), v.Node.Kubelet.Log
	name := strings.TrimPrefix(strings.TrimPrefix(image.Name, "docker.io/"), "library/")
	var evidence []finding.Evidence
	for _, line := range log.Lines {
		if strings.Contains(line.Text, name) && mentionsAny(line.Text, "failed to pull", "failed to get sandbox image") && v.within(6*time.Minute, line.Time) {
			detail, _, _ := strings.Cut(stuck.Innermost(strings.ReplaceAll(line.Text, `\`, "")), `" pod=`)
			evidence = []finding.Evidence{{Source: log.Source, Detail: strings.TrimRight(detail, `"`)}}
		}
	}
	for _, c := range v.cases {
		if (c.Reason.IsPull() || c.Reason == stuck.SandboxImage) && slices.Contains(c.Nodes, v.Node.Name) && strings.Contains(c.Summary+said(c), name) && len(c.Evidence) > 0 {
			evidence = []finding.Evidence{{Source: c.Evidence[0].Source, Detail: stuck.Innermost(c.Evidence[0].Detail)}}
		}
	}
	switch {
	case v.blocked(registry) && evidence == nil:
		last := registry.Endpoints[len(registry.Endpoints)-1]
		return []finding.Evidence{{Source: last.Target, Detail: last.Detail}}
	case image.Registry == "":
		return []finding.Evidence{{Source: image.Name, Detail: "is not a valid image name"}}
	case evidence != nil && slices.ContainsFunc(registry.Endpoints, func(e facts.Endpoint) bool { return e.OK() }):
		// The way there works now, so the next try may well succeed. Only the daemon's trust in CAs is read at its start.
		if reason, _ := stuck.ClassifyPull(evidence[0].Detail); reason.OnTheWay() && reason != stuck.PullTLS {
			return nil
		}
	}
	return evidence
}

func runtimeSandboxImage() Check {
	return Check{
		ID: checkid.RuntimeSandboxImage, Title: "The runtime can get its sandbox image", needs: live, run: judgeSandboxImage,
		Means: `Every pod starts from the pause image that the runtime's own configuration names; kubeadm's imageRepository does
			not change it. If that cannot be had, no container starts and kubeadm init times out.`,
		Proof:  `The image named over CRI is absent and cannot be pulled, while another pause image is on the node. A version that merely differs from kubeadm's is fine.`,
		ByHand: `Set sandbox_image (config version 2), pinned_images.sandbox (3 and 4) or CRI-O's pause_image, and restart the runtime.`,
	}
}

func judgeSandboxImage(v *view) []finding.Finding {
	i := slices.IndexFunc(v.Node.Images, func(image facts.Image) bool { return image.Sandbox })
	switch {
	case !v.Node.Runtime.Images.OK():
		return one(v.needsRuntime(""))
	case i < 0:
		return one(skip("", "%s does not name its sandbox image", v.runtimeName()))
	}
	image, local := v.Node.Images[i], v.localPause()
	proof := v.pullFailure(image)
	switch {
	case !absent(image):
		return one(pass(image.Name, "%s is on the node", image.Name))
	case proof == nil:
		return one(pass(image.Name, "%s is not on the node yet, and nothing shows that it cannot be pulled", image.Name))
	case local == "" || slices.Contains(v.Node.Runtime.StrayImages, image.Name):
		return one(skip(image.Name, "%s is missing, and the node has no other to use instead", image.Name))
	}
	f := fail(image.Name, "%s wants the sandbox image %s, which cannot be pulled", v.runtimeName(), image.Name).
		With(v.runtimeSetting(facts.SandboxImage)...).With(proof...).See("this node", "holds %s", local).Advise("Make %s use %s.", v.runtimeName(), local)
	return one(v.changeRuntime(f, "Use the sandbox image that is on the node", facts.SandboxImage, local))
}

func imageNamespace() Check {
	return Check{
		ID: checkid.ImageNamespace, Title: "Imported images are where the kubelet looks", needs: live, run: judgeImageNamespace,
		Means:  `ctr imports into containerd's namespace "default" unless told otherwise. CRI sees only k8s.io.`,
		Proof:  `An image that the node needs is absent over CRI, but ctr lists it in the default namespace.`,
		ByHand: `ctr -n default images export images.tar IMAGE && ctr -n k8s.io images import images.tar`,
	}
}

func judgeImageNamespace(v *view) []finding.Finding {
	stray := v.Node.Runtime.StrayImages
	if !v.Node.Runtime.Images.OK() {
		return one(v.needsRuntime(""))
	}
	f := warn("default", "Images that the node needs are in containerd's default namespace, where the kubelet does not look")
	for _, image := range v.Node.Images {
		if slices.Contains(stray, image.Name) && absent(image) {
			if f = f.See(image.Name, "is in default, not in k8s.io").Concerning(image.NeededBy, image.Name); v.pullFailure(image) != nil {
				f.Status = finding.Fail
			}
		}
	}
	if len(f.Evidence) == 0 {
		return nil
	}
	// Through a pipe, containerd 2 may cut the archive short.
	return one(f.Advise("Run: ctr -n default images export images.tar %s && ctr -n k8s.io images import images.tar", strings.Join(stray, " ")))
}

func imagePresent() Check {
	return Check{
		ID: checkid.ImagePresent, Title: "The images that the node needs are there, or can be pulled", needs: live, run: judgeImages,
		Means:  `The sandbox image, the static pods' images and those of kube-proxy, CoreDNS and the pod network must be on the node or in a registry that it can use.`,
		Proof:  `The runtime's image list; for a missing one, the registry's probe and the kubelet's latest error about it.`,
		ByHand: `Correct the name, mend the way to the registry, or import the image: ctr -n k8s.io images import FILE.`,
	}
}

func judgeImages(v *view) []finding.Finding {
	if !v.Node.Runtime.Images.OK() {
		return one(v.needsRuntime(""))
	}
	var findings []finding.Finding
	for _, image := range v.mustPull() {
		proof := v.pullFailure(image)
		if proof == nil {
			continue
		}
		f := fail(image.Name, "%s cannot be pulled", image.Name).Concerning(image.NeededBy).See(image.NeededBy, "needs it, and it is not on the node").With(proof...)
		if image.Sandbox {
			f.Summary = "The sandbox image " + f.Summary
			f = f.With(v.runtimeSetting(facts.SandboxImage)...)
		} else if manifest := v.Node.Manifest(image.NeededBy); manifest != nil {
			f = f.See(manifest.Path, "image: %s", image.Name).Because(finding.About(image.NeededBy, checkid.ManifestDuplicate))
		}
		if image.Sibling != "" {
			f = f.See("this node", "holds %s", image.Sibling)
		}
		findings = append(findings, f.Advise("Correct the image's name, or import it with: ctr -n k8s.io images import FILE").
			Because(finding.About(image.Registry, checkid.DNSResolver, checkid.RegistryReachable)))
	}
	return orElse(findings, pass("", "%d of %s are on the node", len(v.Node.Images)-len(only(v.Node.Images, absent)), count(len(v.Node.Images), "needed image")))
}
