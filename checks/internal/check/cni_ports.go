package check

import (
	"net/netip"
	"slices"
	"strconv"

	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
)

// CNIPorts lists the ports of this node that the CNI plugin uses in the mode that it is seen to be in.
func (v *View) CNIPorts() []cni.Port {
	plugin := v.PodNetwork().Plugin
	var ports []cni.Port
	for _, port := range plugin.Ports {
		if number := v.numberInUse(plugin, port); number != 0 && !v.bypassesTunnel(port.Link) {
			port.Number = number
			ports = append(ports, port)
		}
	}
	return ports
}

// bypassesTunnel reports whether this node reaches all other nodes' pods without a VXLAN link that it has. flannel
// with DirectRouting, and Calico with CrossSubnet, do so within one subnet.
func (v *View) bypassesTunnel(name string) bool {
	network := v.Node.Network.Value
	isVXLAN := func(link facts.Link) bool { return link.Name == name && link.Kind == "vxlan" }
	if !slices.ContainsFunc(network.Routing.Value.Links, isVXLAN) {
		return false
	}
	podCIDRs := v.PodRanges()
	toOtherNodes := Filter(network.Routes, func(route facts.Route) bool {
		isPart := func(cidr netip.Prefix) bool {
			return cidr.Contains(route.Destination.Addr()) && cidr.Bits() < route.Destination.Bits()
		}
		return route.Gateway.IsValid() && (route.Interface == name || slices.ContainsFunc(podCIDRs, isPart))
	})
	usesPlugin := func(route facts.Route) bool { return v.PodInterface(route.Interface) }
	return len(toOtherNodes) > 0 && !slices.ContainsFunc(toOtherNodes, usesPlugin)
}

// numberInUse returns the number that a port has on this node, or 0 if it is not in use.
func (v *View) numberInUse(plugin cni.Plugin, port cni.Port) int {
	network := v.Node.Network.Value
	links := network.Routing.Value.Links
	// A link outlives a change of flannel's backend, and has another name with another VNI.
	if backend := v.Cluster.Setting(plugin.ConfigMap, "Backend.Type"); backend != "" {
		if backend != port.Backend {
			return 0
		}
		if number, err := strconv.Atoi(v.Cluster.Setting(plugin.ConfigMap, "Backend.Port")); err == nil && number > 0 {
			return number
		}
		if backend == "vxlan" {
			return port.Number
		}
	}
	for _, link := range links {
		if link.Name == port.Link && link.TunnelPort != 0 {
			return link.TunnelPort
		}
	}
	// Cilium's tunnels have no address. Calico's tunl0 exists as soon as the module ipip is loaded, but is down.
	isUp := slices.ContainsFunc(links, func(link facts.Link) bool { return link.Name == port.Link && !link.Down })
	listens := slices.ContainsFunc(network.Listeners, func(listener facts.Listener) bool {
		return port.Program != "" && listener.Program == port.Program && int(listener.Address.Port()) == port.Number
	})
	always := port.Link == "" && port.Program == ""
	if always || listens || isUp || v.HasInterface(port.Link) {
		return port.Number
	}
	return 0
}
