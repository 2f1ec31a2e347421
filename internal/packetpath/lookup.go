package packetpath

import (
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
)

// flow is what a route lookup goes by.
type flow struct {
	tuple
	in       string // lo for a local packet
	mark     uint32
	hasPorts bool
}

// route is the result of a lookup. It has no entry if a policy rule decides by itself, and no rule if nothing does.
type route struct {
	rule  *facts.PolicyRule
	entry *facts.TableRoute
	hop   facts.NextHop // once it is taken
}

func (r route) kind() facts.RouteType {
	switch {
	case r.entry != nil:
		return r.entry.Type
	case r.rule != nil:
		return r.rule.Type
	}
	return facts.RouteUnreachable
}

func (r route) isLocal() bool   { return r.entry != nil && r.entry.Type == facts.RouteLocal }
func (r route) isUnicast() bool { return r.entry != nil && r.entry.Type == facts.RouteUnicast }

// refuses reports whether the lookup fails.
func (r route) refuses() bool {
	kind := r.kind()
	return kind == facts.RouteBlackhole || kind == facts.RouteUnreachable || kind == facts.RouteProhibit
}

func (r route) leadsTo(link string) bool {
	isOnLink := func(hop facts.NextHop) bool { return hop.Link == link }
	return r.entry != nil && slices.ContainsFunc(r.entry.NextHops, isOnLink)
}

func (r route) nextHop(destination netip.Addr) netip.Addr {
	if r.hop.Gateway.IsValid() {
		return r.hop.Gateway
	}
	return destination
}

// lookup goes through the policy rules, and the tables that they name.
func (w *walker) lookup(f flow) route {
	rules := w.policyRules(f.destination.addr.Is6())
	skipTo := 0
	for _, rule := range rules {
		w.budget--
		if rule.Priority < skipTo || !w.selects(rule, f) {
			continue
		}
		switch rule.Type {
		case facts.RouteNop:
		case facts.RouteGoto:
			if slices.ContainsFunc(rules, func(other *facts.PolicyRule) bool { return other.Priority == rule.Goto }) {
				skipTo = rule.Goto
			}
		case facts.RouteUnicast:
			if found := (route{rule: rule, entry: w.bestRoute(rule.Table, f.destination.addr)}); found.counts() {
				return found
			}
		default:
			return route{rule: rule}
		}
	}
	return route{}
}

// counts reports whether the lookup ends with what a table gave.
func (r route) counts() bool {
	if r.entry == nil || r.entry.Type == facts.RouteThrow {
		return false
	}
	// Only routes that lead somewhere are suppressed.
	return r.entry.Destination.Bits() >= r.rule.MinPrefix || r.refuses()
}

func (m *Model) policyRules(ipv6 bool) (rules []*facts.PolicyRule) {
	for i := range m.routing.Rules {
		if rule := &m.routing.Rules[i]; rule.IPv6 == ipv6 {
			rules = append(rules, rule)
		}
	}
	if len(rules) > 0 {
		return rules
	}
	// This kernel has no policy routing.
	return []*facts.PolicyRule{
		{IPv6: ipv6, Type: facts.RouteUnicast, Table: facts.TableLocal},
		{IPv6: ipv6, Type: facts.RouteUnicast, Table: facts.TableMain, Priority: mainPriority},
	}
}

func (w *walker) selects(rule *facts.PolicyRule, f flow) bool {
	const tcp, udp = 6, 17
	protocol := map[string]int{TCP: tcp, UDP: udp}[w.given.Protocol]
	within := func(prefix netip.Prefix, addr netip.Addr) bool { return prefix.Bits() <= 0 || prefix.Contains(addr) }
	holds := answerOf(within(rule.From, f.source.addr) && within(rule.To, f.destination.addr) &&
		(rule.In == "" || rule.In == f.in) && rule.Out == "" && // only a socket that is bound to a link has one
		(f.mark^rule.Mark)&rule.Mask == 0)

	ports := answerOf(rule.Protocol == 0 || rule.Protocol == protocol)
	if rule.SourcePorts[0] != 0 {
		ports = min(ports, portWithin(f.source.port, rule.SourcePorts[0], rule.SourcePorts[1]))
	}
	if rule.DestinationPorts[0] != 0 {
		ports = min(ports, portWithin(f.destination.port, rule.DestinationPorts[0], rule.DestinationPorts[1]))
	}
	asksForPorts := rule.Protocol != 0 || rule.SourcePorts[0] != 0 || rule.DestinationPorts[0] != 0
	if asksForPorts && !f.hasPorts { // what such a lookup sees differs between kernels
		ports = maybe
	}
	holds = min(holds, ports)
	if rule.Opaque {
		holds = min(holds, maybe)
	}
	if rule.Not {
		holds = holds.not()
	}
	if holds != maybe {
		return holds == yes
	}
	applies := w.perhaps("the policy rule \"" + ruleText(rule) + "\" may or may not apply")
	w.note(rule.Priority, applies)
	return applies
}

// bestRoute returns the most specific route of a table with the lowest metric, or nil.
func (w *walker) bestRoute(table int, to netip.Addr) *facts.TableRoute {
	best := w.equalRoutes(table, to)
	if len(best) == 0 {
		return nil
	}
	// Among equals, the kernel prefers a gateway that answers. For IPv4 it does so only with default routes.
	if len(best) == 1 || (to.Is4() && best[0].Destination.Bits() > 0) {
		return best[0]
	}
	chosen := w.oneOf(len(best), "several routes to "+best[0].Destination.String()+" have the same metric")
	w.note(table, chosen)
	return best[chosen]
}

func (m *Model) equalRoutes(table int, to netip.Addr) (best []*facts.TableRoute) {
	for _, candidate := range m.tables[table] {
		if !candidate.Destination.Contains(to) {
			continue
		}
		if len(best) > 0 {
			longer := candidate.Destination.Bits() - best[0].Destination.Bits()
			if longer < 0 || (longer == 0 && candidate.Metric > best[0].Metric) {
				continue
			}
			if longer > 0 || candidate.Metric < best[0].Metric {
				best = nil
			}
		}
		best = append(best, candidate)
	}
	return best
}

// addressType says whether an address is this machine's own, which only the table "local" decides.
func (m *Model) addressType(addr netip.Addr) facts.RouteType {
	if routes := m.equalRoutes(facts.TableLocal, addr); len(routes) > 0 {
		return routes[0].Type
	}
	return facts.RouteUnicast
}
