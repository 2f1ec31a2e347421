package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/kube"
)

// KubeconfigFlags is the credentials that the user asked for, if any.
type KubeconfigFlags struct {
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Context    string `json:"context,omitempty"`
}

// Explicit reports whether the user named a file or a context.
func (c KubeconfigFlags) Explicit() bool { return c.Kubeconfig != "" || c.Context != "" }

// KubectlFlags returns what kubectl needs to reach the same cluster, as shell words.
func (c KubeconfigFlags) KubectlFlags() (flags []string) {
	if c.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig", redact.Quote(c.Paths()[0]))
	}
	if c.Context != "" {
		flags = append(flags, "--context", redact.Quote(c.Context))
	}
	return flags
}

// Paths returns the files that kubectl would read.
func (c KubeconfigFlags) Paths() []string {
	if c.Kubeconfig != "" {
		absolute, _ := filepath.Abs(c.Kubeconfig)
		return []string{absolute}
	}
	var paths []string
	for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			paths = append(paths, absolute)
		}
	}
	if len(paths) == 0 {
		return []string{homeKubeconfig()}
	}
	return paths
}

func homeKubeconfig() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "/root"), ".kube", "config")
}

// Candidates lists the credentials to try, best first. On a node, and unless the user chose, only
// those for the node's own cluster count. own are the kubeconfigs of the node's consumers.
func Candidates(r kube.Reader, choice KubeconfigFlags, node *facts.Node, own []kube.Kubeconfig) ([]kube.Kubeconfig, facts.Outcome) {
	if choice.Explicit() || !node.Initialized() {
		k := r.Kubeconfig(kube.Source{Paths: choice.Paths(), Context: choice.Context})
		if !k.Facts.OK() {
			return nil, facts.Outcome{State: k.Facts.State, Error: k.Facts.Path + ": " + cmp.Or(k.Facts.Error, "no such file")}
		}
		return []kube.Kubeconfig{k}, facts.Outcome{}
	}
	var candidates []kube.Kubeconfig
	for _, paths := range slices.CompactFunc([][]string{choice.Paths(), {homeKubeconfig()}}, slices.Equal) {
		for _, k := range r.Contexts(kube.Source{Paths: paths}) {
			if k.Facts.OK() && k.Trusts(node.ClusterCA) {
				candidates = append(candidates, k)
			}
		}
	}
	why := facts.Outcome{State: facts.Absent, Error: "no kubeconfig for this node's cluster was found"}
	for _, consumer := range []string{facts.Admin, facts.SuperAdmin, facts.KubeletName} {
		i := slices.IndexFunc(own, func(k kube.Kubeconfig) bool { return k.Facts.Client == consumer })
		switch {
		case i < 0:
		case own[i].Facts.State == facts.Denied && why.State != facts.Denied:
			why = facts.Outcome{State: facts.Denied, Error: own[i].Facts.Path + " is readable only by root"}
		case own[i].Facts.OK() && (consumer == facts.KubeletName || len(node.ClusterCA) == 0 || own[i].Trusts(node.ClusterCA)):
			candidates = append(candidates, own[i])
			if local := own[i]; node.LocalAPIServer() != "" && local.Cluster.Server != node.LocalAPIServer() {
				local.Cluster.Server = node.LocalAPIServer()
				candidates = append(candidates, local)
			}
		}
	}
	// A plugin may open a browser or ask for a password, so it is the last resort.
	slices.SortStableFunc(candidates, func(a, b kube.Kubeconfig) int { return rank(a) - rank(b) })
	return candidates, why
}

func rank(k kube.Kubeconfig) int {
	switch {
	case k.Facts.Client == facts.KubeletName:
		return 2
	case k.Facts.Credentials == facts.ByPlugin:
		return 1
	}
	return 0
}

