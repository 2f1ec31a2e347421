package check

import (
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
)

// Pool is a range from which a CNI plugin gives pods their addresses, whatever the cluster's pod CIDR is.
type Pool struct {
	CIDR netip.Prefix
	Set  string // the firewall's set that has it
}

// Pools returns those from which this node has an address, for a pod or for a tunnel. The others may be no pods' at
// all: listing a LAN as a disabled pool is how to turn masquerading off toward it.
func (v *View) Pools() []Pool {
	plugin := v.PodNetwork().Plugin
	inUse := v.addressesOfPlugin(plugin)
	var pools []Pool
	for _, set := range v.Node.Firewall.Value.Sets {
		if !slices.Contains(plugin.PoolSets, set.Name) {
			continue
		}
		for _, element := range set.Elements {
			for _, cidr := range ParsePrefixes(strings.Join(element.Key, ",")) {
				if slices.ContainsFunc(inUse, cidr.Contains) {
					pools = append(pools, Pool{CIDR: cidr, Set: set.Name})
				}
			}
		}
	}
	slices.SortFunc(pools, func(a, b Pool) int { return a.CIDR.Compare(b.CIDR) }) // a set has no order
	return slices.CompactFunc(pools, func(a, b Pool) bool { return a.CIDR == b.CIDR })
}

// PodRanges returns the cluster's pod CIDRs, and then the pools, which may lie outside them.
func (v *View) PodRanges() []netip.Prefix {
	ranges := ParsePrefixes(v.PodCIDR().Value)
	for _, pool := range v.Pools() {
		if !slices.Contains(ranges, pool.CIDR) {
			ranges = append(ranges, pool.CIDR)
		}
	}
	return ranges
}

// addressesOfPlugin returns those of this node's pods, and of its ends of tunnels.
func (v *View) addressesOfPlugin(plugin cni.Plugin) []netip.Addr {
	network := v.Node.Network.Value
	toPod := func(route facts.Route) bool {
		return plugin.PodLinks != "" && strings.HasPrefix(route.Interface, plugin.PodLinks) && route.Destination.IsSingleIP()
	}
	var addresses []netip.Addr
	for _, route := range Filter(network.Routes, toPod) {
		addresses = append(addresses, route.Destination.Addr())
	}
	for _, address := range network.Addresses {
		if address.Prefix.IsSingleIP() && cni.OfLink(address.Interface).Name == plugin.Name {
			addresses = append(addresses, address.Prefix.Addr())
		}
	}
	return addresses
}
