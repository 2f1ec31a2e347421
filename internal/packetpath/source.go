package packetpath

import (
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
)

const scopeLink = 253

// chooseSource gives a local packet the source that goes with its route.
func (w *walker) chooseSource() *Outcome {
	p := &w.packet
	entry := p.route.entry
	switch {
	case entry.Source.IsValid():
		p.source.addr = entry.Source
	case p.route.isLocal():
		p.source.addr = p.destination.addr
	case p.ipv6:
		return w.chooseSource6(p.route.hop.Link)
	default:
		p.source.addr = w.source4(p.route.hop.Link, p.route.hop.Gateway, entry.Scope)
	}
	if !p.source.addr.IsValid() {
		return new(unsure("the machine has no address to send from"))
	}
	return nil
}

func (w *walker) chooseSource6(link string) *Outcome {
	p := &w.packet
	p.source.addr = w.source6(link, p.destination.addr)
	if !p.source.addr.IsValid() {
		return new(unsure("the machine has no global IPv6 address to send from"))
	}
	return nil
}

// source4 prefers an address of the link in the subnet of toward, then its first, and then that of any link.
func (m *Model) source4(link string, toward netip.Addr, scope int) netip.Addr {
	isTooNarrow := func(address facts.Address) bool { return address.Scope > scope }
	own := slices.DeleteFunc(m.addresses(link, false), isTooNarrow)
	for _, address := range own {
		if address.Prefix.Contains(toward) {
			return address.Prefix.Addr()
		}
	}
	if len(own) > 0 {
		return own[0].Prefix.Addr()
	}
	for _, address := range m.addresses("", false) {
		if address.Scope != scopeLink && !isTooNarrow(address) {
			return address.Prefix.Addr()
		}
	}
	return netip.Addr{}
}

// source6 follows RFC 6724 as far as the facts go: the link's own addresses, then those that are as private as the
// destination, then the longest common prefix. Whether an address is temporary or deprecated is not known.
func (w *walker) source6(link string, to netip.Addr) netip.Addr {
	if w.addressType(to) == facts.RouteLocal {
		return to
	}
	isNotGlobal := func(address facts.Address) bool { return address.Scope != 0 }
	candidates := slices.DeleteFunc(w.addresses(link, true), isNotGlobal)
	if len(candidates) == 0 {
		candidates = slices.DeleteFunc(w.addresses("", true), isNotGlobal)
	}
	var best []netip.Addr
	bestScore := -1
	for _, candidate := range candidates {
		addr := candidate.Prefix.Addr()
		score := min(commonBits(addr, to), candidate.Prefix.Bits())
		if addr.IsPrivate() == to.IsPrivate() {
			score += addr.BitLen() + 1
		}
		if score > bestScore {
			best, bestScore = nil, score
		}
		if score == bestScore {
			best = append(best, addr)
		}
	}
	if len(best) == 0 {
		return netip.Addr{}
	}
	chosen := best[w.oneOf(len(best), "several IPv6 addresses could be the source")]
	w.note(chosen)
	return chosen
}

func commonBits(a, b netip.Addr) int {
	bits := 0
	for bits < a.BitLen() && netip.PrefixFrom(a, bits+1).Contains(b) {
		bits++
	}
	return bits
}
