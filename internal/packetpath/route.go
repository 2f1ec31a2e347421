package packetpath

import (
	"fmt"
	"strconv"

	"kdoctor/internal/facts"
)

func (w *walker) inputFlow() flow {
	p := &w.packet
	return flow{tuple: p.tuple, in: p.in, mark: p.mark.value, hasPorts: true}
}

func (w *walker) outputFlow() flow {
	p := &w.packet
	return flow{tuple: p.tuple, in: loopback, mark: p.mark.value, hasPorts: true}
}

// take makes a route the packet's. Which of several next hops it gets depends on a hash.
func (w *walker) take(found route) {
	if hops := found.entry.NextHops; found.isUnicast() && len(hops) > 0 {
		found.hop = hops[w.draw("route "+routeText(found.entry), len(hops))]
	} else {
		found.hop = facts.NextHop{Link: loopback}
	}
	w.packet.route = found
	w.note(found.entry.Table, found.entry.Destination, found.hop)
	w.add(w.routeHop(found))
}

// checkKind ends the leg unless a route delivers or forwards the packet.
func (w *walker) checkKind(found route, refusal Verdict) *Outcome {
	switch {
	case found.isLocal() || found.isUnicast():
		return nil
	case found.refuses():
		return w.stop(refusal, w.routeHop(found))
	}
	hop := w.routeHop(found)
	w.add(hop)
	return new(unsure("the route \"" + hop.Text + "\" is of a kind that is not modeled"))
}

// routeInput decides between delivering and forwarding a packet that has come in.
func (w *walker) routeInput() *Outcome {
	p := &w.packet
	if end := w.checkLoopback(); end != nil {
		return end
	}
	found := w.lookup(w.inputFlow())
	off := w.forwardingOff()
	// IPv6 answers for a route that refuses, even on a host.
	if off != nil && (found.isUnicast() || (found.refuses() && !p.ipv6)) {
		return w.stop(Dropped, *off)
	}
	refusal := Rejected
	if found.kind() == facts.RouteBlackhole {
		refusal = Dropped
	}
	if end := w.checkKind(found, refusal); end != nil {
		return end
	}
	w.take(found)
	if p.ipv6 {
		return nil
	}
	return w.checkSource()
}

// forwardingOff returns the setting that keeps the packet from being forwarded, or nil.
func (w *walker) forwardingOff() *Hop {
	own, all := w.link(w.packet.in).Settings, w.routing.All
	switch {
	case w.packet.ipv6 && !own.IPv6Forwarding && !all.IPv6Forwarding:
		return &Hop{Kind: HopSetting, Where: "net.ipv6.conf.all.forwarding", Text: "0"}
	case w.packet.ipv6 || own.Forwarding:
		return nil
	case all.Forwarding:
		return new(linkSetting("ipv4", w.packet.in, "forwarding", "0"))
	}
	return &Hop{Kind: HopSetting, Where: "net.ipv4.ip_forward", Text: "0"}
}

// checkLoopback stops a packet with a loopback address that has come in on another link.
func (w *walker) checkLoopback() *Outcome {
	if w.packet.source.addr.IsLoopback() || w.packet.destination.addr.IsLoopback() {
		return w.checkLocalnet(w.packet.in, Dropped)
	}
	return nil
}

func (w *walker) checkLocalnet(link string, refusal Verdict) *Outcome {
	switch {
	case w.packet.ipv6:
		return new(unsure("the address ::1 on " + link + " is not modeled"))
	case w.link(link).Settings.RouteLocalnet || w.routing.All.RouteLocalnet:
		return nil
	}
	return w.stop(refusal, linkSetting("ipv4", link, "route_localnet", "0, and the packet has a loopback address"))
}

// checkSource is IPv4's test for a forged source, of which rp_filter is a part.
func (w *walker) checkSource() *Outcome {
	p := &w.packet
	own, all := w.link(p.in).Settings, w.routing.All
	filter := max(own.RPFilter, all.RPFilter)
	acceptsLocal := own.AcceptLocal || all.AcceptLocal
	if filter == 0 && acceptsLocal {
		return nil
	}
	reverse := flow{tuple: p.reversed(), in: p.route.hop.Link, hasPorts: true}
	if own.SrcValidMark || all.SrcValidMark {
		reverse.mark = p.mark.value
	}
	back := w.lookup(reverse)
	switch {
	case back.isLocal() && !acceptsLocal:
		text := "0, and the source " + p.source.addr.String() + " is this machine's own"
		return w.stop(Dropped, linkSetting("ipv4", p.in, "accept_local", text))
	case !back.isLocal() && !back.isUnicast() && !back.refuses():
		return new(unsure("the route back to " + p.source.addr.String() + " is of a kind that is not modeled"))
	case filter == 0 || back.leadsTo(p.in):
		return nil
	case filter != 1 && !back.refuses() && len(w.addresses(p.in, false)) > 0:
		return nil // the loose mode, which is strict on a link without an address
	}
	hop := w.routeHop(back)
	cause := linkSetting("ipv4", p.in, "rp_filter", strconv.Itoa(filter))
	if all.RPFilter > own.RPFilter {
		cause.Where = "net.ipv4.conf.all.rp_filter"
	}
	cause.Text += fmt.Sprintf(", and the way back to %s is not through %s: %s", p.source.addr, p.in, hop.Text)
	cause.Route, cause.PolicyRule, cause.Owner = hop.Route, hop.PolicyRule, hop.Owner
	return w.stop(Dropped, cause)
}

// connect routes a packet of a local socket, and gives it a source if it has none.
func (w *walker) connect() *Outcome {
	p := &w.packet
	if p.source.addr.IsValid() {
		if w.leg == legRequest && w.addressType(p.source.addr) != facts.RouteLocal {
			return new(unsure("the source " + p.source.addr.String() + " is not this machine's own"))
		}
		return w.routeOutput(Rejected)
	}
	first := w.lookup(w.outputFlow())
	if p.ipv6 && first.refuses() { // it takes a source anyway, and tries again
		if end := w.chooseSource6(""); end != nil {
			return w.checkKind(first, Rejected)
		}
		return w.routeOutput(Rejected)
	}
	if end := w.checkKind(first, Rejected); end != nil {
		return end
	}
	w.take(first)
	if end := w.chooseSource(); end != nil {
		return end
	}
	if p.ipv6 { // it keeps the first route until any route changes
		again := w.lookup(w.outputFlow())
		if again.entry == first.entry || !w.perhaps("the route depends on the source, and the source on the route") {
			return nil
		}
	}
	return w.routeOutput(Rejected)
}

// routeOutput routes a local packet that has its source.
func (w *walker) routeOutput(refusal Verdict) *Outcome {
	p := &w.packet
	found := w.lookup(w.outputFlow())
	if end := w.checkKind(found, refusal); end != nil {
		return end
	}
	if found.entry != p.route.entry {
		w.take(found)
	}
	if p.source.addr.IsLoopback() && !found.isLocal() {
		return w.checkLocalnet(p.route.hop.Link, refusal)
	}
	return nil
}
