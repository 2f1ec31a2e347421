package network

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// subjectStrayPods is the subject of the finding about pods with an address from another network.
const subjectStrayPods = "pods"

// podFromAnotherNetwork finds a pod that started before the cluster's plugin came, with a file such as CRI-O's
// sample, and has kept that address.
func podFromAnotherNetwork(v *check.View, podCIDR facts.Setting) (finding.Finding, bool) {
	active := v.ActiveCNI()
	// Multus may give a pod any network.
	if active == nil || check.PluginOf(*active).Meta || !belongsToCluster(v, *active) {
		return finding.Finding{}, false
	}
	stray := check.Filter(v.Cluster.Pods.Value, func(pod corev1.Pod) bool { return hasStrayAddress(v, &pod, *active) })
	if len(stray) == 0 {
		return finding.Finding{}, false
	}
	// On a single node the old bridge may do. No other node has a route to it.
	isNeeded := slices.ContainsFunc(stray, func(pod corev1.Pod) bool { return facts.Essential(&pod) })
	f := check.FailIf(isNeeded && len(v.Cluster.Nodes.Value) > 1, subjectStrayPods,
		"Pods on this node have kept addresses from an earlier CNI configuration").
		SettingEvidencef(podCIDR, "the pod CIDR is %s", podCIDR.Value)
	const maxShown = 3
	for _, pod := range stray[:min(len(stray), maxShown)] {
		f = f.Evidencef("Pod "+pod.Namespace+"/"+pod.Name, "has %s", pod.Status.PodIP)
	}
	return f.Advise("Recreate each pod on this node whose address is outside the pod CIDR, starting with: kubectl -n %s delete pod %s",
		stray[0].Namespace, stray[0].Name).
		Because(finding.Any(checkid.CNIConfig)), true
}

func hasStrayAddress(v *check.View, pod *corev1.Pod, active facts.CNIConfig) bool {
	addr, err := netip.ParseAddr(pod.Status.PodIP)
	runs := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
	if err != nil || !runs || pod.Spec.HostNetwork || pod.Spec.NodeName != v.Node.Name || pod.DeletionTimestamp != nil {
		return false
	}
	address := netip.PrefixFrom(addr, addr.BitLen())
	if !addr.Is4() || !outsidePodCIDR(v, address) {
		return false
	}
	if own := v.NodePodCIDRs(); v.PodNetwork().Plugin.NeedsPodCIDR && len(own) > 0 {
		return !containedInAny(address, own)
	}
	// A plugin with pools of its own may use any address, so only another file shows where this one is from.
	return slices.ContainsFunc(v.Node.CNI.Configs, func(config facts.CNIConfig) bool {
		return config.Path != active.Path && containedInAny(address, subnetsOf(config)) && bridgeHasPods(v, config, active)
	})
}

func bridgeHasPods(v *check.View, config, active facts.CNIConfig) bool {
	return config.Bridge != active.Bridge && v.Node.Network.Value.BridgePorts[config.Bridge] > 0
}
