package checks

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// Settled reports whether a snapshot shows a sound node even without the kubelet's journal, the
// static pods' TLS health endpoints and the processes behind ports. Those explain trouble, and must be
// read at any sign of it. A check that can find trouble in them alone needs a condition here.
func Settled(snapshot *facts.Snapshot) bool {
	v := newView(snapshot)
	return v.kubeletSettled() && !slices.ContainsFunc(v.Node.Images, absent) &&
		!slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return !v.podSettled(m) }) &&
		!slices.ContainsFunc(examine(v, All()), func(f finding.Finding) bool { return f.Status != finding.Pass && f.Status != finding.Skip })
}

// kubeletSettled reports whether the running kubelet has reported in, on its files as they are.
func (v *view) kubeletSettled() bool {
	own, started := v.ownNode(), v.Node.Kubelet.Unit.Value.Started
	return own != nil && isReady(own) && facts.NodeCondition(own, corev1.NodeReady).LastHeartbeatTime.After(started) &&
		!slices.ContainsFunc(v.filesOf(facts.KubeletUser), func(f facts.File) bool { return f.Changed.After(started) })
}

// podSettled reports whether the kubelet took a manifest as it is, and the pod is healthy.
func (v *view) podSettled(manifest facts.Manifest) bool {
	component := v.Node.Component(manifest.Component)
	if component == nil {
		return false
	}
	sandbox := v.Node.Sandbox(component.Namespace, component.Pod)
	return sandbox != nil && sandbox.Ready && sandbox.Created.After(manifest.Changed) &&
		(component.Health.OK() || v.passesOwnProbe(manifest) && v.seenWorking(component.Name))
}

// passesOwnProbe goes by the kubelet. A pod is Ready whatever its liveness probe says, so that must be
// the probe which it passed at its start, and the kubelet must not have had to restart it.
func (v *view) passesOwnProbe(manifest facts.Manifest) bool {
	component, container := v.Node.Component(manifest.Component), v.Node.Container(manifest.Component)
	if container == nil || manifest.HealthURL == "" || manifest.StartupURL != manifest.HealthURL {
		return false
	} else if exit := container.LastExit; exit != nil && exit.Finished.After(v.Node.Kubelet.Unit.Value.Started) && v.within(time.Hour, exit.Finished) {
		return false
	}
	return slices.ContainsFunc(v.Cluster.Pods.Value, func(pod corev1.Pod) bool {
		return pod.Namespace == component.Namespace && pod.Name == component.Pod && facts.PodCondition(&pod, corev1.PodReady).Status == corev1.ConditionTrue
	})
}

// seenWorking covers the minute that the kubelet's probes may take to notice a hung process.
func (v *view) seenWorking(component string) bool {
	const twoRenewals = 4 * time.Second
	switch component {
	case facts.Scheduler, facts.ControllerManager:
		lease, _ := v.leaseOf(component)
		return v.leads(component) && v.Cluster.ServerTime.Sub(lease.Renewed) <= twoRenewals
	case facts.APIServer:
		return slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.Probe.OK() && k.Probe.Target == v.Node.LocalAPIServer() })
	}
	return false
}
