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
		return facts.Probe{Target: redact.Line(server), Result: facts.UnknownCA, Detail: "it takes https and a CA to verify a server"}
	}
	k.Cluster.InsecureSkipTLSVerify = false
	result, _ := Try(ctx, dialer, k, server)
	return result
}

// Try connects as a kubeconfig's consumer would, and asks whether its user may do everything. It
// never runs a credential plugin.
func Try(ctx context.Context, dialer probe.Dialer, k Kubeconfig, server string) (facts.Probe, facts.Fact[bool]) {
	transport := dialer.Transport(k.TLSConfig())
	if via, err := url.Parse(k.Cluster.ProxyURL); err == nil && via.Host != "" {
		transport.Proxy = http.ProxyURL(via)
	}
	ask := probe.Request{
		URL:  server + "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
		Body: `{"spec":{"resourceAttributes":{"verb":"*","group":"*","resource":"*"}}}`,
	}
	if strings.HasPrefix(server, "https://") { // as client-go, send no secret in the clear
		ask.Token = k.User.Token
	}
	result, reply := probe.HTTP(ctx, transport, ask)
	result.Target = redact.Line(server)
	switch {
	case !result.OK():
	case reply.Status == http.StatusCreated:
		return result, facts.Known(strings.Contains(strings.ReplaceAll(reply.Body, " ", ""), `"allowed":true`))
	case k.Facts.Credentials == facts.ByPlugin:
	case reply.Status == http.StatusUnauthorized:
		result.Result, result.Detail = facts.Unauthorized, "401 Unauthorized"
	case reply.Status == http.StatusForbidden && strings.Contains(reply.Body, "system:anonymous"):
		result.Result, result.Detail = facts.Unauthorized, "the server takes it for system:anonymous"
	case !strings.Contains(reply.Body, `"Status"`) && reply.Status != http.StatusTooManyRequests:
		result.Result, result.Detail = facts.Broken, "the answer, "+http.StatusText(reply.Status)+", is not an API server's"
	}
	return result, facts.Fact[bool]{}
}
