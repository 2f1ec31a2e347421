package kube

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/task"
)

// minProbeTime lets a lost packet be sent again. With less, silence proves nothing about the peer.
const minProbeTime = 1500 * time.Millisecond

// serviceProbes is what the addresses that the cluster hands to its pods and nodes answer.
type serviceProbes struct {
	api, dns facts.Probe
	servers  map[string]facts.Probe
	cutShort bool // some of them were dropped, for lack of time
}

func startServices(ctx context.Context, run *collect.Run, files *Files, cluster *collect.Result[facts.Cluster]) {
	const name = "the cluster's Services"
	collect.Start(run, name, func() serviceProbes {
		return reader(run.Target).probeServices(ctx, files, cluster.Wait())
	}).Store(func(s *facts.Snapshot, probes serviceProbes) {
		s.Cluster.APIService = probes.api
		s.Cluster.DNSQuery = probes.dns
		s.Cluster.Servers = probes.servers
		if probes.cutShort {
			s.Unfinished = append(s.Unfinished, collect.TimedOut(name))
		}
	})
}

func (r reader) probeServices(ctx context.Context, files *Files, cluster facts.Cluster) serviceProbes {
	// These probes start last, so a slow API server or kubelet may have used up their time.
	deadline, _ := ctx.Deadline()
	late := time.Until(deadline) < minProbeTime

	var probes serviceProbes
	var group task.Group
	group.Go(func() { probes.api = r.probeAPIService(ctx, &files.Node, cluster) })
	group.Go(func() { probes.dns = r.probeDNSService(ctx, &files.Node, cluster) })
	group.Go(func() { probes.servers = r.probeAdvertisedServers(ctx, files, cluster) })
	group.Wait()
	if late {
		probes.dropTimeouts()
	}
	return probes
}

func (p *serviceProbes) dropTimeouts() {
	unlessTimeout := func(result facts.Probe) facts.Probe {
		if result.Result != facts.Timeout {
			return result
		}
		p.cutShort = true
		return facts.Probe{}
	}
	p.api = unlessTimeout(p.api)
	p.dns = unlessTimeout(p.dns)
	for server, result := range p.servers {
		p.servers[server] = unlessTimeout(result)
	}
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
