package kube

import (
	"context"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
)

// Probe starts the collectors that try what the files and the cluster name: each certificate against its
// key and CA and, on a running machine, each kubeconfig, health endpoint, etcd member and Service.
func Probe(ctx context.Context, run *collect.Run, files *Files, cluster *collect.Result[facts.Cluster]) {
	r := reader(run.Target)
	node := &files.Node

	collect.Start(run, facts.FromCertificates, func() []facts.KeyPair { return r.pki(node) }).
		Store(func(s *facts.Snapshot, pairs []facts.KeyPair) { s.Node.PKI = pairs })
	collect.Start(run, facts.FromCertificates, func() facts.Fact[bool] { return r.signingKeyFits(node) }).
		Store(func(s *facts.Snapshot, fits facts.Fact[bool]) { s.Node.SigningKeyFits = fits })
	if !run.FS.Live() {
		return
	}

	collect.Ask(ctx, run, facts.FromKubeconfigs, func() []facts.Kubeconfig { return r.probeKubeconfigs(ctx, files) }).
		Store(func(s *facts.Snapshot, probed []facts.Kubeconfig) { s.Node.Kubeconfigs = probed })
	collect.Ask(ctx, run, facts.FromEtcd, func() facts.Etcd { return r.etcd(ctx, node) }).
		Store(func(s *facts.Snapshot, etcd facts.Etcd) { s.Node.Etcd = etcd })
	startKubelet(ctx, run, node, cluster)
	startStaticPodHealth(ctx, run, node)
	startServices(ctx, run, files, cluster)
	if files.Join.Endpoint != "" {
		collect.Ask(ctx, run, facts.FromJoin, func() *facts.Join { return r.discover(ctx, files.Join) }).
			Store(func(s *facts.Snapshot, join *facts.Join) { s.Intent.Join = join })
	}
}

type kubeletLogs struct {
	running, exited facts.Log
}

func startKubelet(ctx context.Context, run *collect.Run, node *facts.Node, cluster *collect.Result[facts.Cluster]) {
	r := reader(run.Target)
	limit := collect.FirstThird(ctx)
	collect.Exec(ctx, run, facts.FromKubeletVersion, func() facts.Program {
		return r.kubeletProgram(ctx, node, cluster.WaitUntil(limit))
	}).Store(func(s *facts.Snapshot, program facts.Program) { s.Node.Kubelet.Program = program })
	if !node.Initialized() { // until then the kubelet is expected to crash
		return
	}

	health := collect.Ask(ctx, run, facts.FromKubelet, func() facts.Probe { return r.kubeletHealth(ctx, node.Kubelet.Settings) })
	health.Store(func(s *facts.Snapshot, health facts.Probe) { s.Node.Kubelet.Health = health })
	server := collect.Ask(ctx, run, facts.FromKubelet, func() facts.Handshake { return r.kubeletHandshake(ctx, node) })
	server.Store(func(s *facts.Snapshot, server facts.Handshake) { s.Node.Kubelet.Server = server })
	collect.Start(run, facts.FromKubelet, func() bool {
		failed := health.WaitUntil(limit).Failed() || server.WaitUntil(limit).Failed()
		return failed && r.wasRestarted(ctx, node.Kubelet.Unit.Value)
	}).Store(func(s *facts.Snapshot, restarted bool) { s.Node.Kubelet.Restarted = restarted })
	if os.Geteuid() != 0 {
		return
	}
	collect.Exec(ctx, run, facts.FromKubeletJournal, func() kubeletLogs {
		running, exited := systemd.Journal(ctx, run.FS, node.Kubelet.Unit.Value)
		return kubeletLogs{running: running, exited: exited}
	}).Store(func(s *facts.Snapshot, logs kubeletLogs) {
		s.Node.Kubelet.Log = logs.running
		s.Node.Kubelet.FailedRun = logs.exited
	})
}

// wasRestarted reads a running unit again. An exit of its own shows in the result or in the count of restarts.
func (r reader) wasRestarted(ctx context.Context, before facts.Unit) bool {
	now := systemd.UnitState(ctx, r.FS, r.Bus, before.Name)
	if !before.Running() || !now.OK() {
		return false
	}
	after := now.Value
	crashed := after.Restarts > before.Restarts || after.Active == "failed" || strings.HasPrefix(after.Sub, "auto-restart")
	return !crashed && (after.PID != before.PID || !after.Running())
}

// kubeletProgram takes the version from the Node if the installed binary is the one that wrote it there.
// Otherwise it runs the binary, which takes longer than all the rest of a check.
func (r reader) kubeletProgram(ctx context.Context, node *facts.Node, cluster facts.Cluster) facts.Program {
	program := node.Kubelet.Program
	unit := node.Kubelet.Unit.Value
	if own := cluster.Node(node.Name); own != nil && proc.RunsBinary(unit.PID, program.Path) {
		sameBoot := own.Status.NodeInfo.BootID == node.Machine.BootID
		if sameBoot && facts.NodeCondition(own, corev1.NodeReady).LastHeartbeatTime.After(unit.Started) {
			program.Version = own.Status.NodeInfo.KubeletVersion
			return program
		}
	}
	return proc.DaemonVersion(ctx, r.FS, program.Path, "kubelet")
}

func startStaticPodHealth(ctx context.Context, run *collect.Run, node *facts.Node) {
	for i, component := range node.Components {
		manifest := node.Manifest(component.Name)
		collect.Ask(ctx, run, facts.FromStaticPods, func() facts.Component {
			component.Health, component.Ready = run.Dialer.HealthAndReadiness(ctx, manifest.HealthURL, manifest.ReadyURL)
			return component
		}).Store(func(s *facts.Snapshot, probed facts.Component) {
			s.Node.Components = slices.Clone(s.Node.Components) // collectors may still read the original
			s.Node.Components[i] = probed
		})
	}
}
