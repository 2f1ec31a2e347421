package pods

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// ClassifyPull tells the failures to pull an image apart by the runtime's message.
func ClassifyPull(message string) (Reason, string) {
	// Of a proxy's refusal, Go's client keeps only the words after the status code.
	if regexp.MustCompile(`(Head|Get) \\?"https://[^"]*": [A-Z][a-z]`).MatchString(message) {
		return PullProxy, "the proxy refuses the connection"
	}
	message = strings.ToLower(message)
	for _, kind := range []struct {
		reason Reason
		why    string
		signs  []string
	}{
		{PullProxy, "the proxy fails", []string{"proxyconnect", "proxy authentication required", ": bad gateway"}},
		{PullDNS, "the registry's name does not resolve", []string{": lookup ", "no such host"}},
		{PullTLS, "TLS to the registry fails", []string{"x509:", "tls:", "http response to https client"}},
		{RateLimit, "the registry's rate limit is reached", []string{"toomanyrequests", "too many requests", "rate limit"}},
		{Architecture, "it is not built for the node's processor", []string{"no match for platform", "no matching manifest", "no image found in"}},
		{NeedsLogin, "the registry wants credentials, or hides that the repository does not exist", []string{
			"unauthorized", "access denied", "authorization failed", "no basic auth", "403 forbidden", "authentication required", "denied:",
		}},
		{NoSuchImage, "the registry has no such repository or tag", []string{"not found", "manifest unknown", "name unknown"}},
		{PullNetwork, "the registry cannot be reached", []string{"dial tcp", "timeout", "connection reset", "deadline exceeded", ": eof"}},
	} {
		if slices.ContainsFunc(kind.signs, func(sign string) bool { return strings.Contains(message, sign) }) {
			return kind.reason, kind.why
		}
	}
	return PullOther, "the pull fails"
}

func (e *explainer) pullFailure(c Diagnosis, status *corev1.ContainerStatus) Diagnosis {
	waiting, source := status.State.Waiting, "Pod/"+c.Pod.Name
	switch waiting.Reason {
	case "InvalidImageName":
		return c.is(BadImageName, "has an image name that is not valid").see(source, waiting.Message).advise("Correct the name.")
	case "ErrImageNeverPull":
		return c.is(NoSuchImage, "needs %s, which is not on its node", status.Image).see(source, waiting.Message).
			advise("Import it on %s (with containerd: ctr -n k8s.io images import), or change imagePullPolicy.", c.Pod.Spec.NodeName)
	}
	message := waiting.Message
	for _, event := range e.events[string(c.Pod.UID)] { // before 1.32 a back-off drops the cause from the status
		if known, _ := ClassifyPull(message); known == PullOther && strings.HasPrefix(event.Message, "Failed to pull image") {
			message, source = event.Message, "event of "+source
		}
	}
	reason, why := ClassifyPull(message)
	c = c.is(reason, "cannot pull %s: %s", status.Image, why).see(source, Innermost(message))
	switch reason {
	case NeedsLogin:
		return e.credentials(c)
	case NoSuchImage:
		return c.advise("Correct the image's name or tag, or push it.")
	case RateLimit:
		return c.advise("Wait, log in through imagePullSecrets, or use a mirror.")
	case Architecture:
		return c.advise("Use an image for the node's architecture, or select nodes by kubernetes.io/arch.")
	}
	return c.onNode()
}

// Innermost drops the layers of a runtime's error that only repeat the image's name.
func Innermost(message string) string {
	if _, rest, ok := strings.Cut(message, "failed to resolve image: "); ok {
		return rest
	}
	for _, wrapper := range []string{"failed to resolve reference", "failed to pull and unpack image", "failed to setup network for sandbox"} {
		if i := strings.LastIndex(message, wrapper); i >= 0 {
			if _, rest, ok := strings.Cut(message[i:], `": `); ok {
				return rest
			}
		}
	}
	return message
}

func (e *explainer) credentials(c Diagnosis) Diagnosis {
	namespace := c.Pod.Namespace
	if len(c.Pod.Spec.ImagePullSecrets) == 0 {
		return c.see("Pod/"+c.Pod.Name, "has no imagePullSecrets").
			advise("Check the name. If the image is private, run `kubectl -n %s create secret docker-registry` and name the Secret in imagePullSecrets.", namespace)
	}
	for _, secret := range c.Pod.Spec.ImagePullSecrets {
		if e.cluster.PullSecrets[namespace+"/"+secret.Name].State == facts.Absent {
			return c.see("Pod/"+c.Pod.Name, "imagePullSecrets names the Secret "+secret.Name+", which does not exist").
				advise("Create that Secret in namespace %s with `kubectl create secret docker-registry`.", namespace)
		}
	}
	return c.advise("The registry does not accept what imagePullSecrets holds. Check the Secret's server, user and password.")
}
