// Package gather runs the collectors, in stages where one reading leads to the next, and fills a snapshot.
package gather

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"kdoctor/host"
	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
	"kdoctor/internal/sys/task"
	"kdoctor/kube"
)

// DefaultTimeout is the time within which a snapshot is ready, whatever does not answer.
const DefaultTimeout = 5 * time.Second

// Options says what to read.
type Options struct {
	Root          string
	NoNetwork     bool
	Timeout       time.Duration
	Credentials   apiserver.KubeconfigFlags
	KubeadmConfig string
	Join          JoinRequest
	Peers         []string // NAME=HOST:PORT
	AllPods       bool
	Waiting       func(readings []string) // told now and then what is still being read
}

// Reader returns the reader of the machine that the options name.
func (o Options) Reader() kube.Reader {
	reader := kube.Reader{Reader: host.Reader{FS: rootfs.FS{Root: o.Root}, Dialer: probe.Dialer{LocalOnly: o.NoNetwork}}}
	if o.NoNetwork {
		reader.Dialer.Hosts = reader.Resolver().Hosts.Value
	}
	return reader
}

type gatherer struct {
	Options
	*tasks
	reader   kube.Reader
	snapshot *facts.Snapshot
	node     *facts.Node
}

// Snapshot reads this machine and its cluster.
func Snapshot(ctx context.Context, options Options) *facts.Snapshot {
	timeout := cmp.Or(options.Timeout, DefaultTimeout)
	margin := min(timeout/8, grace)
	overdue, stop := context.WithTimeout(ctx, timeout-margin)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout-2*margin)
	defer cancel()
	snapshot := &facts.Snapshot{Taken: time.Now().UTC(), Root: options.Root, NoNetwork: options.NoNetwork, Privileged: os.Geteuid() == 0}
	g := &gatherer{Options: options, tasks: &tasks{overdue: overdue}, reader: options.Reader(), snapshot: snapshot, node: &snapshot.Node}
	if g.reader.Live() {
		g.reader.Bus = systemd.OpenBus(ctx)
	}
	defer g.reportProgress()()
	if g.read(ctx); options.Root != "" {
		snapshot.RootHolds, _ = g.reader.FS.List("/")
	}
	snapshot.Unfinished = g.unfinished()
	return snapshot
}

func (g *gatherer) reportProgress() (stop func()) {
	quit, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for g.Waiting != nil {
			select {
			case <-quit:
				return
			case <-time.After(time.Second / 2):
				g.Waiting(g.waitingFor())
			}
		}
	}()
	return func() {
		close(quit)
		<-ended
	}
}

// read hands each task a copy of the facts so far, since a task that is left behind may still be
// running while the snapshot is filled.
func (g *gatherer) read(ctx context.Context) {
	r, node := g.reader, g.node
	kernel, packets := start(g.tasks, "sysctls", r.Kernel), g.startPacketPath(ctx)
	kubelet := start(g.tasks, "the node's files", func() facts.Kubelet { return g.readKubelet(ctx) })
	all := start(g.tasks, "the node's files", func() files { return g.readFiles(ctx, kubelet.get) })
	onDisk := start(g.tasks, "the runtime's files", func() facts.Runtime {
		if g.KubeadmConfig != "" {
			if base := all.get(); base.config != nil && !base.node.Initialized() {
				return r.RuntimeOnDisk(ctx, base.config.Settings.Value("nodeRegistration.criSocket"))
			}
		}
		return r.RuntimeOnDisk(ctx, kubelet.get().Settings.Value("containerRuntimeEndpoint"))
	})
	runtime := onDisk
	if r.Live() {
		runtime = start(g.tasks, "the container runtime", func() facts.Runtime { return r.AskRuntime(ctx, onDisk.get()) })
	}
	cni := start(g.tasks, "the CNI's files", func() facts.CNI { return r.CNI(runtime.or(onDisk.get())) })

	base := all.get()
	*node, g.snapshot.Intent.Config = base.node, base.config
	known := &base.node
	lookCloser := func() {}
	if r.Live() {
		lookCloser = g.lookCloser(ctx, known)
	}
	link := start(g.tasks, "the API server", func() connection { return g.connectIfWanted(ctx, base) })
	kubeconfigs := start(g.tasks, "the API server", func() []facts.Kubeconfig {
		return r.ProbeKubeconfigs(ctx, base.kubeconfigs, known)
	})
	pki := start(g.tasks, "certificates", func() []facts.KeyPair { return r.PKI(known) })
	signing := start(g.tasks, "certificates", func() facts.Fact[bool] { return r.SigningKeyFits(known) })
	if r.Live() {
		g.readLive(ctx, base, packets, link, onDisk, runtime)
	}
	node.Runtime, node.CNI, node.PKI, node.SigningKeyFits = runtime.or(onDisk.get()), cni.get(), pki.get(), signing.get()
	node.Kubeconfigs, node.Kernel = kubeconfigs.get(), kernel.get()
	g.finishImages(ctx)
	lookCloser()
}

