package checks

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/controlplane"
	"kdoctor/checks/internal/network"
	"kdoctor/checks/internal/node"
	"kdoctor/checks/internal/runtime"
	"kdoctor/checks/internal/workload"
)

// Check is one question about a node or its cluster, with the text that explains it.
type Check = check.Check

// All lists the checks, each before those that it tends to explain.
// The order matters: findings are reported in it, and it decides where a cycle of causes is cut.
func All() []Check {
	return []Check{
		node.HostStage(),
		node.HostAccess(),
		node.HostClock(),
		node.HostSwap(),
		node.HostCgroups(),
		node.HostResources(),
		node.HostDisk(),

		node.HostName(),
		node.HostLocalhost(),
		node.HostTools(),
		node.HostUnitLines(),
		node.HostLeftovers(),

		node.ModuleNetfilter(),
		node.SysctlBridge(),
		node.SysctlForward(),
		node.SysctlKernelDefaults(),

		network.NetworkRoute(),
		controlplane.NetworkAddress(),
		network.NetworkPorts(),
		network.FirewallPorts(),
		network.FirewallForward(),
		networkPeers(),

		runtime.RuntimeConfig(),
		runtime.RuntimeUnit(),
		runtime.RuntimeCRI(),
		runtime.RuntimeSockets(),
		runtime.RuntimeCgroupDriver(),
		runtime.RuntimeSandboxImage(),
		runtime.RuntimeProxy(),

		runtime.DnsResolver(),
		runtime.RegistryReachable(),
		runtime.ImageNamespace(),
		runtime.ImagePresent(),

		controlplane.PkiFiles(),
		controlplane.PkiKey(),
		controlplane.PkiChain(),
		controlplane.PkiExpiry(),
		controlplane.PkiNames(),

		node.KubeletFlags(),
		node.KubeletConfig(),
		node.KubeletVersion(),
		node.KubeletName(),
		node.KubeletNodeIP(),
		node.KubeletResolvConf(),
		node.KubeletUnit(),
		node.KubeletServingCert(),

		controlplane.ManifestFolder(),
		controlplane.ManifestParse(),
		controlplane.ManifestDuplicate(),
		controlplane.ManifestMissing(),
		controlplane.ManifestMounts(),
		controlplane.ManifestPaths(),
		controlplane.ManifestFlags(),
		runtime.ManifestProxy(),

		controlplane.KubeconfigFile(),
		controlplane.EtcdEndpoint(),
		controlplane.EtcdMembers(),
		controlplane.EtcdDisk(),
		controlplane.ApiKubeVIP(),
		controlplane.ApiEndpoint(),

		controlplane.KubeconfigServer(),
		controlplane.KubeconfigCA(),
		controlplane.KubeconfigCredentials(),
		controlplane.KubeconfigUser(),
		controlplane.ComponentStale(),
		controlplane.ComponentRunning(),
		controlplane.ApiReachable(),

		node.InitConfig(),
		node.InitPhases(),
		node.JoinEndpoint(),
		node.JoinAdvertised(),
		node.JoinToken(),
		node.JoinCA(),
		controlplane.ClusterJoinAddress(),

		controlplane.RbacClusterAdmins(),
		controlplane.RbacScheduler(),
		controlplane.RbacControllerManager(),
		controlplane.ControlPlaneLease(),
		controlplane.ControlPlanePods(),

		network.KubeProxyServer(),
		network.KubeProxyReady(),
		network.NetworkServices(),

		network.CniRange(),
		network.CniPods(),
		network.CniConfig(),
		network.CniPlugins(),
		network.CniLoaded(),
		network.CniBridge(),

		node.NodeIdentity(),
		workload.NodeReady(),
		workload.NodePressure(),
		workload.NodeSandbox(),
		workload.NodeCordon(),
		workload.NodeLoadBalancerLabel(),

		workload.TaintCondition(),
		workload.TaintControlPlane(),
		workload.TaintOther(),
		workload.TaintCloud(),

		network.CorednsReady(),
		network.DnsService(),
		workload.PodPending(),
		workload.PodImagePull(),
		workload.PodStuck(),

		nodesReached(),
		nodesUnique(),
		nodesMTU(),
		nodesControlPlanes(),
	}
}
