package packetpath

import (
	"net/netip"
	"slices"
	"strconv"

	"kdoctor/internal/facts"
)

// tracking is what conntrack has made of a packet.
type tracking int

const (
	invalid tracking = iota // also before conntrack has seen it
	untracked
	tracked
)

// connection is an entry of conntrack.
type connection struct {
	original, translated tuple
	firstLeg             int
	answered             bool
	mark                 mark
	// NAT rules see only the first packet, once for its destination and once for its source.
	destinationBound, sourceBound bool
}

func (c *connection) hasDNAT() bool { return c.original.destination != c.translated.destination }
func (c *connection) hasSNAT() bool { return c.original.source != c.translated.source }

func (w *walker) isReply() bool { return w.leg == legReply && w.conn.firstLeg != legReply }

// track finds or makes the packet's connection.
func (w *walker) track() *Outcome {
	p := &w.packet
	switch {
	case p.tracking != invalid: // by a rule, or before it was looped back
		return nil
	case w.leg == legData && w.conn == nil:
		return new(unsure("conntrack sees the connection only after its handshake"))
	case w.leg == legData && !w.conn.answered: // it has missed the SYN-ACK
		return nil
	case w.conn != nil:
		w.conn.answered = w.conn.answered || w.isReply()
	case w.leg == legReply && w.given.Protocol == TCP: // a SYN-ACK starts no connection
		return nil
	default:
		w.conn = &connection{original: p.tuple, translated: p.tuple, firstLeg: w.leg}
	}
	p.tracking = tracked
	return nil
}

func (w *walker) untrack(at place) {
	if w.packet.tracking == invalid {
		w.packet.tracking = untracked
		w.note("notrack")
		w.add(w.ruleHop(HopNoTrack, at))
	}
}

func translates(rule facts.Rule) bool {
	kinds := []facts.ActionKind{facts.ActionDNAT, facts.ActionRedirect, facts.ActionSNAT, facts.ActionMasquerade}
	return slices.ContainsFunc(rule.Actions, func(action facts.Action) bool {
		return slices.Contains(kinds, action.Kind)
	})
}

// translate is NAT on one hook.
func (w *walker) translate(hook string, chains []*facts.Chain) *Outcome {
	p := &w.packet
	if p.tracking != tracked {
		return nil
	}
	if w.leg == w.conn.firstLeg {
		if end := w.natChains(hook, chains); end != nil {
			return end
		}
	}
	wanted := w.conn.translated
	if w.isReply() {
		wanted = w.conn.original.reversed()
	}
	sentTo := p.destination.addr
	own, to := &p.source, wanted.source
	if changesDestination(hook) {
		own, to = &p.destination, wanted.destination
	}
	if *own != to && w.leg != w.conn.firstLeg {
		text := own.String() + " becomes " + to.String()
		w.add(Hop{Kind: HopNAT, Where: "conntrack", Text: text, From: own.addrPort(), To: to.addrPort()})
	}
	*own = to
	if hook == Output && p.destination.addr != sentTo {
		return w.routeOutput(Dropped)
	}
	return nil
}

// natChains runs them until one translates the connection.
func (w *walker) natChains(hook string, chains []*facts.Chain) *Outcome {
	bound := &w.conn.sourceBound
	if changesDestination(hook) {
		bound = &w.conn.destinationBound
	}
	if *bound {
		return nil
	}
	defer func() { *bound = true }()
	if len(chains) > 0 && !w.tracks[w.packet.ipv6] && w.perhaps("NAT chains run only if a rule needs conntrack") {
		return nil
	}
	var stages []stage
	for _, chain := range chains {
		stages = append(stages, stage{priority: chain.Priority, chain: chain, changes: true})
	}
	return w.inOrder(w.position, stages, func(s stage) (*Outcome, bool) {
		end := w.baseChain(s.chain)
		return end, *bound
	})
}

// bind applies a NAT rule to the connection.
func (w *walker) bind(at place, action facts.Action) (verdict string, end *Outcome) {
	if w.vague || at.base.Type != "nat" || w.packet.tracking != tracked {
		return verdictNone, w.notModeled(at)
	}
	own, bound := &w.conn.translated.source, &w.conn.sourceBound
	if action.Kind == facts.ActionDNAT || action.Kind == facts.ActionRedirect {
		own, bound = &w.conn.translated.destination, &w.conn.destinationBound
	}
	if action.Map != nil {
		element, known := w.find(at, action.Map)
		if known && element == nil {
			return verdictNone, nil
		}
		if !known || !fillFromMap(&action, element.Data) {
			return verdictNone, w.notModeled(at)
		}
	}
	hop := w.ruleHop(HopNAT, at)
	to := endpoint{addr: w.natAddress(at.base.Hook, action, own.addr), port: own.port}
	switch {
	case !isUnicast(to.addr) || to.addr.Is6() != w.packet.ipv6:
		return verdictNone, w.notModeled(at)
	case action.Port != 0:
		to.port = action.Port
	case action.RandomPort:
		to.port = randomPort
	}
	hop.From, hop.To = own.addrPort(), to.addrPort()
	w.add(hop)
	w.note(action.Kind, to)
	*own, *bound = to, true
	return verdictAccept, nil
}

// fillFromMap takes an address, and perhaps a port, from an element of a map.
func fillFromMap(action *facts.Action, data []string) (known bool) {
	if len(data) == 2 {
		port, err := strconv.Atoi(data[1])
		if err != nil {
			return false
		}
		action.Port, data = port, data[:1]
	}
	if len(data) == 1 {
		action.Address = data[0]
	}
	return len(data) == 1
}

func (w *walker) natAddress(hook string, action facts.Action, unchanged netip.Addr) netip.Addr {
	p := &w.packet
	switch {
	case action.Kind == facts.ActionMasquerade && p.ipv6:
		return w.source6(p.out, p.destination.addr)
	case action.Kind == facts.ActionMasquerade:
		return w.source4(p.out, p.route.nextHop(p.destination.addr), 0)
	case action.Kind == facts.ActionRedirect:
		return w.redirectAddress(hook)
	case action.Address == "":
		return unchanged
	}
	addr, _ := netip.ParseAddr(action.Address)
	return addr
}

func (w *walker) redirectAddress(hook string) netip.Addr {
	p := &w.packet
	own := w.addresses(p.in, p.ipv6)
	switch {
	case hook == Output && p.ipv6:
		return netip.IPv6Loopback()
	case hook == Output:
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case len(own) == 0 || (p.ipv6 && len(own) > 1):
		return netip.Addr{}
	}
	return own[0].Prefix.Addr()
}
