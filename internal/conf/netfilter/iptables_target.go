package netfilter

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// setIptablesTarget reads -j or -g, and the target's own options.
func setIptablesTarget(rule *facts.Rule, head option, given options, chains map[string]int) {
	target := head.value()
	_, isChain := chains[target]
	switch {
	case isChain && head.name == "-g":
		rule.Verdict, rule.Target = "goto", target
	case isChain:
		rule.Verdict, rule.Target = "jump", target
	case slices.Contains([]string{"ACCEPT", "DROP", "REJECT", "RETURN"}, target):
		rule.Verdict = strings.ToLower(target)
	case isHarmlessTarget(target):
	case target == "CT" && onlySetsHelper(given):
	default:
		action, known := iptablesAction(target, given)
		if !known {
			action = facts.Action{Kind: facts.ActionUnknown}
		}
		rule.Actions = append(rule.Actions, action)
	}
}

// isHarmlessTarget reports whether a target changes nothing about where a packet goes.
func isHarmlessTarget(target string) bool {
	return slices.Contains([]string{
		"LOG", "NFLOG", "TRACE", "AUDIT", "CHECKSUM", "CLASSIFY", "TCPMSS", "DSCP", "TOS", "SECMARK", "CONNSECMARK",
	}, target)
}

func onlySetsHelper(given options) bool { return len(given) == 1 && given.has("--helper") }

func iptablesAction(target string, given options) (action facts.Action, known bool) {
	randomPort := given.has("--random") || given.has("--random-fully")
	switch target {
	case "NOTRACK", "CT":
		return facts.Action{Kind: facts.ActionNoTrack}, target == "NOTRACK" || given.has("--notrack")
	case "MARK":
		return iptablesMark("mark", given)
	case "CONNMARK":
		return iptablesConnmark(given)
	case "DNAT":
		to, _ := given.get("--to-destination")
		action, known = translationTo(facts.ActionDNAT, to)
		return action, known && !randomPort
	case "REDIRECT":
		to, hasPort := given.get("--to-ports")
		port, err := strconv.Atoi(to)
		return facts.Action{Kind: facts.ActionRedirect, Port: port}, (err == nil || !hasPort) && !randomPort
	case "SNAT":
		to, _ := given.get("--to-source")
		action, known = translationTo(facts.ActionSNAT, to)
		action.RandomPort = randomPort
		return action, known
	case "MASQUERADE":
		return facts.Action{Kind: facts.ActionMasquerade, RandomPort: randomPort}, !given.has("--to-ports")
	}
	return facts.Action{}, false
}

// translationTo reads ADDRESS, ADDRESS:PORT or :PORT. It does not know ranges.
func translationTo(kind facts.ActionKind, to string) (action facts.Action, known bool) {
	if both, err := netip.ParseAddrPort(to); err == nil {
		return facts.Action{Kind: kind, Address: both.Addr().String(), Port: int(both.Port())}, true
	}
	if addr, err := netip.ParseAddr(strings.Trim(to, "[]")); err == nil {
		return facts.Action{Kind: kind, Address: addr.String()}, true
	}
	portText, onlyPort := strings.CutPrefix(to, ":")
	port, err := strconv.Atoi(portText)
	return facts.Action{Kind: kind, Port: port}, onlyPort && err == nil
}

// iptablesMark reads --set-xmark, as which iptables-save prints every way to set a mark.
func iptablesMark(field string, given options) (action facts.Action, known bool) {
	text, _ := given.get("--set-xmark")
	value, mask, valid := markAndMask(text)
	return facts.Action{Kind: facts.ActionSetMark, Field: field, Keep: ^mask, Flip: value}, valid && len(given) == 1
}

func iptablesConnmark(given options) (action facts.Action, known bool) {
	packetText, _ := given.get("--nfmask")
	connectionText, _ := given.get("--ctmask")
	ofPacket, validPacket := parseBits(packetText)
	ofConnection, validConnection := parseBits(connectionText)
	known = validPacket && validConnection && len(given) == 3 // a further option shifts the bits
	switch {
	case given.has("--save-mark"):
		return facts.Action{Kind: facts.ActionSetMark, Field: "ct-mark", Keep: ^ofConnection, Copy: ofPacket}, known
	case given.has("--restore-mark"):
		return facts.Action{Kind: facts.ActionSetMark, Field: "mark", Keep: ^ofPacket, Copy: ofConnection}, known
	}
	return iptablesMark("ct-mark", given)
}
