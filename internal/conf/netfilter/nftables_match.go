package netfilter

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// addNftMatch adds a comparison to a rule. One that it does not know makes the rule opaque.
func addNftMatch(rule *facts.Rule, left any, op string, right any) {
	match, known := nftMatch(rule, left, op, right)
	if !known {
		rule.Opaque = true
		return
	}
	rule.Matches = append(rule.Matches, match)
}

func nftMatch(rule *facts.Rule, left any, op string, right any) (match facts.Match, known bool) {
	negated := op == "!=" || op == "!"
	isEquality := negated || op == "==" || op == "in"
	kind, body := only(left)
	if kind == "concat" || strings.HasPrefix(nftText(right), "@") {
		lookup, known := nftLookup(rule, left, right, false)
		return facts.Match{Field: "set", Lookup: lookup, Negated: negated}, known && isEquality
	}
	var mask any
	if operands := listOf(body); kind == "&" && len(operands) == 2 {
		left, mask = operands[0], operands[1]
	}
	field := nftField(rule, left)
	values, known := nftValues(right)
	match = facts.Match{Field: field, Values: values, Negated: negated}
	switch {
	case field == "" || field == "random" || !known:
		return match, false
	case !isEquality:
		return nftPortBound(field, op, right)
	case field == "tcp-flags":
		return nftFlagsMatch(mask, op, right)
	case strings.HasSuffix(field, "reverse-path"):
		// "missing" is false, and older releases print it as the index 0.
		isMissing := slices.Equal(values, []string{"false"}) || slices.Equal(values, []string{"0"})
		return flagMatch(field, isMissing != negated), isMissing || slices.Equal(values, []string{"true"})
	case field == "status":
		// Other operators compare all of its bits.
		return match, mask == nil && (op == "in" || op == "!")
	case mask != nil:
		match.Mask, known = parseBits(nftText(mask))
		return match, known && match.Mask != 0 && strings.HasSuffix(field, "mark")
	}
	// Without a set, these operators join the states into one value, which no packet has.
	_, isJoined := right.([]any)
	return match, !isJoined || op == "in" || op == "!"
}

// nftPortBound turns a comparison such as "dport > 1024" into a range.
func nftPortBound(field, op string, right any) (match facts.Match, known bool) {
	const lastPort = 65535
	number, isNumber := right.(float64)
	port := int(number)
	bounds, isBound := map[string][2]int{
		"<": {0, port - 1}, "<=": {0, port}, ">": {port + 1, lastPort}, ">=": {port, lastPort},
	}[op]
	match = facts.Match{Field: field, Values: []string{fmt.Sprint(bounds[0], "-", bounds[1])}}
	return match, isNumber && isBound && strings.HasSuffix(field, "port")
}

func nftFlagsMatch(mask any, op string, right any) (match facts.Match, known bool) {
	flagsOf := func(value any) (uint32, bool) {
		isSeparator := func(r rune) bool { return strings.ContainsRune("|, ", r) }
		return tcpFlags(strings.FieldsFunc(nftText(value), isSeparator))
	}
	flags, known := flagsOf(right)
	if op == "in" || op == "!" { // any of them, or none
		match = maskedMatch("tcp-flags", 0, flags)
		match.Negated = op == "in"
		return match, known && mask == nil && flags != 0
	}
	bits, knownMask := allBits, true
	if mask != nil {
		bits, knownMask = flagsOf(mask)
	}
	match = maskedMatch("tcp-flags", flags, bits)
	match.Negated = op == "!="
	return match, known && knownMask && bits != 0
}

// nftField returns the field that an expression reads, or "". It adds the conditions that reading it implies.
func nftField(rule *facts.Rule, expression any) string {
	kind, body := only(expression)
	if kind == "numgen" && nftText(at(body, "offset")) == "0" {
		return "random"
	}
	name := nftText(expression)
	if kind == "payload" {
		addImplied(rule, textAt(body, "protocol"))
	}
	switch name {
	case "tcp dport", "udp dport", "th dport", "tcp sport", "udp sport", "th sport",
		"ip saddr", "ip6 saddr", "ip daddr", "ip6 daddr":
		return textAt(body, "field")
	case "ip protocol", "ip6 nexthdr", "meta l4proto":
		return "protocol"
	case "meta nfproto":
		return "family"
	case "iifname", "iif":
		return "iifname"
	case "oifname", "oif":
		return "oifname"
	case "meta mark", "meta pkttype", "ct state", "ct status", "ct direction":
		return textAt(body, "key")
	case "ct mark":
		return "ct-mark"
	case "tcp flags":
		return "tcp-flags"
	case "ct original ip daddr", "ct original ip6 daddr":
		addImplied(rule, strings.Fields(name)[2])
		return "original-daddr"
	case "ct original proto-dst":
		return "original-dport"
	case "fib daddr type":
		return "daddr-type"
	case "fib saddr type":
		return "saddr-type"
	case "fib saddr . iif oif", "fib saddr . iif check":
		return "reverse-path"
	case "fib saddr . mark . iif oif", "fib saddr . mark . iif check":
		return "marked-reverse-path"
	}
	return ""
}

// addImplied adds the condition that a packet has some header, which nft leaves out of its listing.
func addImplied(rule *facts.Rule, header string) {
	add := func(field, value string) {
		rule.Matches = append(rule.Matches, facts.Match{Field: field, Values: []string{value}})
	}
	switch header {
	case "tcp", "udp", "icmp", "icmpv6", "sctp", "dccp", "udplite", "esp", "ah", "igmp", "gre":
		add("protocol", header)
	case "ip":
		add("family", "ipv4")
	case "ip6":
		add("family", "ipv6")
	}
}
