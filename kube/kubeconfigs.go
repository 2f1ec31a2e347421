package kube

import (
	"context"
	"slices"
	"sync"
	"time"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/task"
)

// searchDelay is how long a kubeconfig's own server has before the others are tried beside it. A silent
// server uses up the deadline, so the search cannot wait for its verdict.
const searchDelay = 300 * time.Millisecond

// probeKubeconfigs tries each kubeconfig against its server. For one that fails, it finds which of the
// other servers that this node knows would work.
func (r reader) probeKubeconfigs(ctx context.Context, files *Files) []facts.Kubeconfig {
	servers := sync.OnceValue(func() []string { return r.knownServers(files) })
	probed := make([]facts.Kubeconfig, len(files.Kubeconfigs))
	var group task.Group
	for i, k := range files.Kubeconfigs {
		probed[i] = k.Facts
		if k.Facts.OK() && belongsHere(k, files.Kubeconfigs) {
			group.Go(func() { probed[i] = r.probeKubeconfig(ctx, k, servers) })
		}
	}
	group.Wait()
	return probed
}

func (r reader) probeKubeconfig(ctx context.Context, k kubeconfig.Kubeconfig, servers func() []string) facts.Kubeconfig {
	search := sync.OnceValue(func() []string { return r.workingServers(ctx, k, servers()) })
	early := time.AfterFunc(searchDelay, func() { search() })
	defer early.Stop()

	probed := k.Facts
	probed.Probe, probed.ClusterAdmin = kubeconfig.Try(ctx, r.Dialer, k, k.Cluster.Server)
	if probed.Probe.Failed() {
		probed.Alternatives = search()
	}
	return probed
}

// belongsHere keeps kdoctor from dialing a user's other clusters.
func belongsHere(k kubeconfig.Kubeconfig, all []kubeconfig.Kubeconfig) bool {
	if k.Facts.Client != facts.LoginUser {
		return true
	}
	return slices.ContainsFunc(all, func(other kubeconfig.Kubeconfig) bool {
		sameCluster := other.Cluster.Server == k.Cluster.Server || k.Trusts(other.Facts.CA.Value)
		return sameCluster && other.Facts.Client != facts.LoginUser
	})
}

// knownServers lists the API servers that anything on this node names, the local one first.
func (r reader) knownServers(files *Files) []string {
	var servers []string
	add := func(server string) {
		if server != "" && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	add(files.Node.LocalAPIServer())
	for _, k := range files.Kubeconfigs {
		if k.Facts.Client != facts.LoginUser {
			add(k.Cluster.Server)
		}
	}
	// On a worker, kube-proxy's mounted ConfigMap is the only other record of the server.
	const mounted = "/pods/*/volumes/kubernetes.io~configmap/kube-proxy/kubeconfig.conf"
	for _, path := range r.FS.Glob(files.Node.Kubelet.Settings.Value("root-dir") + mounted) {
		add(kubeconfig.Load(r.FS, kubeconfig.Source{Paths: []string{path}}).Cluster.Server)
	}
	return servers
}

// workingServers returns the other servers that accept the kubeconfig, in the order given.
func (r reader) workingServers(ctx context.Context, k kubeconfig.Kubeconfig, servers []string) []string {
	working := make([]string, len(servers))
	var group task.Group
	for i, server := range servers {
		if server == k.Cluster.Server {
			continue
		}
		group.Go(func() {
			if kubeconfig.Verify(ctx, r.Dialer, k, server).OK() {
				working[i] = redact.Line(server)
			}
		})
	}
	group.Wait()
	return slices.DeleteFunc(working, func(server string) bool { return server == "" })
}
