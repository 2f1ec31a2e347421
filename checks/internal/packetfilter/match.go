package packetfilter

import (
	"net/netip"
	"path"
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

// matchRule says whether the packet meets every condition of a rule.
func matchRule(rule facts.Rule, packet Packet) answer {
	all := yes
	if rule.Opaque {
		all = maybe
	}
	for _, match := range rule.Matches {
		found := no
		for _, value := range match.Values {
			found = max(found, matchField(packet, match.Field, value))
		}
		if match.Negated {
			found = found.not()
		}
		all = min(all, found)
	}
	return all
}

// matchField says whether one field of the packet has a value.
func matchField(packet Packet, field, value string) answer {
	switch field {
	case "protocol":
		return answerOf(value == packet.Protocol || value == "all" || value == protocolNumber(packet.Protocol))
	case "family":
		return answerOf(value == "ipv4")
	case "state":
		return answerOf(value == "new" || (value == "dnat" && packet.DNAT))
	case "status": // of conntrack
		return answerOf(value == "dnat" && packet.DNAT)
	case "daddr-type":
		if packet.Hook == Input {
			return answerOf(value == "local")
		}
		return answerOf(value == "unicast")
	case "mark":
		return matchMark(value)
	case "dport":
		return matchPort(packet.Port, value)
	case "saddr":
		return matchAddress(packet.Source, value)
	case "daddr":
		return matchAddress(packet.Destination, value)
	case "iifname":
		return matchInterface(packet.In, value)
	case "oifname":
		return matchInterface(packet.Out, value)
	}
	return maybe
}

// protocolNumber returns the IP protocol number, which a rule may give in place of the name.
func protocolNumber(protocol string) string {
	switch protocol {
	case TCP:
		return "6"
	case UDP:
		return "17"
	}
	return ""
}

// matchMark knows only kube-proxy's marks for masquerading and dropping, which it sets on Service traffic alone.
func matchMark(value string) answer {
	if strings.HasPrefix(value, "0x4000") || strings.HasPrefix(value, "0x8000") {
		return no
	}
	return maybe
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
	return answerOf(low <= port && port <= high)
}

// matchAddress compares an address with a CIDR, a range or another address.
func matchAddress(addr netip.Addr, value string) answer {
	first, last := splitRange(value)
	prefix, prefixErr := netip.ParsePrefix(value)
	low, lowErr := netip.ParseAddr(first)
	high, highErr := netip.ParseAddr(last)
	switch {
	case prefix.Addr().IsLoopback() || low.IsLoopback():
		return no // the packet comes from outside, even if its address is not known
	case !addr.IsValid():
		return maybe
	case prefixErr == nil:
		return answerOf(prefix.Contains(addr))
	case lowErr == nil && highErr == nil:
		return answerOf(low.Compare(addr) <= 0 && addr.Compare(high) <= 0)
	}
	return maybe
}

func matchInterface(name, pattern string) answer {
	// An interface that is not known can be any but the loopback, which nearly every rule set accepts.
	if name == "" && pattern != "lo" {
		return maybe
	}
	matched, _ := path.Match(pattern, name)
	return answerOf(matched)
}
