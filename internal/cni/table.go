package cni

import "sync"

// The names of the plugins. Stored findings have them as subjects.
const (
	Antrea     = "antrea"
	Calico     = "calico"
	Canal      = "canal"
	Cilium     = "cilium"
	Flannel    = "flannel"
	Kindnet    = "kindnet"
	KubeOVN    = "kube-ovn"
	KubeRouter = "kube-router"
	Multus     = "multus"
	Weave      = "weave"
)

const (
	tcp = "tcp"
	udp = "udp"
)

// companions are words in the names of programs that come with a plugin, as cilium-envoy does, or that only share
// its name. None is its agent on a Linux node.
func companions() []string {
	return []string{"envoy", "operator", "typha", "csi", "windows", "scope"}
}

// All returns the table, which callers must not change. Where a name fits several rows, the first counts.
func All() []Plugin { return table() }

// The table is built once, as it is searched for every pod, link and rule.
var table = sync.OnceValue(func() []Plugin {
	return []Plugin{flannel(), calico(), canal(), cilium(), weave(), antrea(), kubeRouter(), kindnet(), kubeOVN(), multus()}
})

func flannel() Plugin {
	return Plugin{
		Name:       Flannel,
		AgentLabel: "app=flannel",
		Bridged:    true,
		Links:      []string{"flannel"},
		Chains:     []string{"flannel"},
		Ports: []Port{
			{Number: 8472, Protocol: udp, Purpose: "flannel VXLAN", Link: "flannel.1", Backend: "vxlan"},
			{Number: 51820, Protocol: udp, Purpose: "flannel WireGuard", Link: "flannel-wg", Backend: "wireguard"},
		},
		InstallPage:       "https://github.com/flannel-io/flannel#deploying-flannel-manually",
		CIDRSetting:       "Network in net-conf.json",
		ConfigMap:         "kube-flannel-cfg",
		AddressAnnotation: "flannel.alpha.coreos.com/public-ip",
		AddressSetting:    "--iface",
		NeedsPodCIDR:      true,
		NeedsBrNetfilter:  true,
		NeedsPortmap:      true,
	}
}

