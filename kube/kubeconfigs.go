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

// ProbeKubeconfigs tries each kubeconfig against its server. For
// one that fails, it finds which of the other servers that this node knows would work.
func (r Reader) ProbeKubeconfigs(ctx context.Context, all []kubeconfig.Kubeconfig, node *facts.Node) []facts.Kubeconfig {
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
			if probed[i].Probe, probed[i].ClusterAdmin = kubeconfig.Try(ctx, r.Dialer, k, k.Cluster.Server); probed[i].Probe.Failed() {
				probed[i].Alternatives = search()
			}
		})
	}
	group.Wait()
	return probed
}

// belongsHere keeps kdoctor from dialling a user's other clusters.
func belongsHere(k kubeconfig.Kubeconfig, all []kubeconfig.Kubeconfig) bool {
	return slices.ContainsFunc(all, func(other kubeconfig.Kubeconfig) bool {
		return other.Facts.Client != facts.LoginUser && (other.Cluster.Server == k.Cluster.Server || k.Trusts(other.Facts.CA.Value))
	})
}

func (r Reader) knownServers(all []kubeconfig.Kubeconfig, node *facts.Node) []string {
	servers := []string{node.LocalAPIServer()}
	for _, k := range all {
		if k.Facts.Client != facts.LoginUser {
			servers = append(servers, k.Cluster.Server)
		}
	}
	// On a worker, kube-proxy's mounted ConfigMap is the only other record of the server.
	for _, path := range r.FS.Glob(node.Kubelet.Settings.Value("root-dir") + "/pods/*/volumes/kubernetes.io~configmap/kube-proxy/kubeconfig.conf") {
		servers = append(servers, kubeconfig.Load(r.FS, kubeconfig.Source{Paths: []string{path}}).Cluster.Server)
	}
	var distinct []string
	for _, server := range servers {
		if server != "" && !slices.Contains(distinct, server) {
			distinct = append(distinct, server)
		}
	}
	return distinct
}

func (r Reader) workingServers(ctx context.Context, k kubeconfig.Kubeconfig, servers []string) []string {
	working := make([]string, len(servers))
	var group task.Group
	for i, server := range servers {
		if server != k.Cluster.Server {
			group.Go(func() {
				if kubeconfig.Verify(ctx, r.Dialer, k, server).OK() {
					working[i] = redact.Line(server)
				}
			})
		}
	}
	group.Wait()
	return slices.DeleteFunc(working, func(server string) bool { return server == "" })
}
