package kube

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/task"
)

// Kubeconfigs reads the kubeconfig in effect for each of the node's consumers.
func (r Reader) Kubeconfigs(node *facts.Node) []Kubeconfig {
	type use struct {
		consumer, path, owner string
		manifest              facts.Manifest
	}
	var uses []use
	for _, component := range node.Components {
		if component.Kubeconfig != nil && component.Kubeconfig.Mounted && component.Kubeconfig.Host.Path != "" {
			uses = append(uses, use{consumer: component.Name, path: component.Kubeconfig.Host.Path, manifest: *node.Manifest(component.Name)})
		}
	}
	path := node.Kubelet.Settings.Value("kubeconfig")
	if !r.FS.Stat(path).Exists() && node.Kubelet.Bootstrap.OK() {
		path = node.Kubelet.Bootstrap.Path
	}
	uses = append(uses, use{consumer: facts.KubeletName, path: path})
	for _, consumer := range []string{facts.Admin, facts.SuperAdmin} {
		path := facts.KubernetesDir + "/" + consumer + ".conf"
		if r.FS.Stat(path).Exists() || consumer == facts.Admin && node.Role == facts.RoleControlPlane {
			uses = append(uses, use{consumer: consumer, path: path})
		}
	}
	if login := Login(); r.Live() && login != nil && node.Role == facts.RoleControlPlane {
		uses = append(uses, use{consumer: facts.LoginUser, path: filepath.Join(login.HomeDir, ".kube", "config"), owner: login.Username})
	}
	return task.Map(uses, func(u use) Kubeconfig {
		k := r.Kubeconfig(Source{Paths: []string{u.path}, Mounts: u.manifest.Mounts, ClientCA: node.ClusterCAPath()})
		k.Facts.Client, k.Facts.Owner = u.consumer, u.owner
		if master, ok := u.manifest.Flags.Get("master"); ok && master.Value != "" {
			k.Facts.Server, k.Cluster.Server = master, WithScheme(master.Value)
		}
		return k
	})
}

// Login returns the person at the keyboard: whoever ran sudo, or else the current user.
func Login() *user.User {
	if name := os.Getenv("SUDO_USER"); name != "" && os.Geteuid() == 0 {
		if login, err := user.Lookup(name); err == nil {
			return login
		}
	}
	login, _ := user.Current()
	return login
}

// ProbeKubeconfigs tries each kubeconfig against its server. For
// one that fails, it finds which of the other servers that this node knows would work.
func (r Reader) ProbeKubeconfigs(ctx context.Context, all []Kubeconfig, node *facts.Node) []facts.Kubeconfig {
	servers := sync.OnceValue(func() []string { return r.knownServers(all, node) })
	probed := make([]facts.Kubeconfig, len(all))
	var group task.Group
	for i, k := range all {
		if probed[i] = k.Facts; !r.Live() || !k.Facts.OK() || k.Facts.Client == facts.LoginUser && !belongsHere(k, all) {
			continue
		}
		group.Go(func() {
			search := sync.OnceValue(func() []string { return r.workingServers(ctx, k, servers()) })
			// A silent server uses up the deadline, so the search cannot wait for its verdict.
			early := time.AfterFunc(300*time.Millisecond, func() { search() })
			defer early.Stop()
			if probed[i].Probe, probed[i].ClusterAdmin = r.Try(ctx, k, k.Cluster.Server); probed[i].Probe.Failed() {
				probed[i].Alternatives = search()
			}
		})
	}
	group.Wait()
	return probed
}

// belongsHere keeps kdoctor from dialling a user's other clusters.
func belongsHere(k Kubeconfig, all []Kubeconfig) bool {
	return slices.ContainsFunc(all, func(other Kubeconfig) bool {
		return other.Facts.Client != facts.LoginUser && (other.Cluster.Server == k.Cluster.Server || k.Trusts(other.Facts.CA.Value))
	})
}

func (r Reader) knownServers(all []Kubeconfig, node *facts.Node) []string {
	servers := []string{node.LocalAPIServer()}
	for _, k := range all {
		if k.Facts.Client != facts.LoginUser {
			servers = append(servers, k.Cluster.Server)
		}
	}
	// On a worker, kube-proxy's mounted ConfigMap is the only other record of the server.
	for _, path := range r.FS.Glob(node.Kubelet.Settings.Value("root-dir") + "/pods/*/volumes/kubernetes.io~configmap/kube-proxy/kubeconfig.conf") {
		servers = append(servers, r.Kubeconfig(Source{Paths: []string{path}}).Cluster.Server)
	}
	var distinct []string
	for _, server := range servers {
		if server != "" && !slices.Contains(distinct, server) {
			distinct = append(distinct, server)
		}
	}
	return distinct
}

func (r Reader) workingServers(ctx context.Context, k Kubeconfig, servers []string) []string {
	working := make([]string, len(servers))
	var group task.Group
	for i, server := range servers {
		if server != k.Cluster.Server {
			group.Go(func() {
				if r.Verify(ctx, k, server).OK() {
					working[i] = redact.Line(server)
				}
			})
		}
	}
	group.Wait()
	return slices.DeleteFunc(working, func(server string) bool { return server == "" })
}

// Verify tries another server with a kubeconfig's credentials, insisting on its CA.
func (r Reader) Verify(ctx context.Context, k Kubeconfig, server string) facts.Probe {
	if !k.Facts.CA.OK() || !strings.HasPrefix(server, "https://") {
		return facts.Probe{Target: redact.Line(server), Result: facts.UnknownCA, Detail: "it takes https and a CA to verify a server"}
	}
	k.Cluster.InsecureSkipTLSVerify = false
	result, _ := r.Try(ctx, k, server)
	return result
}

// Try connects as a kubeconfig's consumer would, and asks whether its user may do everything. It
// never runs a credential plugin.
func (r Reader) Try(ctx context.Context, k Kubeconfig, server string) (facts.Probe, facts.Fact[bool]) {
	transport := r.Dialer.Transport(k.tlsConfig())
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
