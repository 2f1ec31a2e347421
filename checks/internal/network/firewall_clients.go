package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// packetsTo returns a packet from each client of a port.
func packetsTo(v *check.View, port requiredPort, ipv6 bool) []packetpath.Sample {
	packet := func(source, destination netip.Addr, in string) packetpath.Sample {
		return packetpath.Sample{
			Hook:        packetpath.Input,
			Protocol:    port.protocol,
			Port:        port.number,
			Source:      source,
			Destination: destination,
			In:          in,
			IPv6:        ipv6,
		}
	}
	var packets []packetpath.Sample
	for _, pod := range samplePods(v) {
		if !port.fromPods || pod.addr.Is6() != ipv6 || usesEBPF(v) {
			continue
		}
		fromPod := packet(pod.addr, check.AddrOf(v.Node.LocalAPIServer()), pod.link)
		fromPod.PluginAccepts = pod.routed
		// Pods use the Service's address, and firewalld accepts what was DNATed. IPVS translates only after this hook.
		fromPod.DNAT = !v.HasInterface("kube-ipvs0")
		packets = append(packets, fromPod)
	}
	for _, peer := range peersOf(v, port, ipv6) {
		own := v.AddressToward(peer)
		fromPeer := packet(peer, own.Prefix.Addr(), cmp.Or(own.Interface, onlyUplink(v)))
		// Trust in the pods, which every firewall here has, opens no port to another machine.
		fromPeer.ClusterRanges = clusterRanges(v)
		fromPeer.IsPodLink = isOnlyForPods
		packets = append(packets, fromPeer)
	}
	return packets
}

// clusterRanges returns the CIDRs of pods and Services, unless they overlap the machine's own network.
func clusterRanges(v *check.View) []netip.Prefix {
	pods := cmp.Or(v.PodCIDR().Value, v.Cluster.Setting(facts.KubeProxyConfig, "clusterCIDR"))
	ranges := slices.Concat(check.ParsePrefixes(pods), check.ParsePrefixes(v.ServiceCIDR().Value))
	return slices.DeleteFunc(ranges, func(cidr netip.Prefix) bool {
		return slices.ContainsFunc(v.HostAddresses(), func(own facts.Address) bool { return cidr.Overlaps(own.Prefix) })
	})
}

// onlyUplink returns the link by which every other machine must come, or "" if there are several.
func onlyUplink(v *check.View) string {
	var links []string
	for _, address := range v.Node.Network.Value.Addresses {
		if !address.Prefix.Addr().IsLoopback() && !isOnlyForPods(address.Interface) {
			links = append(links, address.Interface)
		}
	}
	// The Node's address may be on the loopback or a dummy, with uplinks that have none.
	routedOver := func(route facts.Route) bool { return route.Gateway.IsValid() && route.Interface == links[0] }
	if len(check.Distinct(links)) != 1 || !slices.ContainsFunc(v.Node.Network.Value.Routes, routedOver) {
		return ""
	}
	return links[0]
}

// isOnlyForPods leaves out the tunnels that a CNI plugin may also send the nodes' own traffic through.
func isOnlyForPods(link string) bool {
	isEncrypted := check.MentionsAny(link, "wg", "wireguard")
	return link == defaultBridge || link == "docker0" || (cni.OfLink(link).Name != "" && !isEncrypted)
}

// peersOf returns the addresses of the other nodes that connect to a port.
// If none is known, it returns the zero address, which stands for any machine.
func peersOf(v *check.View, port requiredPort, ipv6 bool) []netip.Addr {
	var peers []netip.Addr
	for i := range v.Cluster.Nodes.Value {
		node := &v.Cluster.Nodes.Value[i]
		addr := facts.InternalIP(node)
		connects := !port.controlPlanesOnly || facts.IsControlPlaneNode(node)
		if connects && node.Name != v.Node.Name && addr.IsValid() && addr.Is6() == ipv6 {
			peers = append(peers, addr)
		}
	}
	if len(peers) == 0 && !port.hasLocalClient {
		return []netip.Addr{{}}
	}
	return peers[:min(len(peers), maxPeers)]
}

// zoneOf returns the zone of firewalld in which a port has to be opened. A client that is not known is taken to be
// a neighbor of the Node's address.
func zoneOf(v *check.View, model *packetpath.Model, packet blockedPacket) string {
	if packet.by.Zone == "" || packet.Source.IsValid() {
		return packet.by.Zone
	}
	own := ownAddress(v)
	if !own.Prefix.IsValid() {
		return packet.by.Zone
	}
	neighbor := packet.Sample
	neighbor.Source = own.Prefix.Addr()
	neighbor.In = own.Interface
	return cmp.Or(model.Blocks(neighbor), packet.by).Zone
}

// ownAddress returns the Node's address or, before there is a Node, the one toward the default gateway.
func ownAddress(v *check.View) facts.Address {
	if own := v.OwnNode(); own != nil && facts.InternalIP(own).IsValid() {
		return v.AddressToward(facts.InternalIP(own))
	}
	for _, route := range v.Node.Network.Value.Routes {
		if route.Destination.Bits() == 0 && route.Gateway.IsValid() {
			return v.AddressToward(route.Gateway)
		}
	}
	return facts.Address{}
}

// nodesUseIPv6 goes by the first of this node's addresses that is known.
func nodesUseIPv6(v *check.View) bool {
	if own := v.OwnNode(); own != nil && facts.InternalIP(own).IsValid() {
		return facts.InternalIP(own).Is6()
	}
	intended, _ := v.IntendedSetting("localAPIEndpoint.advertiseAddress")
	nodeIP, _, _ := strings.Cut(v.KubeletSetting("node-ip").Value, ",")
	for _, text := range []string{v.Node.Flag(facts.APIServer, "advertise-address"), intended.Value, nodeIP} {
		if addr, err := netip.ParseAddr(text); err == nil {
			return addr.Is6()
		}
	}
	addresses := v.HostAddresses()
	hasIPv4 := slices.ContainsFunc(addresses, func(address facts.Address) bool { return address.Prefix.Addr().Is4() })
	return len(addresses) > 0 && !hasIPv4
}
