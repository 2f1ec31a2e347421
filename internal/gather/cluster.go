package gather

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/kube"
)

// connection is a client, or the reason why there is none.
type connection struct {
	client  *apiserver.Client
	outcome facts.Outcome
	err     error
}

func (g *gatherer) connectIfWanted(ctx context.Context, base files) (link connection) {
	if g.reader.Live() && (base.node.Initialized() || g.Credentials.Explicit()) {
		link = g.connect(ctx, base)
	}
	return link
}

func (g *gatherer) readCluster(ctx context.Context, node *facts.Node, link connection) facts.Cluster {
	if link.client == nil {
		cluster := facts.Cluster{Access: facts.Missing[facts.Access](link.outcome), OffMachine: errors.Is(link.err, probe.ErrOffMachine)}
		if failure, ok := errors.AsType[*apiserver.ConnectError](link.err); ok {
			cluster.AttemptedServer = failure.Server
		}
		return cluster
	}
	scope := apiserver.Scope{Taken: g.snapshot.Taken, AllPods: g.AllPods}
	if node.Initialized() {
		scope.Node, scope.Serving = node.Name, node.Kubelet.Settings.Value("serverTLSBootstrap") == "true"
	}
	return kube.Cluster(ctx, link.client, scope)
}

func (g *gatherer) connect(ctx context.Context, base files) connection {
	candidates, why := g.Credentials.Candidates(g.reader.FS, &base.node, base.kubeconfigs)
	if len(candidates) == 0 {
		return connection{outcome: why}
	}
	client, err := apiserver.Connect(ctx, g.reader.Dialer, candidates)
	if err != nil {
		return connection{outcome: facts.Outcome{State: facts.Failed, Error: err.Error()}, err: err}
	}
	client.Access.Chosen = g.Credentials.Explicit()
	return connection{client: client, outcome: facts.Outcome{State: facts.OK}}
}

// Connect returns a client for the cluster that a snapshot with these options would read, or the
// reason why there is none.
func Connect(ctx context.Context, options Options) (*apiserver.Client, facts.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(options.Timeout, DefaultTimeout))
	defer cancel()
	g := &gatherer{Options: options, reader: options.Reader()}
	if options.Credentials.Explicit() {
		link := g.connect(ctx, files{})
		return link.client, link.outcome
	}
	link := g.connect(ctx, g.readFiles(ctx, func() facts.Kubelet { return g.readKubelet(ctx) }))
	return link.client, link.outcome
}

// tryServices sends a DNS query and a TCP connection through the Services' addresses.
func (g *gatherer) tryServices(ctx context.Context, node *facts.Node, cluster facts.Cluster) (probes [2]facts.Probe) {
	// Without kube-proxy's rules, such a packet would leave by the default route.
	own := cluster.Node(node.Name)
	if own == nil || !node.Initialized() || facts.NodeCondition(own, corev1.NodeReady).Status != corev1.ConditionTrue {
		return probes
	}
	toAPI := start(g.tasks, "the cluster's Services", func() facts.Probe {
		if len(cluster.APIAddresses) == 0 {
			return facts.Probe{}
		}
		return g.reader.Dialer.TCP(ctx, net.JoinHostPort(cluster.APIAddresses[0], "443"))
	})
	serving := slices.ContainsFunc(cluster.Pods.Value, func(pod corev1.Pod) bool { return facts.IsCoreDNS(&pod) && !facts.Stuck(&pod) })
	if len(cluster.DNSService.Value) > 0 && serving {
		name := "kubernetes.default.svc." + cmp.Or(node.Kubelet.Settings.Value("clusterDomain"), "cluster.local")
		probes[0], _ = g.reader.Dialer.DNS(ctx, cluster.DNSService.Value[0], name)
	}
	probes[1] = toAPI.get()
	return probes
}

// tryServers tries the addresses that kube-proxy and joining nodes are given, unless the cluster
// was just read through them.
func (g *gatherer) tryServers(ctx context.Context, base files, cluster facts.Cluster) map[string]facts.Probe {
	i := slices.IndexFunc(base.kubeconfigs, func(k kubeconfig.Kubeconfig) bool { return k.Facts.CA.OK() && k.Trusts(base.node.ClusterCA) })
	if i < 0 || g.Credentials.Explicit() {
		return nil
	}
	// The address comes from the API, so it is shown no credentials.
	anonymous := kubeconfig.Kubeconfig{Facts: facts.Kubeconfig{CA: base.kubeconfigs[i].Facts.CA, Credentials: facts.ByPlugin}}
	anonymous.Cluster.CertificateAuthorityData = base.kubeconfigs[i].Cluster.CertificateAuthorityData
	tries := map[string]*future[facts.Probe]{}
	for _, configMap := range []string{facts.ClusterInfo, facts.KubeProxyConfig} {
		if server := cluster.Setting(configMap, "server"); server != "" && server != cluster.Access.Value.Server && tries[server] == nil {
			tries[server] = start(g.tasks, "the API server", func() facts.Probe {
				return kubeconfig.Verify(ctx, g.reader.Dialer, anonymous, kubeconfig.WithScheme(server))
			})
		}
	}
	probes := map[string]facts.Probe{}
	for server, try := range tries {
		probes[server] = try.get()
	}
	return probes
}

// NodeFiles reads only the kubelet's settings and the files that they lead to.
func NodeFiles(ctx context.Context, options Options) *facts.Node {
	g := &gatherer{Options: options, reader: options.Reader()}
	return new(g.readFiles(ctx, func() facts.Kubelet { return g.reader.Kubelet(ctx) }).node)
}
