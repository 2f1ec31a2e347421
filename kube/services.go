package kube

import (
	"context"
	"maps"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/task"
)

// serviceProbes is what the addresses that the cluster hands to its pods and nodes answer.
type serviceProbes struct {
	api, dns facts.Probe
	servers  map[string]facts.Probe
}

func startServices(ctx context.Context, run *collect.Run, files *Files, cluster *collect.Result[facts.Cluster]) {
	collect.Try(run, facts.FromServices, func() (serviceProbes, bool) {
		// These probes start last, so a slow API server may have used up their time.
		known := cluster.Wait()
		watch := run.Stopwatch()
		probes := reader(run.Target).probeServices(ctx, files, known)
		return probes, !probes.anyUnanswered() || !watch.CutShort(ctx)
	}).Store(func(s *facts.Snapshot, probes serviceProbes) {
		s.Cluster.APIService = probes.api
		s.Cluster.DNSQuery = probes.dns
		s.Cluster.Servers = probes.servers
	})
}

func (r reader) probeServices(ctx context.Context, files *Files, cluster facts.Cluster) serviceProbes {
	var probes serviceProbes
	var group task.Group
	group.Go(func() { probes.api = r.probeAPIService(ctx, &files.Node, cluster) })
	group.Go(func() { probes.dns = r.probeDNSService(ctx, &files.Node, cluster) })
	group.Go(func() { probes.servers = r.probeAdvertisedServers(ctx, files, cluster) })
	group.Wait()
	return probes
}

func (p serviceProbes) anyUnanswered() bool {
	all := append(slices.Collect(maps.Values(p.servers)), p.api, p.dns)
	return slices.ContainsFunc(all, facts.Probe.NoAnswer)
}

// routesServices is false while the node may lack kube-proxy's rules. A packet for a Service would
// then leave by the default route.
func routesServices(node *facts.Node, cluster facts.Cluster) bool {
	own := cluster.Node(node.Name)
	if own == nil || !node.Initialized() {
		return false
	}
	return facts.NodeCondition(own, corev1.NodeReady).Status == corev1.ConditionTrue
}

func (r reader) probeAPIService(ctx context.Context, node *facts.Node, cluster facts.Cluster) facts.Probe {
	if !routesServices(node, cluster) || len(cluster.APIAddresses) == 0 {
		return facts.Probe{}
	}
	return r.Dialer.TCP(ctx, net.JoinHostPort(cluster.APIAddresses[0], "443"))
}

func (r reader) probeDNSService(ctx context.Context, node *facts.Node, cluster facts.Cluster) facts.Probe {
	hasBackend := slices.ContainsFunc(cluster.Pods.Value, func(pod corev1.Pod) bool {
		return facts.IsCoreDNS(&pod) && !facts.Stuck(&pod) && pod.DeletionTimestamp == nil
	})
	if !routesServices(node, cluster) || len(cluster.DNSService.Value) == 0 || !hasBackend {
		return facts.Probe{}
	}
	result, _ := r.Dialer.DNS(ctx, cluster.DNSService.Value[0], node.Kubelet.APIServiceName())
	return result
}

// probeAdvertisedServers tries the addresses that kube-proxy and joining nodes are given, unless the
// cluster was just read through them.
func (r reader) probeAdvertisedServers(ctx context.Context, files *Files, cluster facts.Cluster) map[string]facts.Probe {
	trusted := slices.IndexFunc(files.Kubeconfigs, func(k kubeconfig.Kubeconfig) bool {
		return k.Facts.CA.OK() && k.Trusts(files.Node.ClusterCA)
	})
	if trusted < 0 || cluster.Access.Value.Chosen { // a cluster that the user chose may have another CA
		return nil
	}
	var servers []string
	for _, configMap := range []string{facts.ClusterInfo, facts.KubeProxyConfig} {
		server := cluster.Setting(configMap, "server")
		if server != "" && server != cluster.Access.Value.Server && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	// The addresses come from the API, so they are shown no credentials.
	anonymous := files.Kubeconfigs[trusted].Anonymous()
	results := task.Map(servers, func(server string) facts.Probe {
		return kubeconfig.Verify(ctx, r.Dialer, anonymous, kubeconfig.WithScheme(server))
	})
	probes := map[string]facts.Probe{}
	for i, server := range servers {
		probes[server] = results[i]
	}
	return probes
}
