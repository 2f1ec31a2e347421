package packetpath

import (
	"fmt"
	"slices"

	"kdoctor/internal/facts"
)

// This file has the order of the kernel's IP stack.

// receive takes a packet that arrives on a link.
func (w *walker) receive(name string) *Outcome {
	link := w.link(name)
	w.packet.in = name
	w.add(Hop{Kind: HopLink, Where: "link " + name, Text: "comes in", Link: name, MTU: link.MTU})
	if end := w.enterLink(link); end != nil {
		return end
	}
	if link.Kind == "bridge" || (link.Master != "" && w.link(link.Master).Kind == "bridge") {
		return w.receiveOnBridge(link)
	}
	return inTurn(w.checkIPv6, w.on(Prerouting), w.routeInput, w.deliverOrForward)
}

func (w *walker) checkIPv6() *Outcome {
	p := &w.packet
	switch {
	case !p.ipv6:
		return nil
	case w.link(p.in).Settings.IPv6Disabled:
		return w.stop(Dropped, linkSetting("ipv6", p.in, "disable_ipv6", "1"))
	case p.source.addr.IsLoopback() || p.destination.addr.IsLoopback():
		return w.stop(Dropped, Hop{Kind: HopRoute, Where: "link " + p.in, Text: "::1 is valid only on lo", Link: p.in})
	}
	return nil
}

func (w *walker) deliverOrForward() *Outcome {
	if w.packet.route.isLocal() {
		return w.deliver()
	}
	w.packet.out = w.packet.route.hop.Link
	return inTurn(w.checkForwardingMTU, w.on(Forward), w.on(Postrouting), w.transmit)
}

func (w *walker) deliver() *Outcome {
	w.packet.out = ""
	if end := inTurn(w.on(Input), w.checkIPVS); end != nil {
		return end
	}
	return &Outcome{Verdict: Delivered}
}

// checkIPVS knows the addresses of Services by the link on which kube-proxy keeps them. Node ports are on any address.
func (w *walker) checkIPVS() *Outcome {
	const ipvsLink, firstNodePort, lastNodePort = "kube-ipvs0", 30000, 32767
	to := w.packet.destination
	if w.links[ipvsLink] == nil || w.leg != legRequest {
		return nil
	}
	isService := slices.ContainsFunc(w.addresses(ipvsLink, w.packet.ipv6), func(address facts.Address) bool {
		return address.Prefix.Addr() == to.addr
	})
	if isService || (firstNodePort <= to.port && to.port <= lastNodePort) {
		return new(unsure("IPVS may translate " + to.String() + ", and is not modeled"))
	}
	return nil
}

// send takes a packet of a local socket, which connect has routed.
func (w *walker) send() *Outcome {
	p := &w.packet
	// The rules of this hook see the first route's link, also after NAT or a mark has changed the route.
	p.out = p.route.hop.Link
	if end := inTurn(w.checkLocalMTU, w.on(Output), w.checkIPVS, w.checkChangedMTU); end != nil {
		return end
	}
	p.out = p.route.hop.Link
	if !p.route.isLocal() {
		return inTurn(w.on(Postrouting), w.transmit)
	}
	return inTurn(w.on(Postrouting), w.loopBack, w.on(Prerouting), w.deliver)
}

// loopBack keeps the packet's route, mark and connection.
func (w *walker) loopBack() *Outcome {
	w.packet.in = loopback
	w.packet.out = ""
	w.note(loopback)
	return w.useLink(w.link(loopback))
}

// transmit puts a routed packet on its link.
func (w *walker) transmit() *Outcome {
	p := &w.packet
	link := w.link(p.out)
	next := p.route.nextHop(p.destination.addr)
	if end := w.useLink(link); end != nil {
		return end
	}
	if w.routing.IPsec {
		if end := w.mayEscape("an IPsec policy may take the packet"); end != nil {
			return end
		}
	}
	mtu := w.routeMTU()
	text := fmt.Sprintf("goes out to %s, MTU %d", next, mtu)
	if p.size > mtu {
		p.size = mtu
		text += ", in smaller pieces"
	}
	w.add(Hop{Kind: HopLink, Where: "link " + link.Name, Text: text, Link: link.Name, MTU: mtu})
	if link.Kind == "bridge" {
		p.outPort = w.portOf(next, link)
		if end := w.leaveBridge(link); end != nil {
			return end
		}
	}
	return &Outcome{Verdict: Leaves, Link: link.Name, NextHop: next, MTU: mtu}
}
