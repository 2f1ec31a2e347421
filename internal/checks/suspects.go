package checks

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// faultsIn refers to what is wrong with the files and addresses that a component is given.
func faultsIn(component string) []finding.Ref {
	return finding.About(component,
		"manifest.parse", "manifest.duplicate", "manifest.missing", "manifest.mounts", "manifest.paths", "manifest.flags", "kubeconfig.file",
		"pki.files", "pki.key", "pki.chain", "pki.expiry", "network.address", "network.ports", "component.stale", "etcd.endpoint", "etcd.members")
}

// troubleWith refers to all that keeps a component from running.
func troubleWith(component string) []finding.Ref {
	return slices.Concat(faultsIn(component), finding.About(component, "component.running"))
}

// cutOff refers to all that keeps a consumer from using the API.
func cutOff(consumer string) []finding.Ref {
	return finding.About(consumer, "kubeconfig.file", "kubeconfig.server", "kubeconfig.ca", "kubeconfig.credentials", "component.stale",
		"pki.files", "pki.key", "pki.chain", "pki.expiry")
}

// outOfAction refers to all that keeps the scheduler or the controller-manager from its work.
func outOfAction(component string) []finding.Ref {
	return slices.Concat(troubleWith(component), cutOff(component),
		finding.About(component, "controlplane.lease", "rbac.scheduler", "rbac.controller-manager"))
}

// nodeIsDown refers to what keeps a node from acting on the API's orders.
func nodeIsDown() []finding.Ref {
	return slices.Concat(finding.Any("kubelet.unit", "kubelet.name", "runtime.cri", "node.identity"), finding.About(noArguments, "kubelet.flags"), cutOff(facts.KubeletUser))
}

// noSandboxes refers to what keeps a node from starting any pod.
func noSandboxes() []finding.Ref {
	return slices.Concat(finding.Any("kubelet.unit", "runtime.cri", "runtime.cgroup-driver", "runtime.sandbox-image", "host.disk"),
		finding.About(noResolverFile, "kubelet.resolv-conf"), finding.About(facts.EveryPod, "image.present", "image.namespace"))
}

// noPodNetwork refers to what keeps a node from plugging a pod in.
func noPodNetwork() []finding.Ref {
	return finding.Any("cni.config", "cni.loaded", "cni.plugins", "cni.bridge", "cni.pods", "cni.range")
}

// noPodTraffic refers to what keeps packets from pods from getting through.
func noPodTraffic() []finding.Ref {
	return slices.Concat(finding.Any("module.br-netfilter", "sysctl.bridge-nf-call", "sysctl.ip-forward", "firewall.forward",
		"network.route", "network.services", "kube-proxy.ready", "kube-proxy.server"), finding.About(fromPods, "firewall.ports"), noPodNetwork())
}
