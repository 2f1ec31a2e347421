package runtime

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
	"kdoctor/internal/release"
)

func ImageAbsent(image facts.Image) bool { return image.Present.OK() && !image.Present.Value }

// mustPull lists the missing images for which there is no way out but a pull.
func mustPull(v *check.View) []facts.Image {
	// kubeadm's list follows its defaults, which the user may be about to override. A machine
	// that holds kube-proxy's image was prepared for some list of its own.
	prepared := v.Intent.Config == nil && slices.ContainsFunc(v.Node.Images, func(image facts.Image) bool {
		return strings.Contains(image.Name, "/kube-proxy:") && image.Present.Value
	})
	return check.Filter(v.Node.Images, func(image facts.Image) bool {
		otherWay := image.Sandbox && localPause(v) != "" || slices.Contains(v.Node.Runtime.StrayImages, image.Name) || image.NeededBy == facts.KubeadmInit && prepared
		return ImageAbsent(image) && !otherWay && v.Node.Stage != facts.StageNotANode
	})
}

// localPause returns the newest sandbox image that the runtime holds, or "".
func localPause(v *check.View) string {
	tag := func(name string) string { return name[strings.LastIndexByte(name, ':')+1:] }
	return slices.MaxFunc(append([]string{""}, v.Node.Runtime.Images.Value...), func(a, b string) int {
		return cmp.Or(release.Major(tag(a))-release.Major(tag(b)), release.Minor(tag(a))-release.Minor(tag(b)), strings.Compare(a, b))
	})
}

func registry(v *check.View, host string) facts.Registry {
	for _, registry := range v.Node.Registries {
		if registry.Host == host {
			return registry
		}
	}
	return facts.Registry{Host: host}
}

func blocked(v *check.View, registry facts.Registry) bool {
	return len(registry.Endpoints) > 0 && !slices.ContainsFunc(registry.Endpoints, func(e facts.Endpoint) bool { return !e.Failed() && !unresolved(v, e) })
}

