package service

import (
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/pods"
)

// The reasons that only the caller's error shows.
const (
	Certificate pods.Reason = "certificate"
	NoAnswer    pods.Reason = "no-answer"
	BadAnswer   pods.Reason = "bad-answer"
)

// ExplainWebhook says why a webhook's backend does not answer. Its Summary is a whole clause.
// The API server's error may be empty.
func ExplainWebhook(cluster *facts.Cluster, webhook facts.Webhook, callError string) Problem {
	// A certificate was shown, so all on the way to the backend works.
	if webhook.Service.Name != "" && !capability.Mentions(callError, "x509:") {
		if p := Explain(cluster, webhook.Service); p.Reason != "" {
			p.Summary = "its Service " + webhook.Service.Key() + " " + p.Summary
			return p
		}
	}
	return explainCall(webhook, callError)
}

func explainCall(webhook facts.Webhook, callError string) Problem {
	mentions := func(signs ...string) bool { return capability.Mentions(callError, signs...) }
	switch {
	case callError == "":
		return Problem{}
	case mentions("unknown authority") && !webhook.HasCABundle:
		return problem(Certificate, "it has no caBundle").
			advise("Set caBundle to the CA of the backend's certificate, or repair what injects it, " +
				"such as cert-manager.")
	case mentions("unknown authority", "root certificates"):
		return problem(Certificate, "its caBundle is not the CA of the backend's certificate").
			advise("Set caBundle to that CA, or restart a backend that still serves an old certificate.")
	case mentions("has expired or is not yet valid"):
		return problem(Certificate, "the certificate of its backend has expired, or is not yet valid").
			advise("Renew that certificate, and restart the backend.")
	case mentions("x509:"):
		return problem(Certificate, "the certificate of its backend is not valid for %s", webhook.Host).
			advise("Issue the backend a certificate for that name.")
	case mentions("http response to https client"):
		return problem(BadAnswer, "%s speaks HTTP, not HTTPS", webhook.Host).
			advise("Point it at the port on which the backend serves TLS.")
	case mentions("proxyconnect"):
		return problem(BadAnswer, "the API server sends the call to an HTTP proxy").
			advise("Add .svc, or the backend's host, to NO_PROXY in the API server's manifest.")
	case mentions("lookup "):
		return problem(BadAnswer, "the API server cannot resolve %s", webhook.Host).
			advise("Correct the URL. The API server uses the node's resolver, not the cluster's DNS.")
	case mentions(capability.NoAnswerErrors()...) && webhook.Service.Name == "":
		return problem(NoAnswer, "nothing answers at %s", webhook.Host).
			advise("Start that server, or correct the URL.")
	case mentions("connection refused"):
		return problem(NoAnswer, "its Service %s refuses connections", webhook.Service.Key()).
			advise("Check that its pods listen on the Service's targetPort, and that kube-proxy " +
				"works on the control plane.")
	case mentions(capability.NoAnswerErrors()...):
		return problem(NoAnswer, "the API server gets no answer from its Service %s", webhook.Service.Key()).
			advise("Check the pod network, the firewall and any NetworkPolicy between the control plane and its pods.")
	}
	return problem(BadAnswer, "the call to %s fails", webhook.Host).
		advise("Check that clientConfig has the port and the path that the backend serves.")
}
