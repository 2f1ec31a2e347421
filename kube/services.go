package kube

import (
	"cmp"
	"context"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/task"
)

// startServices tries the addresses that the cluster hands to its pods and nodes.
func startServices(ctx context.Context, run *collect.Run, files *Files, cluster *collect.Result[facts.Cluster]) {
	r := reader(run.Target)
	node := &files.Node
	collect.Start(run, "the cluster's Services", func() facts.Probe { return r.probeAPIService(ctx, node, cluster.Wait()) }).
		Store(func(s *facts.Snapshot, result facts.Probe) { s.Cluster.APIService = result })
	collect.Start(run, "the cluster's Services", func() facts.Probe { return r.probeDNSService(ctx, node, cluster.Wait()) }).
		Store(func(s *facts.Snapshot, result facts.Probe) { s.Cluster.DNSQuery = result })
	collect.Start(run, "the API server", func() map[string]facts.Probe {
		return r.probeAdvertisedServers(ctx, files, cluster.Wait())
	}).Store(func(s *facts.Snapshot, results map[string]facts.Probe) { s.Cluster.Servers = results })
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
		return facts.IsCoreDNS(&pod) && !facts.Stuck(&pod)
	})
	if !routesServices(node, cluster) || len(cluster.DNSService.Value) == 0 || !hasBackend {
		return facts.Probe{}
	}
	domain := cmp.Or(node.Kubelet.Settings.Value("clusterDomain"), "cluster.local")
	result, _ := r.Dialer.DNS(ctx, cluster.DNSService.Value[0], "kubernetes.default.svc."+domain)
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