// files is what the other readings start from.
type files struct {
	node        facts.Node
	kubeconfigs []kubeconfig.Kubeconfig
	config      *facts.KubeadmConfig
	join        kube.JoinRequest
}

func (g *gatherer) readKubelet(ctx context.Context) facts.Kubelet {
	brief, cancel := context.WithDeadline(ctx, share(ctx, 3)) // a systemd that does not answer must leave time for the rest
	defer cancel()
	return g.reader.Kubelet(brief)
}

func (g *gatherer) readFiles(ctx context.Context, kubelet func() facts.Kubelet) files {
	r := g.reader
	base := files{join: g.Join}
	node := &base.node
	var group task.Group
	group.Go(func() { node.ManifestDir, node.Manifests = r.Manifests(facts.ManifestDir) })
	node.Machine, node.Resolver, node.Kubeadm.Path = r.Machine(), r.Resolver(), r.FS.Which("kubeadm")
	if node.Kubelet = kubelet(); len(node.Kubelet.ConfigFiles) == 0 {
		return files{} // that reading was lost, and all else would be judged by wrong settings
	}
	group.Wait()
	if dir := node.Kubelet.Settings.Value("staticPodPath"); dir != facts.ManifestDir && dir != "" {
		node.ManifestDir, node.Manifests = r.Manifests(dir)
	}
	r.Identify(node)
	if g.KubeadmConfig != "" {
		var join kube.JoinRequest
		if base.config, join = r.KubeadmConfig(ctx, g.KubeadmConfig, node.Kubeadm.Path); base.join.Endpoint == "" {
			base.join = join
		}
		if name := base.config.Settings.Value("nodeRegistration.name"); name != "" && !node.Initialized() {
			node.Name = strings.ToLower(name)
		}
	}
	node.Machine.EtcdData = r.FS.Stat(facts.EtcdDataDir(node) + "/member")
	node.ClusterCA, node.SigningKey = r.Authorities(node.ClusterCAPath()), r.SigningKey(node)
	if node.Initialized() {
		node.Components = r.Components(node.Manifests, node.Name)
		base.kubeconfigs = kubeconfig.OfNode(r.FS, node)
	}
	for _, k := range base.kubeconfigs {
		if len(node.ClusterCA) == 0 && k.Facts.Client != facts.LoginUser {
			node.ClusterCA = k.Facts.CA.Value
		}
	}
	return base
}

// FS returns the files of the machine that the options name.
func (o Options) FS() rootfs.FS { return rootfs.FS{Root: o.Root} }

// Dialer returns a dialer that obeys NoNetwork.
func (o Options) Dialer() probe.Dialer { return o.Reader().Dialer }

// JoinRequest holds the arguments of kubeadm join.
type JoinRequest = kube.JoinRequest
