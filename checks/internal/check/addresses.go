package check

import (
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
)

// DefaultServiceCIDR is kubeadm's default for networking.serviceSubnet.
const DefaultServiceCIDR = "10.96.0.0/12"

// PodCIDR returns the cluster's pod CIDRs, separated by commas, and where they are set.
func (v *View) PodCIDR() facts.Setting {
	return v.clusterCIDR("networking.podSubnet", facts.ControllerManager, "cluster-cidr")
}

// ServiceCIDR returns the cluster's service CIDRs, separated by commas, and where they are set.
func (v *View) ServiceCIDR() facts.Setting {
	return v.clusterCIDR("networking.serviceSubnet", facts.APIServer, "service-cluster-ip-range")
}

// clusterCIDR prefers what the user is about to apply, then the component's flag, then the kubeadm-config ConfigMap,
// which only records what kubeadm was once given.
func (v *View) clusterCIDR(key, component, flag string) facts.Setting {
	if setting, ok := v.IntendedSetting(key); ok {
		return setting
	}
	if manifest := v.Node.Manifest(component); manifest != nil {
		setting, _ := manifest.Flags.Get(flag)
		return setting
	}
	setting, _ := v.Cluster.Settings[facts.KubeadmConfigMap].Value.Get(key)
	return setting
}

// APIServiceAddress returns the ClusterIP of the kubernetes Service, the first address of the service CIDR, or "".
func (v *View) APIServiceAddress() string {
	cidrs := ParsePrefixes(v.ServiceCIDR().Value)
	if len(cidrs) == 0 {
		return ""
	}
	return cidrs[0].Addr().Next().String()
}

// NodePodCIDRs returns the CIDRs from which this node's pods get their addresses, if they are known.
func (v *View) NodePodCIDRs() []netip.Prefix {
	if config := v.ActiveCNI(); config != nil && len(config.Subnets) > 0 && v.Node.Initialized() {
		return ParsePrefixes(strings.Join(config.Subnets, ","))
	}
	// Plugins such as Calico and Cilium have their own IPAM, and may ignore the Node's podCIDRs.
	if own := v.OwnNode(); own != nil && !v.PodNetwork().Routed {
		return ParsePrefixes(strings.Join(own.Spec.PodCIDRs, ","))
	}
	return nil
}

// PodFamilies reports which IP families pods and Services use. If no CIDR is known, it assumes IPv4.
func (v *View) PodFamilies() (ipv4, ipv6 bool) {
	cidrs := slices.Concat(ParsePrefixes(v.PodCIDR().Value), ParsePrefixes(v.ServiceCIDR().Value), v.NodePodCIDRs())
	for _, cidr := range cidrs {
		ipv4 = ipv4 || cidr.Addr().Is4()
		ipv6 = ipv6 || cidr.Addr().Is6()
	}
	return ipv4 || !ipv6, ipv6
}

// HostAddresses returns the machine's addresses, except loopback and those of CNI plugins and container engines.
func (v *View) HostAddresses() []facts.Address {
	return Filter(v.Node.Network.Value.Addresses, func(address facts.Address) bool {
		return !address.Prefix.Addr().IsLoopback() && !v.PodInterface(address.Interface)
	})
}

// HasInterface reports whether the machine has an interface of that name with an address.
func (v *View) HasInterface(name string) bool {
	return slices.ContainsFunc(v.Node.Network.Value.Addresses, func(address facts.Address) bool {
		return address.Interface == name
	})
}

// PodInterface reports whether an interface belongs to a CNI plugin, a cluster add-on or a container engine.
func (v *View) PodInterface(name string) bool {
	if name == "" {
		return false
	}
	if slices.ContainsFunc(v.Node.CNI.Configs, func(config facts.CNIConfig) bool { return config.Bridge == name }) {
		return true
	}
	if cni.OfLink(name).Name != "" {
		return true
	}
	prefixes := []string{"cni", "vxlan", "kube-", "nodelocaldns", "veth", "docker", "podman"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// AddressToward returns the address from which this machine would reach a peer, or the zero value.
// On the interface of the route, it prefers the first address in the peer's own subnet.
func (v *View) AddressToward(peer netip.Addr) facts.Address {
	route, _ := v.Node.Network.Value.RouteTo(peer)
	var found facts.Address
	for _, address := range v.HostAddresses() {
		own := address.Prefix
		if own.Addr() == peer {
			return address
		}
		if address.Interface != route.Interface || own.Addr().Is4() != peer.Is4() {
			continue
		}
		closer := own.Contains(peer) && !found.Prefix.Contains(peer)
		if closer || !found.Prefix.IsValid() {
			found = address
		}
	}
	return found
}
