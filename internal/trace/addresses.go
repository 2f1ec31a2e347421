package trace

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// destination is where the connection should end, behind any Service.
func (e *explainer) destination() netip.AddrPort {
	if e.Peer.Address.IsValid() {
		return e.Peer.Address
	}
	return e.Address
}

// beyondNode reports whether the other end is known not to be this node or one of its pods.
func (e *explainer) beyondNode() bool {
	return e.Peer.Address.IsValid() && !e.Peer.OnNode && !e.Peer.Pod.Value.Local
}

func containing(prefixes []netip.Prefix, addr netip.Addr) (netip.Prefix, bool) {
	for _, prefix := range prefixes {
		if prefix.Contains(addr) {
			return prefix, true
		}
	}
	return netip.Prefix{}, false
}

// nodeWithPodCIDR returns the node to whose pods an address belongs, and that CIDR.
func (e *explainer) nodeWithPodCIDR(addr netip.Addr) (*corev1.Node, netip.Prefix) {
	for i := range e.Nodes.Value {
		node := &e.Nodes.Value[i]
		for _, text := range node.Spec.PodCIDRs {
			if cidr, err := netip.ParsePrefix(text); err == nil && cidr.Contains(addr) {
				return node, cidr
			}
		}
	}
	return nil, netip.Prefix{}
}

// nodeAt returns the name of the node that has an address, or "".
func (e *explainer) nodeAt(addr netip.Addr) string {
	if e.Host.Node.Network.Value.Has(addr) {
		return e.node
	}
	for _, node := range e.Nodes.Value {
		isIt := func(address corev1.NodeAddress) bool { return address.Address == addr.String() }
		if slices.ContainsFunc(node.Status.Addresses, isIt) {
			return node.Name
		}
	}
	return ""
}

// nameOf puts a node's name before its address.
func (e *explainer) nameOf(addr netip.Addr) string {
	if node := e.nodeAt(addr); node != "" {
		return node + " (" + addr.String() + ")"
	}
	return addr.String()
}

// podRange widens the address of a pod to its node's pod CIDR, or else to the cluster's. A rule for one address
// would not outlast the pod. Any other address stands for itself.
func (e *explainer) podRange(addr netip.Addr) netip.Prefix {
	if node, cidr := e.nodeWithPodCIDR(addr); node != nil {
		return cidr
	}
	if subnet, found := containing(e.PodSubnets, addr); found {
		return subnet
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}

// inCluster reports whether the other end is known to be a pod or a node.
func (e *explainer) inCluster() bool {
	addr := e.destination().Addr()
	_, isPod := containing(e.PodSubnets, addr)
	return isPod || e.Peer.Pod.OK() || e.nodeAt(addr) != ""
}

// neighborAddress returns a node's address if that is on one of this node's own networks.
func (e *explainer) neighborAddress(node *corev1.Node, like netip.Addr) (netip.Addr, bool) {
	addr := facts.InternalIP(node)
	route, found := e.Host.Node.Network.Value.RouteTo(addr)
	return addr, found && !route.Gateway.IsValid() && route.Destination.Bits() > 0 && addr.Is4() == like.Is4()
}

// podRoute returns a command that adds the route to another node's pods, if that node is a neighbor.
func (e *explainer) podRoute(to netip.Addr) (string, bool) {
	node, cidr := e.nodeWithPodCIDR(to)
	if node == nil || node.Name == e.node {
		return "", false
	}
	via, isNeighbor := e.neighborAddress(node, to)
	return place{}.sudo("ip", "route", "add", cidr.String(), "via", via.String()), isNeighbor
}

// routesPodsThrough reports whether an address is the gateway to some pods, and so a node's.
func (e *explainer) routesPodsThrough(addr netip.Addr) bool {
	return slices.ContainsFunc(e.Host.Node.Network.Value.Routes, func(route facts.Route) bool {
		_, toPods := containing(e.PodSubnets, route.Destination.Addr())
		return toPods && route.Gateway == addr
	})
}
