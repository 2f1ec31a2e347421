package checks

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/controlplane"
	"kdoctor/checks/internal/runtime"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// Settled reports whether a snapshot shows a sound node even without the kubelet's journal, the
// static pods' TLS health endpoints and the processes behind ports. Those explain trouble, and must be
// read at any sign of it. A check that can find trouble in them alone needs a condition here.
func Settled(snapshot *facts.Snapshot) bool {
	v := check.NewView(snapshot)
	return kubeletSettled(v) && !slices.ContainsFunc(v.Node.Images, runtime.ImageAbsent) &&
		!slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return !podSettled(v, m) }) &&
		!slices.ContainsFunc(evaluate(v, All()), func(f finding.Finding) bool { return f.Status != finding.Pass && f.Status != finding.Skip })
}

// kubeletSettled reports whether the running kubelet has reported in, on its files as they are.
func kubeletSettled(v *check.View) bool {
	own, started := v.OwnNode(), v.Node.Kubelet.Unit.Value.Started
	return own != nil && check.IsReady(own) && facts.NodeCondition(own, corev1.NodeReady).LastHeartbeatTime.After(started) &&
		!slices.ContainsFunc(controlplane.FilesOf(v, facts.KubeletName), func(f facts.File) bool { return f.Changed.After(started) })
}

// podSettled reports whether the kubelet took a manifest as it is, and the pod is healthy.
func podSettled(v *check.View, manifest facts.Manifest) bool {
	component := v.Node.Component(manifest.Component)
	if component == nil {
		return false
	}
	sandbox := v.Node.Sandbox(component.Namespace, component.Pod)
	return sandbox != nil && sandbox.Ready && sandbox.Created.After(manifest.Changed) &&
		(component.Health.OK() || v.PassesOwnProbe(manifest) && seenWorking(v, component.Name))
}

// seenWorking covers the minute that the kubelet's probes may take to notice a hung process.
func seenWorking(v *check.View, component string) bool {
	const twoRenewals = 4 * time.Second
	switch component {
	case facts.Scheduler, facts.ControllerManager:
		lease, _ := controlplane.LeaseOf(v, component)
		return controlplane.Leads(v, component) && v.Cluster.ServerTime.Sub(lease.Renewed) <= twoRenewals
	case facts.APIServer:
		return slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.Probe.OK() && k.Probe.Target == v.Node.LocalAPIServer() })
	}
	return false
}
