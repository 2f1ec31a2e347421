package packetpath

import (
	"fmt"
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
)

func bridgeSysctl(ipv6 bool) string {
	return "net.bridge.bridge-nf-call-" + familyName(ipv6) + "tables"
}

// receiveOnBridge takes a packet that arrives on a bridge's port, or on the bridge if the port is not known.
func (w *walker) receiveOnBridge(link *facts.Link) *Outcome {
	p := &w.packet
	bridge := link
	p.inPort = w.portOf(p.source.addr, bridge)
	if link.Kind != "bridge" {
		bridge = w.link(link.Master)
		p.inPort = link.Name
	}
	p.in = bridge.Name
	if end := w.enterBridge(bridge); end != nil {
		return end
	}

	sentTo := p.destination.addr
	toNeighbor := w.isNeighbor(sentTo, bridge)
	p.viaBridge = w.callsNetfilter(bridge)
	if !p.viaBridge {
		if toNeighbor {
			return w.crossBridge(bridge)
		}
		return inTurn(w.checkIPv6, w.on(Prerouting), w.routeInput, w.deliverOrForward)
	}
	if end := w.hook(Prerouting); end != nil {
		return end
	}
	if p.destination.addr != sentTo {
		return w.routeTranslated(bridge)
	}
	if toNeighbor {
		return w.crossBridge(bridge)
	}
	return inTurn(w.checkIPv6, w.routeInput, w.deliverOrForward)
}

func (w *walker) enterBridge(bridge *facts.Link) *Outcome {
	if port := w.packet.inPort; port != "" && w.link(port).Blocking {
		return w.stop(Dropped, portSetting(port, "its STP state is not forwarding"))
	}
	if end := w.useLink(bridge); end != nil {
		return end
	}
	return w.checkBridgeChains()
}

func (w *walker) checkBridgeChains() *Outcome {
	return w.checkUnmodeledChains(func(chain *facts.Chain) bool { return chain.Family == "bridge" })
}

func (w *walker) callsNetfilter(bridge *facts.Link) bool {
	calls := w.routing.All.BridgeIptables || bridge.Settings.BridgeIptables
	if w.packet.ipv6 {
		calls = w.routing.All.BridgeIP6tables || bridge.Settings.BridgeIP6tables
	}
	return calls && w.routing.BridgeNetfilter
}

// isNeighbor reports whether a sender on the bridge reaches an address directly, and not through this machine.
func (w *walker) isNeighbor(addr netip.Addr, bridge *facts.Link) bool {
	own := w.addresses(bridge.Name, addr.Is6())
	onLink := slices.ContainsFunc(own, func(address facts.Address) bool { return address.Prefix.Contains(addr) })
	return (onLink || len(own) == 0) && w.addressType(addr) != facts.RouteLocal
}

// routeTranslated is what br_netfilter does after DNAT: what is routed back to the same bridge is bridged.
func (w *walker) routeTranslated(bridge *facts.Link) *Outcome {
	p := &w.packet
	if p.ipv6 { // it only looks the route up, so forwarding may be off
		if found := w.lookup(w.inputFlow()); found.isUnicast() && found.leadsTo(bridge.Name) {
			w.take(found)
			return w.crossBridge(bridge)
		}
	}
	if end := w.routeInput(); end != nil {
		return end
	}
	if p.route.hop.Link == bridge.Name {
		return w.crossBridge(bridge)
	}
	return inTurn(w.checkIPv6, w.deliverOrForward)
}

// crossBridge passes a packet from port to port.
func (w *walker) crossBridge(bridge *facts.Link) *Outcome {
	p := &w.packet
	next := p.route.nextHop(p.destination.addr)
	p.bridged = true
	p.out = bridge.Name
	p.outPort = w.portOf(next, bridge)
	p.route = route{}
	w.add(Hop{Kind: HopLink, Where: "link " + bridge.Name, Text: "is bridged to " + next.String(), Link: bridge.Name})
	if end := w.checkPorts(bridge); end != nil {
		return end
	}
	if p.viaBridge {
		if end := w.hook(Forward); end != nil {
			return end
		}
		p.in = ""
		if end := w.hook(Postrouting); end != nil {
			return end
		}
	}
	if end := w.leaveBridge(bridge); end != nil {
		return end
	}
	return &Outcome{Verdict: Leaves, Link: bridge.Name, NextHop: next, MTU: bridge.MTU}
}

// checkPorts is what the bridge asks before any rule sees the packet.
func (w *walker) checkPorts(bridge *facts.Link) *Outcome {
	p := &w.packet
	if p.outPort == "" {
		if p.inPort == "" && p.destination.addr == p.source.addr {
			return w.mayEscape("the sender's port on " + bridge.Name + " is not known, and needs hairpin mode")
		}
		return nil
	}
	out := w.link(p.outPort)
	switch {
	case p.inPort == p.outPort && !out.Hairpin && bridge.Promiscuous:
		return new(unsure("hairpin traffic on a promiscuous bridge is not modeled"))
	case p.inPort == p.outPort && !out.Hairpin:
		return w.stop(Dropped, portSetting(out.Name, "hairpin is off, and the packet has to go back out of this port"))
	case out.Isolated && p.inPort != "" && w.link(p.inPort).Isolated:
		return w.stop(Dropped, portSetting(out.Name, "it is isolated, and so is "+p.inPort))
	case out.Down || out.NoCarrier || out.Blocking:
		return w.leaveBridge(bridge)
	}
	return nil
}

func (w *walker) leaveBridge(bridge *facts.Link) *Outcome {
	p := &w.packet
	if end := w.checkBridgeChains(); end != nil {
		return end
	}
	if p.outPort == "" {
		if p.size > bridge.MTU {
			return w.mayEscape("the MTU of the destination's port on " + bridge.Name + " is not known")
		}
		return nil
	}
	port := w.link(p.outPort)
	if end := w.useLink(port); end != nil {
		return end
	}
	switch {
	case port.Blocking:
		return w.stop(Dropped, portSetting(port.Name, "its STP state is not forwarding"))
	case p.size <= port.MTU:
		return nil
	case p.size > port.MTU+vlanSlack && (p.dontFragment || !p.viaBridge):
		return w.stop(Dropped, w.tooLarge(port.Name, port.MTU))
	}
	return w.mayEscape(fmt.Sprintf("the bridge may or may not pass more than the MTU of %s", port.Name))
}

// portOf returns the port of a bridge behind which an address is, or "".
func (w *walker) portOf(addr netip.Addr, bridge *facts.Link) string {
	port := w.given.BridgePorts[addr]
	if addr == w.given.Source.Addr() && w.given.In != bridge.Name {
		port = w.given.In
	}
	if w.link(port).Master != bridge.Name {
		return ""
	}
	return port
}

func portSetting(port, text string) Hop {
	return Hop{Kind: HopSetting, Where: "bridge port " + port, Text: text, Link: port}
}
