package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"kdoctor/host"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/proc"
)

// JoinRequest holds the arguments of kubeadm join.
type JoinRequest struct {
	Endpoint, Token string
	CAHashes        []string
}

// KubeadmConfig reads a file meant for kubeadm's --config, and the join that it describes, if any.
// The kubelet's settings in it are named kubelet.KEY.
func (r Reader) KubeadmConfig(ctx context.Context, path, kubeadm string) (*facts.KubeadmConfig, JoinRequest) {
	data, file := host.Reader{}.FS.Read(path)
	config := &facts.KubeadmConfig{File: file}
	var join JoinRequest
	if err := conf.YAMLLimit(data); err != nil { // each document is padded to its line below
		config.Outcome = conf.Invalid(err)
	}
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for document, err := documents.Read(); err == nil && config.OK(); document, err = documents.Read() {
		// Blank lines in place of the earlier documents keep the line numbers true.
		padding := conf.LineAt(data, max(0, bytes.Index(data, bytes.TrimSuffix(document, []byte("\n"))))) - 1
		document = append(bytes.Repeat([]byte("\n"), padding), document...)
		var known struct {
			Kind         string `json:"kind"`
			ControlPlane any    `json:"controlPlane"`
			Discovery    struct {
				BootstrapToken struct {
					Endpoint string   `json:"apiServerEndpoint"`
					Token    string   `json:"token"`
					CAHashes []string `json:"caCertHashes"`
				} `json:"bootstrapToken"`
			} `json:"discovery"`
		}
		_, config.Outcome = conf.Decode(path, document, &known)
		if known.Kind == "JoinConfiguration" {
			config.Joins, config.ControlPlane, join = true, known.ControlPlane != nil, JoinRequest(known.Discovery.BootstrapToken)
		}
		config.Settings = append(config.Settings, conf.PublicKubeadmSettings(conf.Flatten(path, document), known.Kind)...)
	}
	config.ControlPlane = config.ControlPlane || !config.Joins
	if config.OK() && kubeadm != "" && r.Live() {
		config.Verdict = r.validate(ctx, kubeadm, path)
	}
	return config, join
}

// offline runs kubeadm behind a proxy that cannot exist, so that it does not ask the internet for
// the latest release.
func (r Reader) offline(ctx context.Context, kubeadm string, args ...string) ([]byte, error) {
	return proc.Output(ctx, r.FS.Which("env"), append([]string{"HTTPS_PROXY=http://127.0.0.1:0", kubeadm}, args...)...)
}

func (r Reader) validate(ctx context.Context, kubeadm, path string) facts.Outcome {
	_, err := r.offline(ctx, kubeadm, "config", "validate", "--config", path)
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return facts.Outcome{State: facts.OK}
	case !ran || ctx.Err() != nil || bytes.Contains(exit.Stderr, []byte("invalid subcommand")) || bytes.Contains(exit.Stderr, []byte("unknown flag")):
		return facts.Outcome{} // older releases cannot validate
	}
	lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(exit.Stderr)), "\n"), func(line string) bool {
		return strings.HasPrefix(line, "To see the stack trace") || strings.Contains(line, "version.go:")
	})
	return facts.Outcome{State: facts.Invalid, Error: redact.Line(strings.Join(lines, " "))}
}

// InitImages lists the images that kubeadm init would pull.
func (r Reader) InitImages(ctx context.Context, kubeadm facts.Program, config *facts.KubeadmConfig) []string {
	args := []string{"config", "images", "list", "--kubernetes-version", kubeadm.Version}
	if config != nil && !config.Joins {
		args = append(args[:3], "--config", config.Path)
	}
	output, _ := r.offline(ctx, kubeadm.Path, args...)
	return strings.Fields(string(output))
}

// Join asks a cluster what kubeadm join's discovery asks. The token's secret is never sent.
func (r Reader) Join(ctx context.Context, request JoinRequest) *facts.Join {
	join := &facts.Join{WantedHashes: request.CAHashes}
	// Discovery starts without a CA; what it reads is then checked against the hash and the token.
	unverified := r.Dialer.Transport(&tls.Config{InsecureSkipVerify: true})
	server := kubeconfig.WithScheme(request.Endpoint)
	var reply probe.Reply
	join.Endpoint, reply = probe.HTTP(ctx, unverified, probe.Request{URL: server + "/api/v1/namespaces/kube-public/configmaps/cluster-info"})
	if join.Endpoint.Target = redact.Line(request.Endpoint); !join.Endpoint.OK() {
		return join
	}
	var info struct{ Data map[string]string }
	_ = json.Unmarshal([]byte(reply.Body), &info) // an answer without the data is reported below
	config, err := kubeconfig.Decode([]byte(info.Data["kubeconfig"]))
	if err != nil || len(config.Clusters) == 0 {
		join.Endpoint.Result, join.Endpoint.Detail = facts.Unhealthy, fmt.Sprintf("HTTP %d for kube-public/cluster-info", reply.Status)
		return join
	}
	join.ServerTime, _ = http.ParseTime(reply.Header.Get("Date"))
	id, secret, _ := strings.Cut(request.Token, ".")
	signature, signed := info.Data["jws-kubeconfig-"+id]
	join.TokenID, join.TokenSigned, join.TokenValid = redact.Line(id), signed, signs(signature, info.Data["kubeconfig"], secret)
	var version struct{ GitVersion string }
	if _, reply := probe.HTTP(ctx, unverified, probe.Request{URL: server + "/version"}); json.Unmarshal([]byte(reply.Body), &version) == nil {
		join.Version = redact.Line(version.GitVersion)
	}
	for _, cluster := range config.Clusters {
		if authorities := kubeconfig.DescribeAll(kubeconfig.ParseCertificates(cluster.CertificateAuthorityData)); len(authorities) > 0 {
			join.CA, join.CAHash = &authorities[0], "sha256:"+authorities[0].Fingerprint
		}
		verified := r.Dialer.Transport(kubeconfig.Kubeconfig{Cluster: *cluster}.TLSConfig())
		join.Advertised, _ = probe.HTTP(ctx, verified, probe.Request{URL: cmp.Or(kubeconfig.WithScheme(cluster.Server), cluster.Server) + "/version"})
		join.Advertised.Target = redact.Line(cluster.Server)
	}
	return join
}

// signs checks a JSON web signature whose payload is sent apart.
func signs(signature, payload, secret string) bool {
	header, sum, _ := strings.Cut(signature, "..")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(header + "." + base64.RawURLEncoding.EncodeToString([]byte(payload))))
	return sum == base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
