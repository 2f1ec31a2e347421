package packetpath

import (
	"net/netip"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// answer says whether a condition holds. The values are ordered, so that min is "and" and max is "or".
type answer int

const (
	no answer = iota
	maybe
	yes
)

func answerOf(holds bool) answer {
	if holds {
		return yes
	}
	return no
}

// not swaps yes and no, and leaves maybe as it is.
func (a answer) not() answer { return yes - a }

// matches says whether the packet meets every condition of a rule, apart from one that is left to chance.
func (w *walker) matches(at place) (all answer, isRandom bool) {
	rule := at.rule()
	all = yes
	if rule.Opaque {
		all = maybe
	}
	for i := range rule.Matches {
		match := &rule.Matches[i]
		var holds answer
		if match.Field != "random" {
			holds = w.match(at.chain, match)
		} else if holds = chance(match); holds == maybe {
			holds, isRandom = yes, true
		}
		if all = min(all, holds); all == no {
			break
		}
	}
	return all, isRandom
}

// chance is maybe unless the probability is 0 or 1.
func chance(match *facts.Match) answer {
	probability, err := strconv.ParseFloat(strings.Join(match.Values, ""), 64)
	if err != nil || (0 < probability && probability < 1) {
		return maybe
	}
	return answerOf((probability >= 1) != match.Negated)
}

func (w *walker) match(chain *facts.Chain, match *facts.Match) answer {
	if needsConnection(match.Field) && w.packet.tracking != tracked {
		if chain.Backend == "iptables" && match.Field != "ct-mark" { // it depends on the module's other options
			return maybe
		}
		return no // also if it is negated
	}
	if match.Lookup != nil {
		return w.matchLookup(chain, match)
	}
	found := no
	for _, value := range match.Values {
		w.budget--
		found = max(found, w.matchField(match.Field, value, match.Mask))
	}
	if match.Negated {
		return found.not()
	}
	return found
}

func needsConnection(field string) bool {
	return field == "status" || field == "direction" || field == "ct-mark" || strings.HasPrefix(field, "original-")
}

// matchField says whether one field of the packet has a value.
func (w *walker) matchField(field, value string, mask uint32) answer {
	p := &w.packet
	switch field {
	case "protocol":
		return answerOf(value == w.given.Protocol || value == "all" || value == protocolNumber(w.given.Protocol))
	case "family":
		return answerOf((value == "ipv6" && p.ipv6) || (value == "ipv4" && !p.ipv6))
	case "pkttype":
		if p.bridged {
			return maybe
		}
		return answerOf(value == "host" || value == "unicast")
	case "saddr":
		if w.sample.isNoSource(value) {
			return no
		}
		return matchAddress(p.source.addr, value)
	case "daddr":
		return matchAddress(p.destination.addr, value)
	case "sport":
		return matchPort(p.source.port, value)
	case "dport":
		return matchPort(p.destination.port, value)
	case "saddr-type":
		return w.matchAddressType(p.source.addr, value, false)
	case "daddr-type":
		return w.matchAddressType(p.destination.addr, value, w.isInput)
	case "iifname":
		if w.sample.isNoWayIn(value) {
			return no
		}
		return w.matchLink(p.in, value)
	case "oifname":
		return w.matchLink(p.out, value)
	case "mark":
		return matchBits(p.mark, value, mask)
	case "tcp-flags":
		return matchBits(mark{value: p.flags}, value, mask)
	case "reverse-path", "marked-reverse-path":
		return w.hasReversePath(field != "reverse-path")
	case "state":
		return w.matchState(value)
	}
	if needsConnection(field) {
		return w.matchConnection(field, value, mask)
	}
	return w.matchPhysdev(field, value)
}

// protocolNumber returns the IP protocol number, which a rule may give in place of the name.
func protocolNumber(protocol string) string {
	if protocol == TCP {
		return "6"
	}
	return "17"
}

func (w *walker) matchState(value string) answer {
	switch {
	case w.packet.tracking == invalid:
		return answerOf(value == "invalid")
	case w.packet.tracking == untracked:
		return answerOf(value == "untracked")
	case value == "dnat" || value == "snat":
		return w.matchConnection("status", value, 0)
	case w.conn.answered:
		return answerOf(value == "established")
	}
	return answerOf(value == "new")
}

func (w *walker) matchConnection(field, value string, mask uint32) answer {
	switch {
	case w.packet.tracking != tracked:
		return no
	case field == "ct-mark":
		return matchBits(w.conn.mark, value, mask)
	case field == "direction":
		return answerOf((value == "reply") == w.isReply())
	case field == "status" && value == "dnat":
		return answerOf(w.conn.hasDNAT())
	case field == "status" && value == "snat":
		return answerOf(w.conn.hasSNAT())
	case w.vague && w.conn.hasDNAT(): // from what is not known
		return maybe
	case field == "original-daddr":
		return matchAddress(w.conn.original.destination.addr, value)
	case field == "original-dport":
		return matchPort(w.conn.original.destination.port, value)
	}
	return maybe
}

// matchPhysdev knows the ports of a bridge.
func (w *walker) matchPhysdev(field, value string) answer {
	p := &w.packet
	port, has := p.inPort, p.viaBridge
	if field != "physdev-in" && field != "physdev-is-in" {
		port, has = p.outPort, p.viaBridge && p.bridged
	}
	switch {
	case w.vague || !strings.HasPrefix(field, "physdev-"):
		return maybe
	case !has || strings.HasPrefix(field, "physdev-is-"):
		return answerOf(has)
	case port == "":
		return maybe
	}
	return w.matchLink(port, value)
}

// matchBits compares a mark with a number. Older snapshots have the mask after it.
func matchBits(own mark, text string, mask uint32) answer {
	valueText, maskText, hasMask := strings.Cut(text, "/")
	value, err := strconv.ParseUint(valueText, 0, 32)
	if mask == 0 {
		mask = ^uint32(0)
	}
	if hasMask && err == nil {
		var given uint64
		given, err = strconv.ParseUint(maskText, 0, 32)
		mask = uint32(given)
	}
	switch {
	case err != nil:
		return maybe
	case (own.value&mask^uint32(value))&^(own.unknown&mask) != 0:
		return no
	case own.unknown&mask != 0:
		return maybe
	}
	return yes
}

// splitRange splits "FIRST-LAST". A single value is a range of one.
func splitRange(value string) (first, last string) {
	first, last, isRange := strings.Cut(value, "-")
	if !isRange {
		return value, value
	}
	return first, last
}

func matchPort(port int, value string) answer {
	first, last := splitRange(value)
	low, lowErr := strconv.Atoi(first)
	high, highErr := strconv.Atoi(last)
	if lowErr != nil || highErr != nil {
		return maybe
	}
	return portWithin(port, low, high)
}

func portWithin(port, low, high int) answer {
	first, last := port, port
	switch port {
	case ephemeralPort:
		first, last = 32768, 60999 // the default of net.ipv4.ip_local_port_range
	case randomPort:
		first, last = 1024, 65535
	}
	if last < low || high < first {
		return no
	}
	return max(maybe, answerOf(low <= first && last <= high))
}

// matchAddress compares an address with a CIDR, a range or another address.
func matchAddress(addr netip.Addr, value string) answer {
	var first netip.Addr
	var holds bool
	if strings.Contains(value, "/") {
		prefix, _ := netip.ParsePrefix(value)
		first, holds = prefix.Addr(), prefix.Contains(addr)
	} else {
		firstText, lastText := splitRange(value)
		first, _ = netip.ParseAddr(firstText)
		last, err := netip.ParseAddr(lastText)
		if err != nil {
			return maybe
		}
		holds = first.Compare(addr) <= 0 && addr.Compare(last) <= 0
	}
	// An address that is not known is from outside, and so no loopback address.
	if !first.IsValid() || (!addr.IsValid() && !first.IsLoopback()) {
		return maybe
	}
	return answerOf(holds)
}

func (w *walker) matchAddressType(addr netip.Addr, value string, isKnownLocal bool) answer {
	kind := facts.RouteUnicast
	switch {
	case isKnownLocal:
		kind = facts.RouteLocal
	case !w.vague:
		kind = w.addressType(addr)
	}
	// For IPv6, the others are about the address's class or need a route.
	if w.packet.ipv6 && value != "local" && value != "multicast" && value != "broadcast" {
		return maybe
	}
	return answerOf(value == string(kind))
}

func (w *walker) matchLink(name, pattern string) answer {
	// A link that is not known can be any but the loopback, which nearly every rule set accepts.
	if w.vague && name == "" && pattern != loopback {
		return maybe
	}
	if prefix, isWildcard := strings.CutSuffix(pattern, "*"); isWildcard {
		return answerOf(strings.HasPrefix(name, prefix))
	}
	return answerOf(name == pattern)
}
