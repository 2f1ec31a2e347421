package pods

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// proxyRefusal matches a proxy's answer to CONNECT, of which Go's client keeps only the words after the status code.
var proxyRefusal = regexp.MustCompile(`(Head|Get) \\?"https://[^"]*": [A-Z][a-z]`)

// pullError is one way in which a pull fails.
type pullError struct {
	reason      Reason
	description string
	substrings  []string // of the runtime's message, in lower case
}

// pullErrors is in order of precedence: a failed lookup also says "dial tcp", and a missing platform "not found".
func pullErrors() []pullError {
	return []pullError{{
		reason:      PullProxy,
		description: "the proxy returns an error or cannot be reached",
		substrings:  []string{"proxyconnect", "proxy authentication required", ": bad gateway"},
	}, {
		reason:      PullDNS,
		description: "the registry's name does not resolve",
		substrings:  []string{": lookup ", "no such host"},
	}, {
		reason:      PullTLS,
		description: "the TLS handshake with the registry fails",
		substrings:  []string{"x509:", "tls:", "http response to https client"},
	}, {
		reason:      RateLimit,
		description: "the registry's rate limit is reached",
		substrings:  []string{"toomanyrequests", "too many requests", "rate limit"},
	}, {
		reason:      Architecture,
		description: "it is not built for the node's CPU architecture",
		substrings:  []string{"no match for platform", "no matching manifest", "no image found in"},
	}, {
		reason:      NeedsLogin,
		description: "the registry requires credentials, or the repository does not exist",
		substrings: []string{
			"unauthorized", "access denied", "authorization failed", "no basic auth", "403 forbidden",
			"authentication required", "denied:",
		},
	}, {
		reason:      NoSuchImage,
		description: "the registry has no such repository or tag",
		substrings:  []string{"not found", "manifest unknown", "name unknown"},
	}, {
		reason:      PullNetwork,
		description: "the registry cannot be reached",
		substrings:  []string{"dial tcp", "timeout", "connection reset", "deadline exceeded", ": eof"},
	}}
}

// ClassifyPull tells the failures to pull an image apart by the runtime's message.
func ClassifyPull(message string) (reason Reason, description string) {
	if proxyRefusal.MatchString(message) {
		return PullProxy, "the proxy refuses the connection"
	}
	message = strings.ToLower(message)
	for _, known := range pullErrors() {
		if containsAny(message, known.substrings...) {
			return known.reason, known.description
		}
	}
	return PullOther, "the pull fails"
}

// MentionsPull reports whether an error is about a pull, in the words of containerd, cri-dockerd or CRI-O.
func MentionsPull(message string) bool {
	return containsAny(message, "failed to pull image", "failed pulling image", "initializing source docker://")
}

func containsAny(text string, substrings ...string) bool {
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(text, substring) })
}

// Innermost drops the layers of a runtime's error that only repeat the image's name.
func Innermost(message string) string {
	if _, rest, ok := strings.Cut(message, "failed to resolve image: "); ok {
		return rest
	}
	if _, rest, ok := strings.Cut(message, "pull image err: "); ok { // CRI-O, which then tries it as an artifact
		reason, _, _ := strings.Cut(rest, "; artifact err: ")
		return reason
	}
	wrappers := []string{
		"failed to resolve reference",
		"failed to pull and unpack image",
		"failed to setup network for sandbox",
	}
	for _, wrapper := range wrappers {
		start := strings.LastIndex(message, wrapper)
		if start < 0 {
			continue
		}
		if _, rest, ok := strings.Cut(message[start:], `": `); ok {
			return rest
		}
	}
	return message
}

