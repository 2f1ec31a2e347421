package checks

import (
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// podNetwork is the kind of pod network in use. One that is neither bridged nor routed is not known.
type podNetwork struct {
	name, source    string
	bridged, routed bool
}

func (v *view) activeCNI() *facts.CNIConfig { return v.Node.CNI.Active(v.Node.Runtime.Kind) }

func (v *view) podNetwork() podNetwork {
	var network podNetwork
	if addons := v.addons(); len(addons) > 0 {
		network = podNetwork{name: addons[0], source: "the cluster"}
	}
	if config := v.activeCNI(); config != nil && config.OK() && v.Node.Initialized() && addonOf(*config) != "multus" {
		network = podNetwork{name: addonOf(*config), source: config.Path, bridged: config.Bridge != ""}
		if network.name == "" && len(config.Plugins) > 0 {
			network.name = "the " + config.Plugins[0] + " plugin"
		}
	}
	network.bridged = network.bridged || slices.Contains([]string{"flannel", "weave", "kube-router"}, network.name)
	network.routed = !network.bridged && slices.Contains([]string{"calico", "canal", "cilium", "antrea", "kindnet", "kube-ovn", "the ptp plugin"}, network.name)
	return network
}

func (n podNetwork) needsIt() []finding.Evidence {
	if !n.bridged {
		return nil
	}
	return []finding.Evidence{{Source: n.source, Detail: n.name + " puts pods on a bridge, so Services need it"}}
}

func addonOf(config facts.CNIConfig) string {
	return facts.NetworkAddon(strings.Join(config.Plugins, " "))
}

// addons names the pod network add-ons whose agents are installed.
func (v *view) addons() []string {
	return only(v.agents(), func(name string) bool { return name != "multus" })
}

// agents also names Multus, which only calls other add-ons.
func (v *view) agents() []string {
	var names []string
	for _, workload := range v.Cluster.Workloads.Value {
		if workload.Kind == "DaemonSet" {
			names = append(names, facts.NetworkAddon(workload.Name))
		}
	}
	for i := range v.Cluster.Pods.Value {
		names = append(names, facts.AddonOf(&v.Cluster.Pods.Value[i]))
	}
	return distinct(names)
}

// clusterRange returns a range as the intended, the running or the recorded configuration has it.
func (v *view) clusterRange(key, component, flag string) facts.Setting {
	if setting, ok := v.intended(key); ok {
		return setting
	}
	if manifest := v.Node.Manifest(component); manifest != nil {
		setting, _ := manifest.Flags.Get(flag)
		return setting
	}
	setting, _ := v.Cluster.Settings[facts.KubeadmConfigMap].Value.Get(key)
	return setting
}

func (v *view) podRange() facts.Setting {
	return v.clusterRange("networking.podSubnet", facts.ControllerManager, "cluster-cidr")
}

func (v *view) serviceRange() facts.Setting {
	return v.clusterRange("networking.serviceSubnet", facts.APIServer, "service-cluster-ip-range")
}

// podBlocks returns the ranges from which this node's pods get their addresses.
func (v *view) podBlocks() []netip.Prefix {
	if config := v.activeCNI(); config != nil && len(config.Subnets) > 0 && v.Node.Initialized() {
		return prefixes(strings.Join(config.Subnets, ","))
	}
	if own := v.ownNode(); own != nil && !v.podNetwork().routed {
		return prefixes(strings.Join(own.Spec.PodCIDRs, ","))
	}
	return nil
}

func (v *view) podFamilies() (ipv4, ipv6 bool) {
	for _, prefix := range slices.Concat(prefixes(v.podRange().Value), prefixes(v.serviceRange().Value), v.podBlocks()) {
		ipv4, ipv6 = ipv4 || prefix.Addr().Is4(), ipv6 || prefix.Addr().Is6()
	}
	return ipv4 || !ipv6, ipv6
}

// hostAddresses leaves out loopback, and the interfaces of pod networks and container engines.
func (v *view) hostAddresses() []facts.Address {
	return only(v.Node.Network.Value.Addresses, func(a facts.Address) bool { return !a.Prefix.Addr().IsLoopback() && !v.podInterface(a.Interface) })
}

func (v *view) hasInterface(name string) bool {
	return slices.ContainsFunc(v.Node.Network.Value.Addresses, func(a facts.Address) bool { return a.Interface == name })
}

func (v *view) podInterface(name string) bool {
	return name != "" && slices.ContainsFunc(v.Node.CNI.Configs, func(c facts.CNIConfig) bool { return c.Bridge == name }) || slices.ContainsFunc([]string{
		"cni", "flannel", "cali", "tunl", "vxlan", "cilium", "lxc", "weave", "kube-", "nodelocaldns", "veth", "antrea", "ovn", "docker", "podman", "wireguard.cali",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// addressToward returns this machine's address on the way to another, and that interface.
func (v *view) addressToward(peer netip.Addr) facts.Address {
	route, _ := v.Node.Network.Value.RouteTo(peer)
	var found facts.Address
	for _, address := range v.hostAddresses() {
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
