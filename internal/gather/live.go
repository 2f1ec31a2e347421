package gather

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/api"
	"kdoctor/internal/facts"
	"kdoctor/internal/host"
	"kdoctor/internal/kube"
)

// readLive asks the daemons, the network and the cluster.
func (g *gatherer) readLive(ctx context.Context, base files, onDisk, runtime *task[facts.Runtime]) {
	r, node, known := g.reader, g.node, &base.node
	cluster := start(g.tasks, "the API server", func() facts.Cluster { return g.readCluster(ctx, base) })
	network := start(g.tasks, "addresses and routes", r.Network)
	firewall := start(g.tasks, "the firewall", func() facts.Fact[facts.Firewall] { return r.Firewall(ctx) })
	kubeadm := start(g.tasks, "kubeadm version", func() facts.Program {
		if known.Initialized() && base.join.Endpoint == "" {
			return known.Kubeadm
		}
		return r.Program(ctx, known.Kubeadm.Path, "version", "-o", "short")
	})
	join := start(g.tasks, "the cluster to join", func() *facts.Join {
		if base.join.Endpoint == "" {
			return nil
		}
		return r.Join(ctx, base.join)
	})
	deadline, _ := ctx.Deadline()
	limit := time.Now().Add(time.Until(deadline) / 3)
	version := start(g.tasks, "kubelet --version", func() facts.Program { return g.kubeletProgram(ctx, known, cluster.soon(limit, facts.Cluster{})) })
	pulls := start(g.tasks, "nameservers and registries", func() pulls {
		return g.readPulls(ctx, base, kubeadm.get(), runtime.soon(limit, onDisk.get()), cluster.soon(limit, facts.Cluster{}).Pods.Value)
	})
	services := start(g.tasks, "the cluster's Services", func() [2]facts.Probe { return g.tryServices(ctx, known, cluster.get()) })
	servers := start(g.tasks, "the API server", func() map[string]facts.Probe { return g.tryServers(ctx, base, cluster.get()) })
	etcd := start(g.tasks, "etcd", func() facts.Etcd { return r.Etcd(ctx, known) })
	kubelet := start(g.tasks, "the kubelet", func() facts.Kubelet {
		kubelet := known.Kubelet
		if known.Initialized() {
			kubelet.Log, kubelet.FailedRun = r.KubeletLogs(ctx, kubelet.Unit.Value)
			kubelet.Health = r.KubeletHealth(ctx, kubelet.Settings)
		}
		return kubelet
	})
	disks := start(g.tasks, "disks", func() []facts.Disk { return g.readDisks(known, runtime.soon(limit, facts.Runtime{})) })
	peers := make([]*task[facts.Peer], len(g.Peers))
	for i, peer := range g.Peers {
		name, address, _ := strings.Cut(peer, "=")
		peers[i] = start(g.tasks, "other nodes", func() facts.Peer { return facts.Peer{Node: name, Probe: r.Dialer.TCP(ctx, address)} })
	}
	var healths []*task[facts.Probe]
	for _, component := range known.Components {
		healths = append(healths, start(g.tasks, component.Name, func() facts.Probe {
			if address := known.Manifest(component.Name).HealthURL; address != "" {
				return r.Dialer.Health(ctx, address)
			}
			return facts.Probe{}
		}))
	}
	for _, peer := range peers {
		node.Peers = append(node.Peers, peer.get())
	}
	node.Components = slices.Clone(known.Components)
	for i, health := range healths {
		node.Components[i].Health = health.get()
	}
	node.Kubelet, node.Kubeadm, node.Etcd, node.Machine.Disks = kubelet.or(known.Kubelet), kubeadm.or(known.Kubeadm), etcd.get(), disks.get()
	node.Kubelet.Program, node.Network, node.Firewall = version.or(known.Kubelet.Program), network.get(), firewall.get()
	node.Images, node.Registries, node.Resolver.Answers = pulls.get().images, pulls.get().registries, pulls.get().answers
	g.snapshot.Cluster, g.snapshot.Intent.Join = cluster.get(), join.get()
	g.snapshot.Cluster.Servers = servers.get()
	g.snapshot.Cluster.DNSQuery, g.snapshot.Cluster.APIService = services.get()[0], services.get()[1]
}