func calico() Plugin {
	return Plugin{
		Name:         Calico,
		AgentLabel:   "k8s-app=calico-node",
		Routed:       true,
		Links:        []string{"cali", "tunl", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali"},
		Chains:       []string{"cali"},
		PolicyChains: []string{"cali-pi-", "cali-po-", "cali-tw-", "cali-fw-"},
		Ports: []Port{
			{Number: 4789, Protocol: udp, Purpose: "Calico VXLAN", Link: "vxlan.calico"},
			{Number: 51820, Protocol: udp, Purpose: "Calico WireGuard", Link: "wireguard.cali"},
			// The routes of IP-in-IP are exchanged over BGP.
			{Number: 179, Protocol: tcp, Purpose: "Calico BGP", Link: "tunl0", Program: "bird", EitherEnd: true},
			{Number: 5473, Protocol: tcp, Purpose: "Calico Typha", Program: "calico-typha"},
		},
		InputChain:        "cali-INPUT",
		InputMark:         InputMark{Bits: 0x10000, SetBy: "cali-fh-"}, // a policy of a host endpoint has allowed it
		PoolSets:          []string{"cali40network-ip-pools", "cali60network-ip-pools", "cali40all-ipam-pools", "cali60all-ipam-pools"},
		PoolList:          "kubectl get ippools.crd.projectcalico.org -o yaml",
		InstallPage:       "https://docs.tigera.io/calico/latest/getting-started/kubernetes/self-managed-onprem/onpremises",
		CIDRSetting:       "the cidr of the IP pool",
		Operator:          "tigera-operator",
		OperatorStatus:    "kubectl describe tigerastatus",
		TokenRefused:      "connection is unauthorized: unauthorized",
		EBPFModeLink:      "bpfin.cali",
		PodLinks:          "cali",
		AddressAnnotation: "projectcalico.org/IPv4Address",
		AddressSetting:    "IP_AUTODETECTION_METHOD=kubernetes-internal-ip",
		AddressTaken:      "is already using the ipv4 address",
		PeerDown:          "bgp not established with",
		SetsForwarding:    true,
		NeedsPortmap:      true,
		EnforcesPolicies:  true,
		MayReplaceProxy:   true,
	}
}

// canal is Calico's plugin and policies on flannel's network.
func canal() Plugin {
	return Plugin{
		Name:              Canal,
		Uses:              []string{Calico, Flannel},
		Routed:            true,
		Ports:             flannel().Ports,
		TokenRefused:      calico().TokenRefused,
		ConfigMap:         "canal-config",
		AddressAnnotation: flannel().AddressAnnotation,
		AddressSetting:    "canal_iface",
		NeedsPodCIDR:      true,
		NeedsBrNetfilter:  true,
		SetsForwarding:    true,
		NeedsPortmap:      true,
		EnforcesPolicies:  true,
	}
}

func cilium() Plugin {
	return Plugin{
		Name:   Cilium,
		Routed: true,
		Links:  []string{"cilium", "lxc"},
		Chains: []string{"cilium"},
		Ports: []Port{
			{Number: 8472, Protocol: udp, Purpose: "Cilium VXLAN", Link: "cilium_vxlan"},
			{Number: 6081, Protocol: udp, Purpose: "Cilium Geneve", Link: "cilium_geneve"},
			{Number: 51871, Protocol: udp, Purpose: "Cilium WireGuard", Link: "cilium_wg0"},
		},
		InputChain:       "CILIUM_INPUT",
		InputMark:        InputMark{Bits: 0x200}, // it is on its way to Cilium's proxy
		InstallPage:      "https://docs.cilium.io/en/stable/installation/k8s-install-kubeadm/",
		CIDRSetting:      "ipam.operator.clusterPoolIPv4PodCIDRList",
		EBPFLink:         "cilium_host",
		PodLinks:         "lxc",
		SetsForwarding:   true,
		EnforcesPolicies: true,
		MayReplaceProxy:  true,
	}
}

func weave() Plugin {
	return Plugin{
		Name:             Weave,
		Bridged:          true,
		Links:            []string{"weave"},
		Chains:           []string{"weave"},
		PolicyChains:     []string{"weave-npc"},
		Ports:            []Port{{Number: 6783, Protocol: tcp, Purpose: "Weave", EitherEnd: true}},
		EnforcesPolicies: true,
	}
}

func antrea() Plugin {
	return Plugin{
		Name:             Antrea,
		Routed:           true,
		Links:            []string{"antrea"},
		Chains:           []string{"antrea"},
		Ports:            []Port{{Number: 6081, Protocol: udp, Purpose: "Antrea Geneve", Link: "genev_sys_6081"}},
		EnforcesPolicies: true,
	}
}

func kubeRouter() Plugin {
	return Plugin{
		Name:             KubeRouter,
		FileName:         "kuberouter",
		Bridged:          true,
		Links:            []string{"kube-bridge"},
		PolicyChains:     []string{"kube-router-", "kube-nwplcy", "kube-pod-fw"},
		Ports:            []Port{{Number: 179, Protocol: tcp, Purpose: "kube-router BGP", Program: "kube-router", EitherEnd: true}},
		NeedsPodCIDR:     true,
		LoadsBrNetfilter: true,
		EnforcesPolicies: true,
		MayReplaceProxy:  true,
	}
}

func kindnet() Plugin {
	return Plugin{
		Name:             Kindnet,
		NetworkName:      "kindnet",
		Routed:           true,
		Chains:           []string{"kindnet"},
		PolicyChains:     []string{"kindnet-network-policies"},
		EnforcesPolicies: true,
	}
}

func kubeOVN() Plugin {
	return Plugin{
		Name:             KubeOVN,
		Routed:           true,
		Links:            []string{"ovn"},
		Chains:           []string{"kube-ovn"},
		EnforcesPolicies: true,
	}
}

func multus() Plugin { return Plugin{Name: Multus, Meta: true} }
