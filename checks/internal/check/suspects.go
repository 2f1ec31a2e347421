package check

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// FaultsOf refers to what is wrong with the files and addresses that a component is given.
func FaultsOf(component string) []finding.Ref {
	return finding.About(component,
		checkid.ManifestParse, checkid.ManifestDuplicate, checkid.ManifestMissing, checkid.ManifestMounts, checkid.ManifestPaths, checkid.ManifestFlags, checkid.KubeconfigFile,
		checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry, checkid.NetworkAddress, checkid.NetworkPorts, checkid.ComponentStale, checkid.EtcdEndpoint, checkid.EtcdMembers)
}

// NotRunning refers to all that keeps a component from running.
func NotRunning(component string) []finding.Ref {
	return slices.Concat(FaultsOf(component), finding.About(component, checkid.ComponentRunning))
}

// NoAPIAccess refers to all that keeps a consumer from using the API.
func NoAPIAccess(consumer string) []finding.Ref {
	return finding.About(consumer, checkid.KubeconfigFile, checkid.KubeconfigServer, checkid.KubeconfigCA, checkid.KubeconfigCredentials, checkid.ComponentStale,
		checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry)
}

// NotWorking refers to all that keeps the scheduler or the controller-manager from its work.
func NotWorking(component string) []finding.Ref {
	return slices.Concat(NotRunning(component), NoAPIAccess(component),
		finding.About(component, checkid.ControlPlaneLease, checkid.RBACScheduler, checkid.RBACControllerManager))
}

// NodeIsDown refers to what keeps a node from acting on the API's orders.
func NodeIsDown() []finding.Ref {
	return slices.Concat(finding.Any(checkid.KubeletUnit, checkid.KubeletName, checkid.RuntimeCRI, checkid.NodeIdentity), finding.About(NoArguments, checkid.KubeletFlags), NoAPIAccess(facts.KubeletName))
}

// NoSandboxes refers to what keeps a node from starting any pod.
func NoSandboxes() []finding.Ref {
	return slices.Concat(finding.Any(checkid.KubeletUnit, checkid.RuntimeCRI, checkid.RuntimeCgroupDriver, checkid.RuntimeSandboxImage, checkid.HostDisk),
		finding.About(NoResolverFile, checkid.KubeletResolvConf), finding.About(facts.EveryPod, checkid.ImagePresent, checkid.ImageNamespace))
}

// NoPodNetwork refers to what keeps a node from plugging a pod in.
func NoPodNetwork() []finding.Ref {
	return finding.Any(checkid.CNIConfig, checkid.CNILoaded, checkid.CNIPlugins, checkid.CNIBridge, checkid.CNIPods, checkid.CNIRange)
}

// NoPodTraffic refers to what keeps packets from pods from getting through.
func NoPodTraffic() []finding.Ref {
	return slices.Concat(finding.Any(checkid.ModuleBrNetfilter, checkid.SysctlBridgeNFCall, checkid.SysctlIPForward, checkid.FirewallForward,
		checkid.NetworkRoute, checkid.NetworkServices, checkid.KubeProxyReady, checkid.KubeProxyServer), finding.About(FromPods, checkid.FirewallPorts), NoPodNetwork())
}
