package check

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// PassesOwnProbe goes by the kubelet. A pod is Ready whatever its liveness probe says, so that must be
// the probe which it passed at its start, and the kubelet must not have had to restart it.
func (v *View) PassesOwnProbe(manifest facts.Manifest) bool {
	component, container := v.Node.Component(manifest.Component), v.Node.Container(manifest.Component)
	if container == nil || manifest.HealthURL == "" || manifest.StartupURL != manifest.HealthURL {
		return false
	} else if exit := container.LastExit; exit != nil && exit.Finished.After(v.Node.Kubelet.Unit.Value.Started) && v.RecentByNodeClock(time.Hour, exit.Finished) {
		return false
	}
	return slices.ContainsFunc(v.Cluster.Pods.Value, func(pod corev1.Pod) bool {
		return pod.Namespace == component.Namespace && pod.Name == component.Pod && facts.PodCondition(&pod, corev1.PodReady).Status == corev1.ConditionTrue
	})
}
