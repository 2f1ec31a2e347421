package kubeconfig

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
)

// Verify tries another server with a kubeconfig's credentials, insisting on its CA.
func Verify(ctx context.Context, dialer probe.Dialer, k Kubeconfig, server string) facts.Probe {
	if !k.Facts.CA.OK() || !strings.HasPrefix(server, "https://") {
		const detail = "verifying a server needs https and a CA"
		return facts.Probe{Target: redact.Line(server), Result: facts.UnknownCA, Detail: detail}
	}
	k.Cluster.InsecureSkipTLSVerify = false
	result, _ := Try(ctx, dialer, k, server)
	return result
}

// Try connects as a kubeconfig's client would, and asks whether its user may do everything. It never
// runs a credential plugin.
func Try(ctx context.Context, dialer probe.Dialer, k Kubeconfig, server string) (facts.Probe, facts.Fact[bool]) {
	transport := dialer.Transport(k.TLSConfig())
	if proxy, err := url.Parse(k.Cluster.ProxyURL); err == nil && proxy.Host != "" {
		transport.Proxy = http.ProxyURL(proxy)
	}
	// Every authenticated user may ask this, so a refusal is about the credentials and not about RBAC.
	request := probe.Request{
		URL:  server + "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		Body: `{"spec":{"resourceAttributes":{"verb":"*","group":"*","resource":"*"}}}`,
	}
	if strings.HasPrefix(server, "https://") { // as client-go, send no secret in the clear
		request.Token = k.User.Token
	}
	result, reply := probe.HTTP(ctx, transport, request)
	result.Target = redact.Line(server)
	if !result.OK() {
		return result, facts.Fact[bool]{}
	}
	if reply.Status == http.StatusCreated {
		allowed := strings.Contains(strings.ReplaceAll(reply.Body, " ", ""), `"allowed":true`)
		return result, facts.Known(allowed)
	}
	// No credentials were shown for these, so getting as far as an answer is all that can be tried.
	if k.anonymous || k.Facts.Credentials == facts.ByPlugin {
		return result, facts.Fact[bool]{}
	}
	return withRefusal(result, reply), facts.Fact[bool]{}
}

func withRefusal(result facts.Probe, reply probe.Reply) facts.Probe {
	fromAPIServer := strings.Contains(reply.Body, `"Status"`) || reply.Status == http.StatusTooManyRequests
	switch {
	case reply.Status == http.StatusUnauthorized:
		result.Result = facts.Unauthorized
		result.Detail = "401 Unauthorized"
	case reply.Status == http.StatusForbidden && strings.Contains(reply.Body, "system:anonymous"):
		result.Result = facts.Unauthorized
		result.Detail = "the server treats it as system:anonymous"
	case !fromAPIServer:
		result.Result = facts.Broken
		result.Detail = "the answer, " + http.StatusText(reply.Status) + ", is not an API server's"
	}
	return result
}
