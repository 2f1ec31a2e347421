package checks

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// faultsIn refers to what is wrong with the files and addresses that a component is given.
func faultsIn(component string) []finding.Ref {
	return finding.About(component,
		checkid.ManifestParse, checkid.ManifestDuplicate, checkid.ManifestMissing, checkid.ManifestMounts, checkid.ManifestPaths, checkid.ManifestFlags, checkid.KubeconfigFile,
		checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry, checkid.NetworkAddress, checkid.NetworkPorts, checkid.ComponentStale, checkid.EtcdEndpoint, checkid.EtcdMembers)
}

// troubleWith refers to all that keeps a component from running.
func troubleWith(component string) []finding.Ref {
	return slices.Concat(faultsIn(component), finding.About(component, checkid.ComponentRunning))
}

// cutOff refers to all that keeps a consumer from using the API.
func cutOff(consumer string) []finding.Ref {
	return finding.About(consumer, checkid.KubeconfigFile, checkid.KubeconfigServer, checkid.KubeconfigCA, checkid.KubeconfigCredentials, checkid.ComponentStale,
		checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry)
}

// outOfAction refers to all that keeps the scheduler or the controller-manager from its work.
func outOfAction(component string) []finding.Ref {
	return slices.Concat(troubleWith(component), cutOff(component),
		finding.About(component, checkid.ControlPlaneLease, checkid.RBACScheduler, checkid.RBACControllerManager))
}

// nodeIsDown refers to what keeps a node from acting on the API's orders.
func nodeIsDown() []finding.Ref {
	return slices.Concat(finding.Any(checkid.KubeletUnit, checkid.KubeletName, checkid.RuntimeCRI, checkid.NodeIdentity), finding.About(noArguments, checkid.KubeletFlags), cutOff(facts.KubeletUser))
}

// noSandboxes refers to what keeps a node from starting any pod.
func noSandboxes() []finding.Ref {
	return slices.Concat(finding.Any(checkid.KubeletUnit, checkid.RuntimeCRI, checkid.RuntimeCgroupDriver, checkid.RuntimeSandboxImage, checkid.HostDisk),
		finding.About(noResolverFile, checkid.KubeletResolvConf), finding.About(facts.EveryPod, checkid.ImagePresent, checkid.ImageNamespace))
}

// noPodNetwork refers to what keeps a node from plugging a pod in.
func noPodNetwork() []finding.Ref {
	return finding.Any(checkid.CNIConfig, checkid.CNILoaded, checkid.CNIPlugins, checkid.CNIBridge, checkid.CNIPods, checkid.CNIRange)
}

// noPodTraffic refers to what keeps packets from pods from getting through.
func noPodTraffic() []finding.Ref {
	return slices.Concat(finding.Any(checkid.ModuleBrNetfilter, checkid.SysctlBridgeNFCall, checkid.SysctlIPForward, checkid.FirewallForward,
		checkid.NetworkRoute, checkid.NetworkServices, checkid.KubeProxyReady, checkid.KubeProxyServer), finding.About(fromPods, checkid.FirewallPorts), noPodNetwork())
}
