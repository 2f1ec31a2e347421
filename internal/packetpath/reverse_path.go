package packetpath

import (
	"slices"

	"kdoctor/internal/facts"
)

// hasReversePath is the match with which a firewall does what rp_filter does, before the packet is routed.
func (w *walker) hasReversePath(withMark bool) answer {
	p := &w.packet
	if w.vague || p.out != "" {
		return maybe
	}
	if p.in == loopback {
		return yes
	}
	reverse := flow{tuple: p.reversed(), in: loopback}
	if withMark {
		reverse.mark = p.mark.value
	}
	back := w.lookup(reverse)
	if p.ipv6 && w.reverseLookupsDiffer(back) {
		return maybe
	}
	return answerOf(back.isUnicast() && back.leadsTo(p.in))
}

// reverseLookupsDiffer reports whether it matters, for IPv6, which tool and which kernel look the way back up.
// Some name the link, and so prefer its routes. Some end at a route that is suppressed or thrown.
func (w *walker) reverseLookupsDiffer(back route) bool {
	p := &w.packet
	for _, rule := range w.policyRules(true) {
		routes := w.equalRoutes(rule.Table, p.source.addr)
		isSkipped := len(routes) > 0 && !route{rule: rule, entry: routes[0]}.counts()
		if isSkipped || rule.Out == p.in {
			return true
		}
	}
	if back.entry == nil || (back.leadsTo(p.in) && len(back.entry.NextHops) == 1) {
		return false
	}
	return slices.ContainsFunc(w.tables[back.entry.Table], func(other *facts.TableRoute) bool {
		return other.Destination == back.entry.Destination && route{entry: other}.leadsTo(p.in)
	})
}