// pullFailure returns the proof that an image cannot be pulled, if there is any.
func pullFailure(v *check.View, image facts.Image) []finding.Evidence {
	registry, log := registry(v, image.Registry), v.Node.Kubelet.Log
	name := strings.TrimPrefix(strings.TrimPrefix(image.Name, "docker.io/"), "library/")
	var evidence []finding.Evidence
	for _, line := range log.Lines {
		if strings.Contains(line.Text, name) && check.MentionsAny(line.Text, "failed to pull", "failed to get sandbox image") && v.RecentByNodeClock(6*time.Minute, line.Time) {
			detail, _, _ := strings.Cut(pods.Innermost(strings.ReplaceAll(line.Text, `\`, "")), `" pod=`)
			evidence = []finding.Evidence{{Source: log.Source, Detail: strings.TrimRight(detail, `"`)}}
		}
	}
	for _, c := range v.Diagnoses {
		if (c.Reason.IsPull() || c.Reason == pods.SandboxImage) && slices.Contains(c.Nodes, v.Node.Name) && strings.Contains(c.Summary+check.DiagnosisMessage(c), name) && len(c.Evidence) > 0 {
			evidence = []finding.Evidence{{Source: c.Evidence[0].Source, Detail: pods.Innermost(c.Evidence[0].Detail)}}
		}
	}
	switch {
	case blocked(v, registry) && evidence == nil:
		last := registry.Endpoints[len(registry.Endpoints)-1]
		return []finding.Evidence{{Source: last.Target, Detail: last.Detail}}
	case image.Registry == "":
		return []finding.Evidence{{Source: image.Name, Detail: "is not a valid image name"}}
	case evidence != nil && slices.ContainsFunc(registry.Endpoints, func(e facts.Endpoint) bool { return e.OK() }):
		// The way there works now, so the next try may well succeed. Only the daemon's trust in CAs is read at its start.
		if reason, _ := pods.ClassifyPull(evidence[0].Detail); reason.OnTheWay() && reason != pods.PullTLS {
			return nil
		}
	}
	return evidence
}

func RuntimeSandboxImage() check.Check {
	return check.Check{
		ID: checkid.RuntimeSandboxImage, Title: "The runtime can get its sandbox image", Needs: check.NeedsLive, Run: judgeSandboxImage,
		Description: `Every pod starts from the pause image that the runtime's own configuration names; kubeadm's imageRepository does
			not change it. If that cannot be had, no container starts and kubeadm init times out.`,
		Method:    `The image named over CRI is absent and cannot be pulled, while another pause image is on the node. A version that merely differs from kubeadm's is fine.`,
		ManualFix: `Set sandbox_image (config version 2), pinned_images.sandbox (3 and 4) or CRI-O's pause_image, and restart the runtime.`,
	}
}

func judgeSandboxImage(v *check.View) []finding.Finding {
	i := slices.IndexFunc(v.Node.Images, func(image facts.Image) bool { return image.Sandbox })
	switch {
	case !v.Node.Runtime.Images.OK():
		return check.Single(v.UnknownWithoutRuntime(""))
	case i < 0:
		return check.Single(check.Skip("", "%s does not name its sandbox image", v.RuntimeName()))
	}
	image, local := v.Node.Images[i], localPause(v)
	proof := pullFailure(v, image)
	switch {
	case !ImageAbsent(image):
		return check.Single(check.Pass(image.Name, "%s is on the node", image.Name))
	case proof == nil:
		return check.Single(check.Pass(image.Name, "%s is not on the node yet, and nothing shows that it cannot be pulled", image.Name))
	case local == "" || slices.Contains(v.Node.Runtime.StrayImages, image.Name):
		return check.Single(check.Skip(image.Name, "%s is missing, and the node has no other to use instead", image.Name))
	}
	f := check.Fail(image.Name, "%s wants the sandbox image %s, which cannot be pulled", v.RuntimeName(), image.Name).
		WithEvidence(v.RuntimeSetting(facts.SandboxImage)...).WithEvidence(proof...).Evidencef("this node", "holds %s", local).Advise("Make %s use %s.", v.RuntimeName(), local)
	return check.Single(v.ChangeRuntime(f, "Use the sandbox image that is on the node", facts.SandboxImage, local))
}

func ImageNamespace() check.Check {
	return check.Check{
		ID: checkid.ImageNamespace, Title: "Imported images are where the kubelet looks", Needs: check.NeedsLive, Run: judgeImageNamespace,
		Description: `ctr imports into containerd's namespace "default" unless told otherwise. CRI sees only k8s.io.`,
		Method:      `An image that the node needs is absent over CRI, but ctr lists it in the default namespace.`,
		ManualFix:   `ctr -n default images export images.tar IMAGE && ctr -n k8s.io images import images.tar`,
	}
}

func judgeImageNamespace(v *check.View) []finding.Finding {
	stray := v.Node.Runtime.StrayImages
	if !v.Node.Runtime.Images.OK() {
		return check.Single(v.UnknownWithoutRuntime(""))
	}
	f := check.Warn("default", "Images that the node needs are in containerd's default namespace, where the kubelet does not look")
	for _, image := range v.Node.Images {
		if slices.Contains(stray, image.Name) && ImageAbsent(image) {
			if f = f.Evidencef(image.Name, "is in default, not in k8s.io").WithAliases(image.NeededBy, image.Name); pullFailure(v, image) != nil {
				f.Status = finding.Fail
			}
		}
	}
	if len(f.Evidence) == 0 {
		return nil
	}
	// Through a pipe, containerd 2 may cut the archive short.
	return check.Single(f.Advise("Run: ctr -n default images export images.tar %s && ctr -n k8s.io images import images.tar", strings.Join(stray, " ")))
}

func ImagePresent() check.Check {
	return check.Check{
		ID: checkid.ImagePresent, Title: "The images that the node needs are there, or can be pulled", Needs: check.NeedsLive, Run: judgeImages,
		Description: `The sandbox image, the static pods' images and those of kube-proxy, CoreDNS and the pod network must be on the node or in a registry that it can use.`,
		Method:      `The runtime's image list; for a missing one, the registry's probe and the kubelet's latest error about it.`,
		ManualFix:   `Correct the name, mend the way to the registry, or import the image: ctr -n k8s.io images import FILE.`,
	}
}

func judgeImages(v *check.View) []finding.Finding {
	if !v.Node.Runtime.Images.OK() {
		return check.Single(v.UnknownWithoutRuntime(""))
	}
	var findings []finding.Finding
	for _, image := range mustPull(v) {
		proof := pullFailure(v, image)
		if proof == nil {
			continue
		}
		f := check.Fail(image.Name, "%s cannot be pulled", image.Name).WithAliases(image.NeededBy).Evidencef(image.NeededBy, "needs it, and it is not on the node").WithEvidence(proof...)
		if image.Sandbox {
			f.Summary = "The sandbox image " + f.Summary
			f = f.WithEvidence(v.RuntimeSetting(facts.SandboxImage)...)
		} else if manifest := v.Node.Manifest(image.NeededBy); manifest != nil {
			f = f.Evidencef(manifest.Path, "image: %s", image.Name).Because(finding.About(image.NeededBy, checkid.ManifestDuplicate))
		}
		if image.Sibling != "" {
			f = f.Evidencef("this node", "holds %s", image.Sibling)
		}
		findings = append(findings, f.Advise("Correct the image's name, or import it with: ctr -n k8s.io images import FILE").
			Because(finding.About(image.Registry, checkid.DNSResolver, checkid.RegistryReachable)))
	}
	return check.OrDefault(findings, check.Pass("", "%d of %s are on the node", len(v.Node.Images)-len(check.Filter(v.Node.Images, ImageAbsent)), check.CountOf(len(v.Node.Images), "needed image")))
}
