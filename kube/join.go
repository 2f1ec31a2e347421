package kube

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
)

const clusterInfoPath = "/api/v1/namespaces/kube-public/configmaps/cluster-info"

// discover asks a cluster what kubeadm join's discovery asks. The token's secret is never sent.
func (r reader) discover(ctx context.Context, request apiserver.JoinRequest) *facts.Join {
	join := &facts.Join{WantedHashes: request.CAHashes}
	// As in kubeadm, discovery starts without a CA. What it reads is then checked against the hash and the token.
	unverified := r.Dialer.Transport(&tls.Config{InsecureSkipVerify: true})
	server := kubeconfig.WithScheme(request.Endpoint)
	var reply probe.Reply
	join.Endpoint, reply = probe.HTTP(ctx, unverified, probe.Request{URL: server + clusterInfoPath})
	join.Endpoint.Target = redact.Line(request.Endpoint)
	if !join.Endpoint.OK() {
		return join
	}

	var info struct{ Data map[string]string }
	_ = json.Unmarshal([]byte(reply.Body), &info) // an answer without the data is reported below
	config, err := kubeconfig.Decode([]byte(info.Data["kubeconfig"]))
	if err != nil || len(config.Clusters) == 0 {
		join.Endpoint.Result = facts.Unhealthy
		join.Endpoint.Detail = fmt.Sprintf("HTTP %d for kube-public/cluster-info", reply.Status)
		return join
	}
	join.ServerTime, _ = http.ParseTime(reply.Header.Get("Date"))
	join.Version = serverVersion(ctx, unverified, server)

	id, secret, _ := strings.Cut(request.Token, ".")
	signature, signed := info.Data["jws-kubeconfig-"+id]
	join.TokenID = redact.TokenID(request.Token)
	join.TokenSigned = signed
	join.TokenValid = signs(signature, info.Data["kubeconfig"], secret)

	for _, cluster := range config.Clusters {
		r.probeAdvertised(ctx, join, cluster)
	}
	return join
}

func serverVersion(ctx context.Context, transport http.RoundTripper, server string) string {
	_, reply := probe.HTTP(ctx, transport, probe.Request{URL: server + "/version"})
	var version struct{ GitVersion string }
	if json.Unmarshal([]byte(reply.Body), &version) != nil {
		return ""
	}
	return redact.Line(version.GitVersion)
}

// probeAdvertised tries the server that cluster-info names, with its CA. kubeadm goes on with that one.
func (r reader) probeAdvertised(ctx context.Context, join *facts.Join, cluster *clientapi.Cluster) {
	authorities := kubeconfig.DescribeAll(kubeconfig.ParseCertificates(cluster.CertificateAuthorityData))
	if len(authorities) > 0 {
		join.CA = &authorities[0]
		join.CAHash = "sha256:" + authorities[0].Fingerprint
	}
	verified := r.Dialer.Transport(kubeconfig.Kubeconfig{Cluster: *cluster}.TLSConfig())
	server := cmp.Or(kubeconfig.WithScheme(cluster.Server), cluster.Server)
	join.Advertised, _ = probe.HTTP(ctx, verified, probe.Request{URL: server + "/version"})
	join.Advertised.Target = redact.Line(cluster.Server)
}

// signs checks a JSON web signature whose payload is sent apart.
func signs(signature, payload, secret string) bool {
	header, sum, _ := strings.Cut(signature, "..")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(header + "." + base64.RawURLEncoding.EncodeToString([]byte(payload))))
	return sum == base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
