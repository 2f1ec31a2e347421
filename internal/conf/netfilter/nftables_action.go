package netfilter

import (
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
)

// addNftAction adds a statement that changes a packet. One that it does not know may do anything.
func addNftAction(rule *facts.Rule, kind string, body any) {
	var action facts.Action
	known := false
	switch kind {
	case "notrack":
		action, known = facts.Action{Kind: facts.ActionNoTrack}, true
	case "dnat", "snat", "redirect", "masquerade":
		action, known = nftTranslation(rule, facts.ActionKind(kind), body)
	case "mangle":
		key := nftText(at(body, "key"))
		harmless := []string{
			"tcp option maxseg size", "meta nftrace", "meta priority", "ip dscp", "ip6 dscp", "ct helper",
		}
		if slices.Contains(harmless, key) {
			return
		}
		action, known = nftMark(key, at(body, "value"))
		action.Kind = facts.ActionSetMark
		action.Field = map[string]string{"meta mark": "mark", "ct mark": "ct-mark"}[key]
		known = known && action.Field != ""
	}
	if !known {
		action = facts.Action{Kind: facts.ActionUnknown}
	}
	rule.Actions = append(rule.Actions, action)
}

func nftTranslation(rule *facts.Rule, kind facts.ActionKind, body any) (action facts.Action, known bool) {
	addImplied(rule, textAt(body, "family"))
	action = facts.Action{Kind: kind, RandomPort: hasFlag(body, "random") || hasFlag(body, "fully-random")}
	changesSource := kind == facts.ActionSNAT || kind == facts.ActionMasquerade
	if hasFlag(body, "netmap") || at(body, "type_flags") != nil || (action.RandomPort && !changesSource) {
		return action, false
	}
	if port := at(body, "port"); port != nil {
		number, isNumber := port.(float64)
		if !isNumber {
			return action, false
		}
		action.Port = int(number)
	}
	to := at(body, "addr")
	if lookup := at(to, "map"); lookup != nil {
		action.Map, known = nftLookup(rule, at(lookup, "key"), at(lookup, "data"), true)
		return action, known
	}
	if to == nil {
		return action, true
	}
	action.Address = nftText(to)
	_, err := netip.ParseAddr(action.Address)
	return action, err == nil
}

// nftMark reduces an expression of the two marks and of numbers to what an Action keeps, copies and flips.
func nftMark(key string, value any) (action facts.Action, known bool) {
	op, body := only(value)
	operands := listOf(body)
	if len(operands) != 2 {
		switch text := nftText(value); text {
		case key:
			return facts.Action{Keep: allBits}, true
		case "meta mark", "ct mark":
			return facts.Action{Copy: allBits}, true
		default:
			action.Flip, known = parseBits(text)
			return action, known
		}
	}
	action, known = nftMark(key, operands[0])
	bits, isNumber := parseBits(nftText(operands[1]))
	switch op {
	case "&":
		action = facts.Action{Keep: action.Keep & bits, Copy: action.Copy & bits, Flip: action.Flip & bits}
	case "|":
		action = facts.Action{Keep: action.Keep &^ bits, Copy: action.Copy &^ bits, Flip: action.Flip | bits}
	case "^":
		action.Flip ^= bits
	default:
		known = false
	}
	return action, known && isNumber
}
