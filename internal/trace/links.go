package trace

import (
	"net/netip"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// link returns the zero value if the node has no such link.
func (e *explainer) link(name string) facts.Link {
	for _, link := range e.Host.Node.Network.Value.Routing.Value.Links {
		if link.Name == name {
			return link
		}
	}
	return facts.Link{}
}

// detachedPod finds a pod at either end whose veth is not a port of the bridge to which the node sends its packets.
func (e *explainer) detachedPod(way) (Hop, bool) {
	look := func(pod *facts.TracePod, hostLink string, addr netip.Addr) (Hop, bool) {
		route, _ := e.Host.Node.Network.Value.RouteTo(addr)
		bridge, veth := e.link(route.Interface), e.link(hostLink)
		if bridge.Kind != "bridge" || route.Gateway.IsValid() || veth.Name == "" || veth.Master != "" {
			return Hop{}, false
		}
		return fail(KindLink, Link, "The veth of pod %s is not attached to the bridge %s", pod.Key(), bridge.Name).
			with("link "+veth.Name, "has no master").
			advise("A restart of the node's network, or a new bridge, does that. Recreate the pod, or attach it:").
			run(place{}.sudo("ip", "link", "set", veth.Name, "master", bridge.Name)), true
	}
	if hop, found := look(&e.Source, e.Route.Value.HostLink, e.Route.Value.Source); found {
		return hop, true
	}
	return look(&e.Peer.Pod.Value, e.Peer.Pod.Value.HostLink, e.Peer.Address.Addr())
}

func (e *explainer) wrongNeighbor(way) (Hop, bool) {
	link, addr := e.Clues.WrongNeighbor, e.Peer.Address.Addr()
	if link == "" {
		return Hop{}, false
	}
	return fail(KindLink, Link, "%s sends the packets for pod %s to the wrong MAC address", e.node, e.Peer.Pod.Value.Key()).
		with("ip neigh", "the entry for %s on %s is permanent, and is not the pod's", addr, link).
		advise("Delete that entry:").
		run(place{}.sudo("ip", "neigh", "del", addr.String(), "dev", link)), true
}

// answerOnOtherLink finds an answer that rp_filter drops. No rule of this node says by which link an answer comes,
// so that takes the kernel's counter, and a link on which it would be dropped.
func (e *explainer) answerOnOtherLink(w way) (Hop, bool) {
	const answers = 2 // to the first packet and to its repetition; one drop might be anybody's
	if e.Clues.ReversePathDrops < answers || w.end.Verdict != packetpath.Leaves || !e.beyondNode() || !e.Address.Addr().Is4() {
		return Hop{}, false
	}
	hop := fail(KindSetting, Setting, "rp_filter on %s drops the answer, which comes in by another link than %s", e.node, w.end.Link).
		with("IPReversePathFilter", "counted %d packets during the attempt", e.Clues.ReversePathDrops).
		advise("Make the routes of both ends use the same network. Or allow the difference, now and in /etc/sysctl.d:")
	network := &e.Host.Node.Network.Value
	seen := map[string]bool{w.end.Link: true}
	for _, address := range network.Addresses {
		link, addr := e.link(address.Interface), address.Prefix.Addr()
		owner := packetpath.OwnerOfLink(&link)
		isUplink := addr.Is4() && !addr.IsLoopback() && !link.Down && !link.NoCarrier && (owner == "" || owner == packetpath.VPN)
		isStrict := max(link.Settings.RPFilter, network.Routing.Value.All.RPFilter) == 1
		if isUplink && isStrict && !seen[link.Name] {
			seen[link.Name] = true
			key := packetpath.LinkSysctl("ipv4", link.Name, "rp_filter")
			hop = hop.with(link.Name, "has strict rp_filter").run(place{}.sudo("sysctl", "-w", key+"=2"))
		}
	}
	return hop, len(hop.Commands) > 0
}