// pullFailure explains a container that is waiting for its image.
func (e *explainer) pullFailure(d Diagnosis, status *corev1.ContainerStatus) Diagnosis {
	waiting := status.State.Waiting
	switch waiting.Reason {
	case "InvalidImageName":
		return d.withReason(BadImageName, "has an invalid image name (InvalidImageName)").
			withPodEvidence(waiting.Message).
			advise("Correct the image name.")
	case "ImageInspectError":
		return inspectFailure(d, waiting.Message)
	case "ErrImageNeverPull":
		return d.withReason(NoSuchImage, "needs %s, which is not on its node (ErrImageNeverPull)", status.Image).
			withPodEvidence(waiting.Message).
			advise("Import it on %s (with containerd: ctr -n k8s.io images import), or change imagePullPolicy.",
				d.Pod.Spec.NodeName)
	}

	source, message := e.pullMessage(d.Pod, waiting.Message)
	reason, description := ClassifyPull(message)
	d = d.withReason(reason, "cannot pull %s: %s", pulledImage(status), description).
		withEvidence(source, Innermost(message))
	switch reason {
	case NeedsLogin:
		return e.adviseOnCredentials(d)
	case NoSuchImage:
		return d.advise("Correct the image's name or tag, or push it.")
	case RateLimit:
		return d.advise("Wait, log in through imagePullSecrets, or use a mirror.")
	case Architecture:
		return d.advise("Use an image for the node's architecture, or select nodes by kubernetes.io/arch.")
	default:
		return d.adviseNodeCheck()
	}
}

// pulledImage is the container's image, unless the message names another: the kubelet puts an image volume's failure there too.
func pulledImage(status *corev1.ContainerStatus) string {
	_, rest, _ := strings.Cut(status.State.Waiting.Message, `image "`)
	named, _, found := strings.Cut(rest, `"`)
	if !found || strings.Contains(named, status.Image) || strings.Contains(status.Image, named) {
		return status.Image
	}
	return named
}

// inspectFailure explains an image that the runtime could not even look for on its node.
func inspectFailure(d Diagnosis, message string) Diagnosis {
	d = d.withPodEvidence(message)
	// From 1.34, CRI-O refuses a name that several of its search registries might have.
	if containsAny(message, "short name", "short-name") {
		return d.withReason(BadImageName, "has an image name without a registry, which the runtime refuses (ImageInspectError)").
			advise("Put the registry in front of the image name, such as docker.io/.")
	}
	return d.withReason(PullOther, "cannot start: the runtime fails to look up its image (ImageInspectError)").adviseNodeCheck()
}

// pullMessage finds the message that says why a pull failed. Before Kubernetes 1.32, a back-off drops
// the cause from the container's status, and only an event still has it.
func (e *explainer) pullMessage(pod *corev1.Pod, statusMessage string) (source, message string) {
	source = "Pod/" + pod.Name
	message = statusMessage
	for _, event := range e.events[string(pod.UID)] {
		if reason, _ := ClassifyPull(message); reason != PullOther {
			break
		}
		if strings.HasPrefix(event.Message, "Failed to pull image") {
			source = "event of " + source
			message = event.Message
		}
	}
	return source, message
}

// adviseOnCredentials tells a pull secret that is not configured, one that is missing and one that is rejected apart.
func (e *explainer) adviseOnCredentials(d Diagnosis) Diagnosis {
	namespace := d.Pod.Namespace
	if len(d.Pod.Spec.ImagePullSecrets) == 0 {
		return d.withPodEvidence("has no imagePullSecrets").
			advise("Check the image name. If the image is private, run `kubectl -n %s create secret docker-registry` "+
				"and name the Secret in imagePullSecrets.", namespace)
	}
	for _, secret := range d.Pod.Spec.ImagePullSecrets {
		if e.cluster.PullSecrets[namespace+"/"+secret.Name].State == facts.Absent {
			return d.withPodEvidence("imagePullSecrets names the Secret "+secret.Name+", which does not exist").
				advise("Create that Secret in namespace %s with `kubectl create secret docker-registry`.", namespace)
		}
	}
	return d.advise("The registry rejects the credentials in imagePullSecrets. " +
		"Check the Secret's server, user and password.")
}
