package runtime

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/release"
)

// pullErrorMaxAge is how long a pull error in the kubelet's log counts as current. The kubelet
// retries a failed pull at least every five minutes.
const pullErrorMaxAge = 6 * time.Minute

// imageAbsent is false if the runtime could not be asked.
func imageAbsent(image facts.Image) bool { return image.Present.OK() && !image.Present.Value }

// inDefaultNamespace reports whether an image is in containerd's default namespace, which CRI does not see.
func inDefaultNamespace(v *check.View, image facts.Image) bool {
	return slices.Contains(v.Node.Runtime.StrayImages, image.Name)
}

// imagesToPull lists the missing images that the node can only get by pulling them.
func imagesToPull(v *check.View) []facts.Image {
	if v.Node.Stage == facts.StageNotANode {
		return nil
	}
	// kubeadm's list follows its defaults, which the user may be about to override. A machine that
	// has a kube-proxy image was preloaded for a list of its own.
	preloaded := v.Intent.Config == nil && slices.ContainsFunc(v.Node.Images, func(image facts.Image) bool {
		return strings.Contains(image.Name, "/kube-proxy:") && image.Present.Value
	})
	return check.Filter(v.Node.Images, func(image facts.Image) bool {
		hasSubstitute := image.Sandbox && localPauseImage(v) != ""
		mayBeUnneeded := image.NeededBy == facts.KubeadmInit && preloaded
		avoidable := hasSubstitute || mayBeUnneeded || inDefaultNamespace(v, image)
		return imageAbsent(image) && !avoidable
	})
}

// localPauseImage returns the newest sandbox image on the node, or "".
func localPauseImage(v *check.View) string {
	newest := ""
	for _, name := range v.Node.Runtime.Images.Value { // only pause images are collected there
		if compareByTag(name, newest) > 0 {
			newest = name
		}
	}
	return newest
}

// compareByTag orders image names by the major and minor version in their tags, and then by name.
func compareByTag(a, b string) int {
	tagA := a[strings.LastIndexByte(a, ':')+1:]
	tagB := b[strings.LastIndexByte(b, ':')+1:]
	return cmp.Or(
		cmp.Compare(release.Major(tagA), release.Major(tagB)),
		cmp.Compare(release.Minor(tagA), release.Minor(tagB)),
		strings.Compare(a, b),
	)
}

// pullFailure returns the evidence that an image cannot be pulled, or nil if there is none.
func pullFailure(v *check.View, image facts.Image) []finding.Evidence {
	registry := findRegistry(v, image.Registry)
	reported := reportedPullError(v, image)
	if reported == nil && unreachable(v, registry) {
		last := registry.Endpoints[len(registry.Endpoints)-1]
		return []finding.Evidence{{Source: last.Target, Detail: last.Detail}}
	}
	if image.Registry == "" {
		return []finding.Evidence{{Source: image.Name, Detail: "is not a valid image name"}}
	}
	if lacking := notInRegistry(registry, image); reported == nil && lacking != nil {
		return lacking
	}

	// If the registry can be reached now, a network error is over and the next pull may succeed.
	// A TLS error is not: the runtime reads the trusted CAs only when it starts.
	if reported != nil && slices.ContainsFunc(registry.Endpoints, facts.Endpoint.OK) {
		reason, _ := pods.ClassifyPull(reported[0].Detail)
		if reason.OnTheWay() && reason != pods.PullTLS {
			return nil
		}
	}
	return reported
}

// notInRegistry returns evidence if each endpoint that answers has said that it lacks an image.
func notInRegistry(registry facts.Registry, image facts.Image) []finding.Evidence {
	var evidence []finding.Evidence
	for _, endpoint := range registry.Endpoints {
		if slices.Contains(endpoint.Lacks, image.Name) {
			evidence = append(evidence, finding.Evidence{Source: endpoint.Target, Detail: "has no such image (404 for its manifest)"})
		} else if !endpoint.Failed() {
			return nil
		}
	}
	return evidence
}

// reportedPullError returns an error about pulling an image on this node: from the diagnosis of a
// pod if there is one, or else from the kubelet's log.
func reportedPullError(v *check.View, image facts.Image) []finding.Evidence {
	// An error may name a Docker Hub image as the pod does, without these prefixes.
	name := strings.TrimPrefix(image.Name, "docker.io/")
	name = strings.TrimPrefix(name, "library/")

	for _, d := range slices.Backward(v.Diagnoses) {
		isPullError := d.Reason.IsPull() || d.Reason == pods.SandboxImage
		if !isPullError || len(d.Evidence) == 0 || !slices.Contains(d.Nodes, v.Node.Name) {
			continue
		}
		if strings.Contains(d.Summary+check.DiagnosisMessage(d), name) {
			return []finding.Evidence{{Source: d.Evidence[0].Source, Detail: pods.Innermost(d.Evidence[0].Detail)}}
		}
	}

	log := v.Node.Kubelet.Log
	for _, line := range slices.Backward(log.Lines) {
		if !strings.Contains(line.Text, name) || !v.RecentByNodeClock(pullErrorMaxAge, line.Time) {
			continue
		}
		if pods.MentionsPull(line.Text) || check.MentionsAny(line.Text, "failed to pull", "failed to get sandbox image") {
			return []finding.Evidence{{Source: log.Source, Detail: innermostLogError(line.Text)}}
		}
	}
	return nil
}

// innermostLogError strips a kubelet log line of its escaping, its wrapping errors and its trailing fields.
func innermostLogError(line string) string {
	unescaped := strings.ReplaceAll(line, `\`, "")
	detail, _, _ := strings.Cut(pods.Innermost(unescaped), `" pod=`)
	return strings.TrimRight(detail, `"`)
}