// Connect returns a client for the first candidate that may list nodes, or else for the last that
// the server accepts at all. The next one is tried as soon as one fails or stalls.
func Connect(ctx context.Context, dialer probe.Dialer, candidates []kube.Kubeconfig) (*Client, error) {
	type attempt struct {
		index  int
		client *Client
		err    error
	}
	const stall = 400 * time.Millisecond
	results, errs := make(chan attempt, len(candidates)), make([]error, len(candidates))
	limited := attempt{index: -1}
	var patience <-chan time.Time
	for started, ended := 0, 0; ended < len(candidates); {
		var next <-chan time.Time
		if index := started; index < len(candidates) {
			go func() {
				client, err := open(ctx, dialer, candidates[index])
				results <- attempt{index, client, err}
			}()
			started, next = started+1, time.After(stall)
		}
		select {
		case <-next:
		case <-patience:
			return limited.client, nil
		case result := <-results:
			ended++
			switch errs[result.index] = result.err; {
			case result.err == nil && !result.client.Access.KubeletCredentials:
				return result.client, nil
			case (result.err == nil || HasCode(result.err, http.StatusForbidden)) && result.index > limited.index:
				limited, patience = result, time.After(2*stall)
			}
		}
	}
	if limited.client != nil {
		return limited.client, nil
	}
	if len(candidates) == 0 {
		return nil, errors.New("no credentials")
	}
	return nil, fmt.Errorf("%s with %s: %w", redact.Line(candidates[0].Cluster.Server), candidates[0].Facts.Path, errs[0])
}

func open(ctx context.Context, dialer probe.Dialer, k kube.Kubeconfig) (*Client, error) {
	config := &rest.Config{
		Host: k.Cluster.Server, BearerToken: k.User.Token, UserAgent: "kdoctor", Dial: dialer.DialContext, DisableCompression: true,
		Impersonate: rest.ImpersonationConfig{UserName: k.User.Impersonate, Groups: k.User.ImpersonateGroups},
		TLSClientConfig: rest.TLSClientConfig{
			CAData: k.Cluster.CertificateAuthorityData, CertData: k.User.ClientCertificateData, KeyData: k.User.ClientKeyData,
			ServerName: k.Cluster.TLSServerName, Insecure: k.Cluster.InsecureSkipTLSVerify,
		},
	}
	if !strings.HasPrefix(config.Host, "https://") {
		config.BearerToken = ""
	}
	if via, err := url.Parse(k.Cluster.ProxyURL); err == nil && via.Host != "" {
		config.Proxy = http.ProxyURL(via)
	} else if k.Facts.Client != "" {
		config.Proxy = http.ProxyURL(nil) // the node's daemons do not see the shell's proxy
	}
	if k.Facts.Credentials == facts.ByPlugin {
		if err := mayRunPlugin(k); err != nil {
			return nil, err
		}
		config.ExecProvider = k.User.Exec
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &Client{server: k.Cluster.Server, http: httpClient, Namespace: cmp.Or(k.Namespace, "default")}
	client.Access = facts.Access{Server: redact.Line(k.Cluster.Server), Kubeconfig: k.Facts.Path}
	if len(k.Facts.CA.Value) > 0 {
		client.Access.CA = k.Facts.CA.Value[0].Fingerprint
	}
	if k.Facts.ClientCert != nil {
		client.Access.User = k.Facts.ClientCert.Certificate.CommonName
	}
	client.Access.KubeletCredentials = strings.HasPrefix(client.Access.User, "system:node:") || k.Facts.Client == facts.KubeletName
	_, header, err := client.send(ctx, Request{Path: "/api/v1/nodes?limit=1", Accept: protobuf + ", application/json"})
	if date, dateErr := http.ParseTime(header.Get("Date")); dateErr == nil {
		client.clockLead = time.Until(date.Add(time.Second / 2)).Round(time.Second) // the header drops fractions
	}
	if HasCode(err, http.StatusTooManyRequests) {
		err = nil
	}
	return client, err
}

// mayRunPlugin keeps root from running a command that another user could have chosen.
func mayRunPlugin(k kube.Kubeconfig) error {
	if k.User.Exec == nil {
		return errors.New("auth-provider credentials are not supported; use an exec plugin, a token or a certificate")
	}
	file := k.UserFile // a second look could be shown another file
	if os.Geteuid() == 0 && (!file.OK() || file.UID != 0 || file.Mode.Perm()&0o022 != 0) {
		return fmt.Errorf("%s names a credential plugin and is not root's alone, so root does not run it", file.Path)
	}
	return nil
}

// Describe words an error of Connect for people.
func Describe(err error) string {
	text := err.Error()
	if cause := errors.Unwrap(err); cause != nil {
		text = strings.TrimSuffix(text, cause.Error()) + probe.Classify("", cause).Detail
	}
	return redact.Line(text)
}
