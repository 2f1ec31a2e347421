package netfilter

import (
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// addIptablesModule adds the conditions of one -m.
func addIptablesModule(rule *facts.Rule, module string, given options) {
	switch module {
	case "comment":
	case "statistic":
		probability, _ := given.get("--probability") // the mode nth has none, and takes turns
		negated := len(given) > 1 && given[1].negated
		match := facts.Match{Field: "random", Values: []string{probability}, Negated: negated}
		rule.Matches = append(rule.Matches, match)
	case "rpfilter":
		rule.Opaque = rule.Opaque || given.has("--loose") || given.has("--accept-local")
		field := "reverse-path"
		if given.has("--validmark") {
			field = "marked-reverse-path"
		}
		if !rule.Opaque {
			rule.Matches = append(rule.Matches, flagMatch(field, given.has("--invert")))
		}
	case "tcp", "udp":
		addIptablesMatches(rule, module, given)
	default:
		// Without options, a module such as socket is a condition in itself. An option may change what others mean.
		if len(given) == 0 || given.has("--limit-iface-in") || given.has("--limit-iface-out") {
			rule.Opaque = true
			return
		}
		addIptablesMatches(rule, module, given)
	}
}

func addIptablesMatches(rule *facts.Rule, module string, given options) {
	for _, option := range given {
		addIptablesMatch(rule, module, option)
	}
}

// flagMatch is a condition that needs no value.
func flagMatch(field string, negated bool) facts.Match {
	return facts.Match{Field: field, Values: []string{"true"}, Negated: negated}
}

func addIptablesMatch(rule *facts.Rule, module string, o option) {
	match, known := iptablesMatch(module, o)
	if !known {
		rule.Opaque = true
		return
	}
	match.Negated = o.negated
	rule.Matches = append(rule.Matches, match)
}

// iptablesMatch translates an option into the notation of nftables.
func iptablesMatch(module string, o option) (match facts.Match, known bool) {
	list := func(field, values string) (facts.Match, bool) {
		return facts.Match{Field: field, Values: strings.Split(values, ",")}, len(o.values) == 1
	}
	value := o.value()
	switch o.name {
	case "-p":
		return list("protocol", value)
	case "-s", "--src-range":
		return list("saddr", value)
	case "-d", "--dst-range":
		return list("daddr", value)
	case "--ctorigdst":
		return list("original-daddr", value)
	case "-i":
		return list("iifname", wildcard(value))
	case "-o":
		return list("oifname", wildcard(value))
	case "--physdev-in", "--physdev-out":
		return list(o.name[2:], wildcard(value))
	case "--physdev-is-in", "--physdev-is-out", "--physdev-is-bridged":
		return flagMatch(o.name[2:], false), true
	case "--sport", "--sports":
		return list("sport", strings.ReplaceAll(value, ":", "-"))
	case "--dport", "--dports":
		return list("dport", strings.ReplaceAll(value, ":", "-"))
	case "--ctorigdstport":
		return list("original-dport", strings.ReplaceAll(value, ":", "-"))
	case "--state", "--ctstate":
		return list("state", strings.ToLower(value))
	case "--src-type":
		return list("saddr-type", strings.ToLower(value))
	case "--dst-type":
		return list("daddr-type", strings.ToLower(value))
	case "--pkt-type":
		return list("pkttype", value)
	case "--mark":
		return iptablesMarkMatch(module, value)
	case "--tcp-flags":
		maskText, setText, _ := strings.Cut(strings.ToLower(value), " ")
		mask, knownMask := tcpFlags(strings.Split(maskText, ","))
		set, knownSet := tcpFlags(strings.Split(setText, ","))
		return maskedMatch("tcp-flags", set, mask), knownMask && knownSet && mask != 0
	case "--match-set":
		name, directions, _ := strings.Cut(value, " ")
		return facts.Match{Field: "set", Lookup: &facts.Lookup{Set: name, Fields: strings.Split(directions, ",")}}, true
	}
	return facts.Match{}, false
}

func iptablesMarkMatch(module, text string) (match facts.Match, known bool) {
	field := "mark"
	if module == "connmark" {
		field = "ct-mark"
	}
	value, mask, valid := markAndMask(text)
	return maskedMatch(field, value, mask), valid && mask != 0
}

// maskedMatch writes the value in decimal, which anonymizing keeps.
func maskedMatch(field string, value, mask uint32) facts.Match {
	return facts.Match{Field: field, Mask: mask, Values: []string{strconv.FormatUint(uint64(value), 10)}}
}

func wildcard(link string) string {
	if prefix, found := strings.CutSuffix(link, "+"); found {
		return prefix + "*"
	}
	return link
}

const allBits = ^uint32(0)

// markAndMask reads VALUE[/MASK].
func markAndMask(text string) (value, mask uint32, valid bool) {
	valueText, maskText, hasMask := strings.Cut(text, "/")
	value, valid = parseBits(valueText)
	if !hasMask {
		return value, allBits, valid
	}
	mask, validMask := parseBits(maskText)
	return value, mask, valid && validMask
}

func parseBits(text string) (bits uint32, valid bool) {
	number, err := strconv.ParseUint(text, 0, 32)
	return uint32(number), err == nil
}

// tcpFlags joins flags that are given by name or number.
func tcpFlags(names []string) (flags uint32, known bool) {
	bits := map[string]uint32{
		"none": 0, "fin": 1, "syn": 2, "rst": 4, "psh": 8, "ack": 16, "urg": 32, "all": 63, "ecn": 64, "cwr": 128,
	}
	for _, name := range names {
		bit, found := bits[name]
		if !found {
			bit, found = parseBits(name)
		}
		if !found {
			return 0, false
		}
		flags |= bit
	}
	return flags, true
}
