package check

import (
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// podNetwork is the kind of pod network in use. One that is neither bridged nor routed is not known.
type podNetwork struct {
	Name, source    string
	Bridged, Routed bool
}

func (v *View) ActiveCNI() *facts.CNIConfig { return v.Node.CNI.Active(v.Node.Runtime.Kind) }

func (v *View) PodNetwork() podNetwork {
	var network podNetwork
	if addons := v.Addons(); len(addons) > 0 {
		network = podNetwork{Name: addons[0], source: "the cluster"}
	}
	if config := v.ActiveCNI(); config != nil && config.OK() && v.Node.Initialized() && AddonOf(*config) != "multus" {
		network = podNetwork{Name: AddonOf(*config), source: config.Path, Bridged: config.Bridge != ""}
		if network.Name == "" && len(config.Plugins) > 0 {
			network.Name = "the " + config.Plugins[0] + " plugin"
		}
	}
	network.Bridged = network.Bridged || slices.Contains([]string{"flannel", "weave", "kube-router"}, network.Name)
	network.Routed = !network.Bridged && slices.Contains([]string{"calico", "canal", "cilium", "antrea", "kindnet", "kube-ovn", "the ptp plugin"}, network.Name)
	return network
}

func (n podNetwork) NeedsIt() []finding.Evidence {
	if !n.Bridged {
		return nil
	}
	return []finding.Evidence{{Source: n.source, Detail: n.Name + " puts pods on a bridge, so Services need it"}}
}

func AddonOf(config facts.CNIConfig) string {
	return facts.NetworkAddon(strings.Join(config.Plugins, " "))
}

// Addons names the pod network add-ons whose agents are installed.
func (v *View) Addons() []string {
	return Filter(v.Agents(), func(name string) bool { return name != "multus" })
}

// Agents also names Multus, which only calls other add-ons.
func (v *View) Agents() []string {
	var names []string
	for _, workload := range v.Cluster.Workloads.Value {
		if workload.Kind == "DaemonSet" {
			names = append(names, facts.NetworkAddon(workload.Name))
		}
	}
	for i := range v.Cluster.Pods.Value {
		names = append(names, facts.AddonOf(&v.Cluster.Pods.Value[i]))
	}
	return Distinct(names)
}

// clusterCIDR returns a range as the intended, the running or the recorded configuration has it.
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

func (v *View) PodCIDR() facts.Setting {
	return v.clusterCIDR("networking.podSubnet", facts.ControllerManager, "cluster-cidr")
}

func (v *View) ServiceCIDR() facts.Setting {
	return v.clusterCIDR("networking.serviceSubnet", facts.APIServer, "service-cluster-ip-range")
}

// NodePodCIDRs returns the ranges from which this node's pods get their addresses.
func (v *View) NodePodCIDRs() []netip.Prefix {
	if config := v.ActiveCNI(); config != nil && len(config.Subnets) > 0 && v.Node.Initialized() {
		return ParsePrefixes(strings.Join(config.Subnets, ","))
	}
	if own := v.OwnNode(); own != nil && !v.PodNetwork().Routed {
		return ParsePrefixes(strings.Join(own.Spec.PodCIDRs, ","))
	}
	return nil
}

func (v *View) PodFamilies() (ipv4, ipv6 bool) {
	for _, prefix := range slices.Concat(ParsePrefixes(v.PodCIDR().Value), ParsePrefixes(v.ServiceCIDR().Value), v.NodePodCIDRs()) {
		ipv4, ipv6 = ipv4 || prefix.Addr().Is4(), ipv6 || prefix.Addr().Is6()
	}
	return ipv4 || !ipv6, ipv6
}

// HostAddresses leaves out loopback, and the interfaces of pod networks and container engines.
func (v *View) HostAddresses() []facts.Address {
	return Filter(v.Node.Network.Value.Addresses, func(a facts.Address) bool { return !a.Prefix.Addr().IsLoopback() && !v.PodInterface(a.Interface) })
}

func (v *View) HasInterface(name string) bool {
	return slices.ContainsFunc(v.Node.Network.Value.Addresses, func(a facts.Address) bool { return a.Interface == name })
}

func (v *View) PodInterface(name string) bool {
	return name != "" && slices.ContainsFunc(v.Node.CNI.Configs, func(c facts.CNIConfig) bool { return c.Bridge == name }) || slices.ContainsFunc([]string{
		"cni", "flannel", "cali", "tunl", "vxlan", "cilium", "lxc", "weave", "kube-", "nodelocaldns", "veth", "antrea", "ovn", "docker", "podman", "wireguard.cali",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// AddressToward returns this machine's address on the way to another, and that interface.
func (v *View) AddressToward(peer netip.Addr) facts.Address {
	route, _ := v.Node.Network.Value.RouteTo(peer)
	var found facts.Address
	for _, address := range v.HostAddresses() {
		switch own := address.Prefix; {
		case own.Addr() == peer:
			return address
		case address.Interface != route.Interface || own.Addr().Is4() != peer.Is4():
		case !found.Prefix.IsValid() || own.Contains(peer) && !found.Prefix.Contains(peer):
			found = address
		}
	}
	return found
}
