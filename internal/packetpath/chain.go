package packetpath

import (
	"cmp"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// The verdicts of a facts.Rule, as nftables names them.
const (
	verdictNone   = "" // go on with the next rule
	verdictAccept = "accept"
	verdictDrop   = "drop"
	verdictReject = "reject"
	verdictReturn = "return"
	verdictJump   = "jump"
	verdictGoto   = "goto"
)

// maxDepth ends a loop between chains, which the kernel would not have loaded.
const maxDepth = 64

// place is a rule, and the base chain that has led to it.
type place struct {
	base, chain *facts.Chain
	index       int
}

func (p place) rule() *facts.Rule { return &p.chain.Rules[p.index] }

// id tells the rule from all others.
func (p place) id() string { return ChainName(*p.chain) + "#" + strconv.Itoa(p.index) }

func (p place) String() string { return "\"" + p.rule().Text + "\" in " + ChainName(*p.chain) }

func withoutRules(chain *facts.Chain) facts.Chain {
	bare := *chain
	bare.Rules = nil
	return bare
}

func (w *walker) ruleHop(kind HopKind, at place) Hop {
	return Hop{
		Kind:   kind,
		Where:  ChainName(*at.chain),
		Text:   at.rule().Text,
		Owner:  w.ownerOfRule(at.chain, at.rule()),
		Chain:  withoutRules(at.chain),
		Base:   withoutRules(at.base),
		Number: at.index + 1,
		Handle: at.rule().Handle,
		Zone:   w.zone,
	}
}

// baseChain takes the packet through a chain on a hook. It returns nil if that accepts it.
func (w *walker) baseChain(base *facts.Chain) *Outcome {
	w.zone = ""
	end, accepted := w.chain(base, base, 0)
	if end != nil || accepted {
		return end
	}
	hop := Hop{
		Kind:  HopFilter,
		Where: ChainName(*base),
		Text:  "no rule stops it, and the policy is accept",
		Owner: w.ownerOfRule(base, nil),
		Chain: withoutRules(base),
		Base:  withoutRules(base),
	}
	if base.Policy == verdictDrop {
		hop.Text = "no rule accepts it, and the policy is drop"
		return w.stop(Dropped, hop)
	}
	if base.Type == "" {
		w.add(hop)
	}
	return nil
}

// chain neither ends the leg nor accepts the packet if that returns to the calling chain.
func (w *walker) chain(base, chain *facts.Chain, depth int) (end *Outcome, accepted bool) {
	caller := w.position
	for i := range chain.Rules {
		if w.budget--; w.budget < 0 || depth > maxDepth {
			return new(unsure("the rules have too many branches to follow")), false
		}
		at := place{base: base, chain: chain, index: i}
		w.position = caller
		if !w.applies(at) {
			continue
		}
		verdict, target, end := w.apply(at)
		if end != nil {
			return end, false
		}
		switch verdict {
		case verdictNone:
		case verdictReturn:
			return nil, false
		case verdictJump, verdictGoto:
			end, accepted = w.enter(at, target, depth)
			// Unlike a jump, a goto does not come back to the next rule.
			if end != nil || accepted || verdict == verdictGoto {
				return end, accepted
			}
		default:
			return w.decide(at, verdict)
		}
	}
	return nil, false
}

func (w *walker) enter(from place, target string, depth int) (end *Outcome, accepted bool) {
	chain := w.chains[nameIn(from.chain, target)]
	if chain == nil {
		return new(unsure("the chain " + target + " was not read")), false
	}
	w.position += " " + strconv.Itoa(from.index) + " " + target
	w.zone = cmp.Or(w.zone, w.zoneOf(chain))
	return w.chain(from.base, chain, depth+1)
}

func (w *walker) decide(at place, verdict string) (end *Outcome, accepted bool) {
	switch verdict {
	case verdictDrop:
		return w.stop(Dropped, w.ruleHop(HopFilter, at)), false
	case verdictReject:
		return w.stop(Rejected, w.ruleHop(HopFilter, at)), false
	}
	if at.base.Type != "nat" {
		w.add(w.ruleHop(HopFilter, at))
	}
	return nil, true
}

// applies reports whether the packet meets the conditions of a rule that does anything.
func (w *walker) applies(at place) bool {
	rule := at.rule()
	if rule.Verdict == verdictNone && rule.VerdictMap == nil && len(rule.Actions) == 0 {
		return false
	}
	holds, isRandom := w.matches(at)
	stops := rule.Verdict == verdictDrop || rule.Verdict == verdictReject
	switch {
	case holds == no:
		return false
	case holds == yes && !isRandom:
		return true
	case w.vague && stops: // it can only help to stop the packet
		return false
	case holds == yes || isAffinity(at):
		return w.draw(at.id(), 2) == 1
	}
	w.position += " " + strconv.Itoa(at.index)
	return w.perhaps(at.String() + " has a condition that cannot be evaluated")
}

// isAffinity reports whether a rule sends a client to the endpoint that it had before, which is one more branch.
func isAffinity(at place) bool {
	rule := at.rule()
	inNftables := at.chain.Table == "kube-proxy" && strings.HasPrefix(rule.Target, "endpoint-")
	return inNftables || strings.HasPrefix(rule.Target, "KUBE-SEP-")
}

// apply does what a rule says.
func (w *walker) apply(at place) (verdict, target string, end *Outcome) {
	rule := at.rule()
	for _, action := range rule.Actions {
		switch action.Kind {
		case facts.ActionSetMark:
			if !w.setMark(at, action) {
				return verdictNone, "", nil
			}
		case facts.ActionNoTrack:
			w.untrack(at)
		case facts.ActionDNAT, facts.ActionRedirect, facts.ActionSNAT, facts.ActionMasquerade:
			verdict, end = w.bind(at, action)
			return verdict, "", end
		default:
			return verdictNone, "", w.notModeled(at)
		}
	}
	if rule.VerdictMap == nil {
		return rule.Verdict, rule.Target, nil
	}
	element, known := w.find(at, rule.VerdictMap)
	if !known {
		return verdictNone, "", w.notModeled(at)
	}
	element = cmp.Or(element, &facts.Element{})
	return element.Verdict, element.Target, nil
}

func (w *walker) notModeled(at place) *Outcome {
	hop := w.ruleHop(HopFilter, at)
	w.add(hop)
	return &Outcome{Verdict: Unsure, Cause: &hop, Why: "what " + at.String() + " does is not modeled"}
}

// setMark reports whether the rule goes on. One that reads a connection's mark does not if there is none.
func (w *walker) setMark(at place, action facts.Action) bool {
	ofConnection := &mark{}
	tracked := w.packet.tracking == tracked
	if tracked {
		ofConnection = &w.conn.mark
	}
	to, from := &w.packet.mark, ofConnection
	if action.Field != "mark" {
		to, from = from, to
	}
	readsConnection := (from == ofConnection && action.Copy != 0) || (to == ofConnection && action.Keep != 0)
	if readsConnection && !tracked {
		return false
	}
	changed := mark{
		value:   (to.value & action.Keep) ^ (from.value & action.Copy) ^ action.Flip,
		unknown: (to.unknown & action.Keep) | (from.unknown & action.Copy),
	}
	if changed != *to {
		*to = changed
		w.note(action.Field, changed)
		w.add(w.ruleHop(HopMark, at))
	}
	return true
}