// kubeletProgram takes the version from the Node if the installed kubelet has written that.
func (g *gatherer) kubeletProgram(ctx context.Context, node *facts.Node, cluster facts.Cluster) facts.Program {
	program, unit := node.Kubelet.Program, node.Kubelet.Unit.Value
	if own := cluster.Node(node.Name); own != nil && host.Runs(unit.PID, program.Path) && own.Status.NodeInfo.BootID == node.Machine.BootID &&
		facts.NodeCondition(own, corev1.NodeReady).LastHeartbeatTime.After(unit.Started) {
		program.Version = own.Status.NodeInfo.KubeletVersion
		return program
	}
	return g.reader.Daemon(ctx, program.Path, "kubelet")
}

func (g *gatherer) readDisks(node *facts.Node, runtime facts.Runtime) []facts.Disk {
	var disks []facts.Disk
	for _, watched := range [][2]string{{"nodefs", node.Kubelet.Settings.Value("root-dir")}, {"imagefs", runtime.CRI.Value.ImageDir}} {
		if watched[1] == "" {
			continue
		}
		if disk, ok := g.reader.Disk(watched[0], watched[1]); ok {
			disks = append(disks, disk)
		}
	}
	return disks
}

func (g *gatherer) readCluster(ctx context.Context, base files) facts.Cluster {
	if !base.node.Initialized() && !g.Credentials.Explicit() {
		return facts.Cluster{}
	}
	client, outcome := g.connect(ctx, base)
	if client == nil {
		return facts.Cluster{Access: facts.Missing[facts.Access](outcome)}
	}
	scope := api.Scope{Taken: g.snapshot.Taken, AllPods: g.AllPods}
	if base.node.Initialized() {
		scope.Node = base.node.Name
	}
	return client.Collect(ctx, scope)
}

func (g *gatherer) connect(ctx context.Context, base files) (*api.Client, facts.Outcome) {
	candidates, why := api.Candidates(g.reader, g.Credentials, &base.node, base.kubeconfigs)
	if len(candidates) == 0 {
		return nil, why
	}
	client, err := api.Connect(ctx, g.reader.Dialer, candidates)
	if err != nil {
		return nil, facts.Outcome{State: facts.Failed, Error: api.Describe(err)}
	}
	client.Access.Chosen = g.Credentials.Explicit()
	return client, facts.Outcome{State: facts.OK}
}

// Connect returns a client for the cluster that a snapshot with these options would read, or the
// reason why there is none.
func Connect(ctx context.Context, options Options) (*api.Client, facts.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(options.Timeout, DefaultTimeout))
	defer cancel()
	g := &gatherer{Options: options, reader: options.Reader()}
	if options.Credentials.Explicit() {
		return g.connect(ctx, files{})
	}
	return g.connect(ctx, g.readFiles(ctx))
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
	i := slices.IndexFunc(base.kubeconfigs, func(k kube.Kubeconfig) bool { return k.Facts.CA.OK() && k.Trusts(base.node.ClusterCA) })
	if i < 0 || g.Credentials.Explicit() {
		return nil
	}
	// The address comes from the API, so it is shown no credentials.
	anonymous := kube.Kubeconfig{Facts: facts.Kubeconfig{CA: base.kubeconfigs[i].Facts.CA, Credentials: facts.ByPlugin}}
	anonymous.Cluster.CertificateAuthorityData = base.kubeconfigs[i].Cluster.CertificateAuthorityData
	tries := map[string]*task[facts.Probe]{}
	for _, configMap := range []string{facts.ClusterInfo, facts.KubeProxyConfig} {
		if server := cluster.Setting(configMap, "server"); server != "" && server != cluster.Access.Value.Server && tries[server] == nil {
			tries[server] = start(g.tasks, "the API server", func() facts.Probe { return g.reader.Verify(ctx, anonymous, kube.WithScheme(server)) })
		}
	}
	probes := map[string]facts.Probe{}
	for server, try := range tries {
		probes[server] = try.get()
	}
	return probes
}
