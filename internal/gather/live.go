package gather

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// packetPath is the readings of a live node that need none of its files, and so start first.
type packetPath struct {
	network  *future[facts.Fact[facts.Network]]
	firewall *future[facts.Fact[facts.Firewall]]
}

func (g *gatherer) startPacketPath(ctx context.Context) (packets packetPath) {
	if g.reader.Live() {
		packets.firewall = start(g.tasks, "the firewall", func() facts.Fact[facts.Firewall] { return g.reader.Firewall(ctx) })
		packets.network = start(g.tasks, "addresses and routes", g.reader.Network)
	}
	return packets
}

// readLive asks the daemons, the network and the cluster.
func (g *gatherer) readLive(ctx context.Context, base files, packets packetPath, link *future[connection], onDisk, runtime *future[facts.Runtime]) {
	r, node, known := g.reader, g.node, &base.node
	cluster := start(g.tasks, "the API server", func() facts.Cluster { return g.readCluster(ctx, known, link.get()) })
	kubeadm := start(g.tasks, "kubeadm version", func() facts.Program {
		if known.Initialized() && base.join.Endpoint == "" {
			return known.Kubeadm
		}
		return proc.ProgramVersion(ctx, r.FS, known.Kubeadm.Path, "version", "-o", "short")
	})
	join := start(g.tasks, "the cluster to join", func() *facts.Join {
		if base.join.Endpoint == "" {
			return nil
		}
		return r.Join(ctx, base.join)
	})
	limit := share(ctx, 3)
	version := start(g.tasks, "kubelet --version", func() facts.Program { return g.kubeletProgram(ctx, known, cluster.soon(limit, facts.Cluster{})) })
	pulls := start(g.tasks, "nameservers and registries", func() pulls {
		return g.readPulls(ctx, base, kubeadm.get(), runtime.soon(limit, onDisk.get()), func() []corev1.Pod { return cluster.soon(limit, facts.Cluster{}).Pods.Value })
	})
	services := start(g.tasks, "the cluster's Services", func() [2]facts.Probe { return g.tryServices(ctx, known, cluster.get()) })
	servers := start(g.tasks, "the API server", func() map[string]facts.Probe { return g.tryServers(ctx, base, cluster.get()) })
	etcd := start(g.tasks, "etcd", func() facts.Etcd { return r.Etcd(ctx, known) })
	health := start(g.tasks, "the kubelet", func() facts.Probe {
		if !known.Initialized() {
			return facts.Probe{}
		}
		return r.KubeletHealth(ctx, known.Kubelet.Settings)
	})
	disks := start(g.tasks, "disks", func() []facts.Disk { return g.readDisks(known, runtime.soon(limit, facts.Runtime{})) })
	peers := make([]*future[facts.Peer], len(g.Peers))
	for i, peer := range g.Peers {
		name, address, _ := strings.Cut(peer, "=")
		peers[i] = start(g.tasks, "other nodes", func() facts.Peer { return facts.Peer{Node: name, Probe: r.Dialer.TCP(ctx, address)} })
	}
	g.askHealth(ctx, known, "http")()
	for _, peer := range peers {
		node.Peers = append(node.Peers, peer.get())
	}
	node.Kubelet.Health, node.Kubeadm, node.Etcd, node.Machine.Disks = health.get(), kubeadm.or(known.Kubeadm), etcd.get(), disks.get()
	node.Kubelet.Program, node.Network, node.Firewall = version.or(known.Kubelet.Program), packets.network.get(), packets.firewall.get()
	node.Images, node.Registries, node.Resolver.Answers = pulls.get().images, pulls.get().registries, pulls.get().answers
	g.snapshot.Cluster, g.snapshot.Intent.Join = cluster.get(), join.get()
	g.snapshot.Cluster.Servers = servers.get()
	g.snapshot.Cluster.DNSQuery, g.snapshot.Cluster.APIService = services.get()[0], services.get()[1]
}

// kubeletProgram takes the version from the Node if the installed kubelet has written that.
func (g *gatherer) kubeletProgram(ctx context.Context, node *facts.Node, cluster facts.Cluster) facts.Program {
	program, unit := node.Kubelet.Program, node.Kubelet.Unit.Value
	if own := cluster.Node(node.Name); own != nil && proc.RunsBinary(unit.PID, program.Path) && own.Status.NodeInfo.BootID == node.Machine.BootID &&
		facts.NodeCondition(own, corev1.NodeReady).LastHeartbeatTime.After(unit.Started) {
		program.Version = own.Status.NodeInfo.KubeletVersion
		return program
	}
	return proc.DaemonVersion(ctx, g.reader.FS, program.Path, "kubelet")
}

func (g *gatherer) readDisks(node *facts.Node, runtime facts.Runtime) []facts.Disk {
	var disks []facts.Disk
	for _, watched := range [][2]string{{"nodefs", node.Kubelet.Settings.Value("root-dir")}, {"imagefs", runtime.CRI.Value.ImageDir}} {
		if watched[1] == "" {
			continue
		}
		if disk, ok := rootfs.Disk(g.reader.FS, watched[0], watched[1]); ok {
			disks = append(disks, disk)
		}
	}
	return disks
}
