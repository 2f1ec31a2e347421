// Package checkid names the checks. A released ID never changes.
//
// A new check may keep its ID in its own file. It is declared here once other code refers to it.
package checkid

import (
	"slices"
	"strings"
)

// ID is the name of a check, in the form group.name.
type ID string

// Group returns the part of the ID before its dot.
func (id ID) Group() string {
	group, _, _ := strings.Cut(string(id), ".")
	return group
}

// In reports whether names, as a user gives them, include the ID or its group.
func (id ID) In(names []string) bool {
	return slices.Contains(names, string(id)) || slices.Contains(names, id.Group())
}

// The IDs, by group.
const (
	APIEndpoint  ID = "api.endpoint"
	APIKubeVIP   ID = "api.kube-vip"
	APIReachable ID = "api.reachable"

	ClusterJoinAddress ID = "cluster.join-address"

	CNIBridge  ID = "cni.bridge"
	CNIConfig  ID = "cni.config"
	CNILoaded  ID = "cni.loaded"
	CNIPlugins ID = "cni.plugins"
	CNIPods    ID = "cni.pods"
	CNIRange   ID = "cni.range"

	ComponentRunning ID = "component.running"
	ComponentStale   ID = "component.stale"

	ControlPlaneLease ID = "controlplane.lease"
	ControlPlanePods  ID = "controlplane.pods"

	CoreDNSReady ID = "coredns.ready"

	DNSResolver ID = "dns.resolver"
	DNSService  ID = "dns.service"

	ErrorFile       ID = "error.file"
	ErrorPermission ID = "error.permission"
	ErrorServer     ID = "error.server"
	ErrorSetting    ID = "error.setting"

	EtcdDisk     ID = "etcd.disk"
	EtcdEndpoint ID = "etcd.endpoint"
	EtcdMembers  ID = "etcd.members"
	EtcdPeerURL  ID = "etcd.peer-url"

	FirewallForward ID = "firewall.forward"
	FirewallPorts   ID = "firewall.ports"

	HostAccess    ID = "host.access"
	HostCgroups   ID = "host.cgroups"
	HostClock     ID = "host.clock"
	HostDisk      ID = "host.disk"
	HostHostname  ID = "host.hostname"
	HostLeftovers ID = "host.leftovers"
	HostLocalhost ID = "host.localhost"
	HostResources ID = "host.resources"
	HostStage     ID = "host.stage"
	HostSwap      ID = "host.swap"
	HostTools     ID = "host.tools"
	HostUnitLines ID = "host.unit-lines"

	ImageNamespace ID = "image.namespace"
	ImagePresent   ID = "image.present"

	InitConfig ID = "init.config"
	InitPhases ID = "init.phases"

	JoinAdvertised ID = "join.advertised"
	JoinCA         ID = "join.ca"
	JoinEndpoint   ID = "join.endpoint"
	JoinToken      ID = "join.token"

	KubeProxyReady  ID = "kube-proxy.ready"
	KubeProxyServer ID = "kube-proxy.server"

	KubeconfigCA          ID = "kubeconfig.ca"
	KubeconfigCredentials ID = "kubeconfig.credentials"
	KubeconfigFile        ID = "kubeconfig.file"
	KubeconfigServer      ID = "kubeconfig.server"
	KubeconfigUser        ID = "kubeconfig.user"

	KubeletConfig      ID = "kubelet.config"
	KubeletFlags       ID = "kubelet.flags"
	KubeletName        ID = "kubelet.name"
	KubeletNodeIP      ID = "kubelet.node-ip"
	KubeletResolvConf  ID = "kubelet.resolv-conf"
	KubeletServingCert ID = "kubelet.serving-cert"
	KubeletUnit        ID = "kubelet.unit"
	KubeletVersion     ID = "kubelet.version"

	ManifestDrift     ID = "manifest.drift"
	ManifestDuplicate ID = "manifest.duplicate"
	ManifestFlags     ID = "manifest.flags"
	ManifestFolder    ID = "manifest.folder"
	ManifestMissing   ID = "manifest.missing"
	ManifestMounts    ID = "manifest.mounts"
	ManifestParse     ID = "manifest.parse"
	ManifestPaths     ID = "manifest.paths"
	ManifestProxy     ID = "manifest.proxy"

	ModuleBrNetfilter ID = "module.br-netfilter"

	NetworkAddress  ID = "network.address"
	NetworkPeers    ID = "network.peers"
	NetworkPods     ID = "network.pods"
	NetworkPorts    ID = "network.ports"
	NetworkRoute    ID = "network.route"
	NetworkServices ID = "network.services"

	NodeCordon            ID = "node.cordon"
	NodeIdentity          ID = "node.identity"
	NodeLoadBalancerLabel ID = "node.load-balancer-label"
	NodePressure          ID = "node.pressure"
	NodeReady             ID = "node.ready"
	NodeSandbox           ID = "node.sandbox"

	NodesControlPlanes ID = "nodes.control-planes"
	NodesMTU           ID = "nodes.mtu"
	NodesReached       ID = "nodes.reached"
	NodesUnique        ID = "nodes.unique"

	PKIChain  ID = "pki.chain"
	PKIExpiry ID = "pki.expiry"
	PKIFiles  ID = "pki.files"
	PKIKey    ID = "pki.key"
	PKISANs   ID = "pki.sans"

	PodImagePull ID = "pod.image-pull"
	PodPending   ID = "pod.pending"
	PodStuck     ID = "pod.stuck"

	RBACClusterAdmins     ID = "rbac.cluster-admins"
	RBACControllerManager ID = "rbac.controller-manager"
	RBACScheduler         ID = "rbac.scheduler"

	RegistryReachable ID = "registry.reachable"

	RuntimeCgroupDriver ID = "runtime.cgroup-driver"
	RuntimeConfig       ID = "runtime.config"
	RuntimeCRI          ID = "runtime.cri"
	RuntimeProxy        ID = "runtime.proxy"
	RuntimeSandboxImage ID = "runtime.sandbox-image"
	RuntimeSockets      ID = "runtime.sockets"
	RuntimeUnit         ID = "runtime.unit"

	SysctlBridgeNFCall   ID = "sysctl.bridge-nf-call"
	SysctlIPForward      ID = "sysctl.ip-forward"
	SysctlKernelDefaults ID = "sysctl.kernel-defaults"

	TaintCloud        ID = "taint.cloud"
	TaintCondition    ID = "taint.condition"
	TaintControlPlane ID = "taint.control-plane"
	TaintOther        ID = "taint.other"
)
