package kubeconfig

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
)

// postPatience is far more than an access review takes, which the server answers from memory.
const postPatience = 1500 * time.Millisecond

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
	result, reply := postOrRead(ctx, transport, request, server+"/api")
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
	if reply.Status == http.StatusOK && strings.Contains(reply.Body, `"APIVersions"`) {
		return result, facts.Fact[bool]{}
	}
	return withRefusal(result, reply), facts.Fact[bool]{}
}

// postOrRead takes the answer to a plain read if the post gets none soon. Only a post goes through admission, where a
// webhook that hangs would make a working server look silent.
func postOrRead(ctx context.Context, transport *http.Transport, post probe.Request, readURL string) (facts.Probe, probe.Reply) {
	type answer struct {
		result facts.Probe
		reply  probe.Reply
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, 2)
	read := time.AfterFunc(postPatience, func() {
		if result, reply := probe.HTTP(ctx, transport, probe.Request{URL: readURL, Token: post.Token}); result.OK() {
			answers <- answer{result, reply}
			cancel()
		}
	})
	defer read.Stop()
	result, reply := probe.HTTP(ctx, transport, post)
	answers <- answer{result, reply}
	first := <-answers
	return first.result, first.reply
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
