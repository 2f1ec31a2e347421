package check

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// Each function here names the suspects for one kind of symptom, for use in Finding.Because.
// A new check that can cause such a symptom belongs in its list.

// FaultsOf refers to what can be wrong with the files and addresses that a component is given.
func FaultsOf(component string) []finding.Ref {
	return finding.About(component,
		checkid.ManifestParse, checkid.ManifestDuplicate, checkid.ManifestMissing,
		checkid.ManifestMounts, checkid.ManifestPaths, checkid.ManifestFlags,
		checkid.KubeconfigFile,
		checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry,
		checkid.NetworkAddress, checkid.NetworkPorts,
		checkid.ComponentStale,
		checkid.EtcdEndpoint, checkid.EtcdMembers,
	)
}

// NotRunning refers to all that keeps a component from running.
func NotRunning(component string) []finding.Ref {
	return slices.Concat(FaultsOf(component), finding.About(component, checkid.ComponentRunning))
}

// NoAPIAccess refers to all that keeps the client of a kubeconfig from using the API.
func NoAPIAccess(client string) []finding.Ref {
	return finding.About(client,
		checkid.KubeconfigFile, checkid.KubeconfigServer, checkid.KubeconfigCA, checkid.KubeconfigCredentials,
		checkid.ComponentStale,
		checkid.PKIFiles, checkid.PKIKey, checkid.PKIChain, checkid.PKIExpiry,
	)
}

// NotWorking refers to all that keeps the scheduler or the controller-manager from doing its work.
func NotWorking(component string) []finding.Ref {
	return slices.Concat(
		NotRunning(component),
		NoAPIAccess(component),
		finding.About(component, checkid.ControlPlaneLease, checkid.RBACScheduler, checkid.RBACControllerManager),
	)
}

// NodeIsDown refers to what keeps a node from running the pods that are bound to it.
func NodeIsDown() []finding.Ref {
	return slices.Concat(
		finding.Any(checkid.KubeletUnit, checkid.KubeletName, checkid.RuntimeCRI, checkid.NodeIdentity),
		finding.About(SubjectKubeadmDropIn, checkid.KubeletFlags),
		NoAPIAccess(facts.KubeletName),
	)
}

// NoSandboxes refers to what keeps a node from creating any pod sandbox.
func NoSandboxes() []finding.Ref {
	return slices.Concat(
		finding.Any(
			checkid.KubeletUnit,
			checkid.RuntimeCRI, checkid.RuntimeCgroupDriver, checkid.RuntimeSandboxImage,
			checkid.HostDisk,
		),
		finding.About(AliasNoResolvConf, checkid.KubeletResolvConf),
		finding.About(facts.EveryPod, checkid.ImagePresent, checkid.ImageNamespace),
	)
}

// NoPodNetwork refers to what keeps a node from setting up the network of a pod sandbox.
func NoPodNetwork() []finding.Ref {
	return finding.Any(
		checkid.CNIConfig, checkid.CNILoaded, checkid.CNIPlugins, checkid.CNIBridge, checkid.CNIPods, checkid.CNIRange,
	)
}

// NoPodTraffic refers to what keeps packets from pods from getting through.
func NoPodTraffic() []finding.Ref {
	return slices.Concat(
		finding.Any(
			checkid.ModuleBrNetfilter, checkid.SysctlBridgeNFCall, checkid.SysctlIPForward,
			checkid.FirewallForward,
			checkid.NetworkRoute, checkid.NetworkServices,
			checkid.KubeProxyReady, checkid.KubeProxyServer,
		),
		finding.About(AliasFromPods, checkid.FirewallPorts),
		NoPodNetwork(),
	)
}

// AgentOn refers to what keeps the CNI plugin's pod on a node from working.
func AgentOn(node string) []finding.Ref {
	return slices.Concat(finding.About(node, checkid.CNIPods), finding.About(AliasEveryNode, checkid.CNIPods))
}
