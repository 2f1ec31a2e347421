package host

import (
	"context"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/rootfs"
)

// reader reads one machine, or the files of one below a directory.
type reader collect.Target

// Machine reads the hardware, the basics of the system and the resolver, which other collectors start from.
func Machine(target collect.Target) facts.Node {
	r := reader(target)
	return facts.Node{Machine: r.machine(), Resolver: r.resolver()}
}

// System starts the collectors of the kernel's settings and, on a running machine, of its network.
func System(ctx context.Context, run *collect.Run) {
	r := reader(run.Target)
	collect.Start(run, facts.FromSysctls, r.kernel).
		Store(func(s *facts.Snapshot, kernel facts.Kernel) { s.Node.Kernel = kernel })
	if !run.FS.Live() {
		return
	}
	collect.Exec(ctx, run, facts.FromFirewall, func() facts.Fact[facts.Firewall] { return r.firewall(ctx) }).
		Store(func(s *facts.Snapshot, firewall facts.Fact[facts.Firewall]) { s.Node.Firewall = firewall })
	collect.Start(run, facts.FromNetlink, r.network).
		Store(func(s *facts.Snapshot, network facts.Fact[facts.Network]) { s.Node.Network = network })
	collect.Start(run, facts.FromListeners, r.listeners).
		Store(func(s *facts.Snapshot, listeners []facts.Listener) { s.Node.Network.Value.Listeners = listeners })
	collect.Start(run, facts.FromDaemons, func() facts.Daemons { return r.daemons(ctx) }).
		Store(func(s *facts.Snapshot, daemons facts.Daemons) { s.Node.Daemons = daemons })
}

// Runtime starts the collectors of the container runtime and of CNI. endpoint is the kubelet's setting,
// if it has one. If the runtime does not answer in time, the result is what its files say.
func Runtime(ctx context.Context, run *collect.Run, endpoint string) *collect.Result[facts.Runtime] {
	r := reader(run.Target)
	configured := collect.Exec(ctx, run, facts.FromRuntimeFiles, func() facts.Runtime {
		return r.runtimeOnDisk(ctx, endpoint)
	})
	runtime := configured
	if run.FS.Live() {
		runtime = collect.Try(run, facts.FromRuntime, func() (facts.Runtime, bool) {
			onDisk, found := configured.Get()
			if !found {
				return onDisk, false
			}
			watch := run.Stopwatch()
			running := r.askRuntime(ctx, onDisk)
			return running, !watch.CutShort(ctx)
		}).OrElse(configured)
	}
	runtime.Store(func(s *facts.Snapshot, runtime facts.Runtime) {
		// The names of users' own images are nobody's business in a shared snapshot.
		runtime.Images.Value = pauseImages(runtime.Images.Value)
		s.Node.Runtime = runtime
	})
	collect.Start(run, facts.FromCNI, func() facts.CNI { return r.cni(runtime.Wait()) }).
		Store(func(s *facts.Snapshot, cni facts.CNI) { s.Node.CNI = cni })
	return runtime
}

// Disks starts to measure the file systems that the kubelet watches for eviction.
func Disks(ctx context.Context, run *collect.Run, node *facts.Node, runtime *collect.Result[facts.Runtime]) {
	limit := collect.FirstThird(ctx)
	collect.Start(run, facts.FromDisks, func() []facts.Disk {
		var disks []facts.Disk
		measure := func(signal, path string) {
			if path == "" {
				return
			}
			if disk, ok := rootfs.Disk(signal, path); ok {
				disks = append(disks, disk)
			}
		}
		measure("nodefs", node.Kubelet.Settings.Value("root-dir"))
		measure("imagefs", runtime.WaitUntil(limit).CRI.Value.ImageDir)
		return disks
	}).Store(func(s *facts.Snapshot, disks []facts.Disk) { s.Node.Machine.Disks = disks })
}
