package packetpath

import (
	"cmp"
	"fmt"
	"slices"

	"kdoctor/internal/facts"
)

// The hooks of netfilter.
const (
	Prerouting  = "prerouting"
	Input       = "input"
	Forward     = "forward"
	Output      = "output"
	Postrouting = "postrouting"
)

// The priorities at which the kernel tracks and translates.
const (
	priorityConntrack = -200
	priorityDNAT      = -100
	prioritySNAT      = 100
)

type hookOf struct {
	hook string
	ipv6 bool
}

// stage is something that is registered on a hook: a base chain, conntrack, or NAT with all its chains.
type stage struct {
	priority int
	chain    *facts.Chain
	isNAT    bool
	nat      []*facts.Chain
	changes  bool // it can do more to a packet than stop it
}

func (s stage) String() string {
	switch {
	case s.chain != nil:
		return ChainName(*s.chain)
	case s.isNAT:
		return "NAT"
	}
	return "conntrack"
}

// changesDestination reports whether NAT on a hook is of the destination, and not of the source.
func changesDestination(hook string) bool { return hook == Prerouting || hook == Output }

func (m *Model) addStages(ipv6 bool) {
	nat := map[string][]*facts.Chain{}
	changing := map[*facts.Chain]bool{}
	add := func(hook string, s stage) { m.hooks[hookOf{hook, ipv6}] = append(m.hooks[hookOf{hook, ipv6}], s) }
	for i := range m.firewall.Value.Chains {
		chain := &m.firewall.Value.Chains[i]
		if !inFamily(chain, ipv6) {
			continue
		}
		m.tracks[ipv6] = m.tracks[ipv6] || slices.ContainsFunc(chain.Rules, translates)
		switch {
		case !isActive(chain):
		case chain.Type == "nat":
			nat[chain.Hook] = append(nat[chain.Hook], chain)
		default:
			add(chain.Hook, stage{priority: chain.Priority, chain: chain, changes: m.changes(chain, changing)})
		}
	}
	// A NAT chain's own priority counts only among NAT chains.
	for _, hook := range []string{Prerouting, Input, Output, Postrouting} {
		priority := prioritySNAT
		if changesDestination(hook) {
			priority = priorityDNAT
			add(hook, stage{priority: priorityConntrack, changes: true})
		}
		add(hook, stage{priority: priority, isNAT: true, nat: nat[hook], changes: true})
	}
}

// isActive reports whether a chain is on a hook and can do anything there.
func isActive(chain *facts.Chain) bool {
	return chain.Hook != "" && (len(chain.Rules) > 0 || chain.Policy == verdictDrop)
}

// changes reports whether a chain, or one that it leads to, has an action.
func (m *Model) changes(chain *facts.Chain, known map[*facts.Chain]bool) bool {
	if result, found := known[chain]; found || chain == nil {
		return result
	}
	known[chain] = false // which ends a loop
	leadsToChange := func(e facts.Element) bool { return m.changes(m.chains[nameIn(chain, e.Target)], known) }
	known[chain] = slices.ContainsFunc(chain.Rules, func(rule facts.Rule) bool {
		targets := []facts.Element{{Target: rule.Target}}
		if rule.VerdictMap != nil {
			targets, _ = m.elementsOf(chain, rule.VerdictMap)
		}
		return len(rule.Actions) > 0 || slices.ContainsFunc(targets, leadsToChange)
	})
	return known[chain]
}

// on returns a hook as a step.
func (w *walker) on(hook string) func() *Outcome { return func() *Outcome { return w.hook(hook) } }

// hook takes the packet through all that is on a hook. An accept ends only its own base chain.
func (w *walker) hook(hook string) *Outcome {
	end := w.inOrder(hook, w.hooks[hookOf{hook, w.packet.ipv6}], func(s stage) (*Outcome, bool) {
		switch {
		case s.isNAT:
			return w.translate(hook, s.nat), false
		case s.chain == nil:
			return w.track(), false
		}
		before := w.packet.mark
		if end := w.baseChain(s.chain); end != nil {
			return end, false
		}
		if s.chain.Type == "route" && w.packet.mark != before {
			return w.routeOutput(Dropped), false
		}
		return nil, false
	})
	w.position = "after " + hook
	return end
}

// inOrder runs stages by priority, until one ends the leg or is the last to count. Those of equal priority run in
// an order that the kernel does not tell, so each is tried where it can matter.
func (w *walker) inOrder(place string, stages []stage, run func(stage) (end *Outcome, last bool)) *Outcome {
	left := slices.Clone(stages)
	slices.SortStableFunc(left, func(a, b stage) int { return cmp.Compare(a.priority, b.priority) })
	for len(left) > 0 {
		equal := 1
		for equal < len(left) && left[equal].priority == left[0].priority {
			equal++
		}
		next := 0
		w.position = fmt.Sprint(place, left)
		orderMatters := slices.ContainsFunc(left[:equal], func(s stage) bool { return s.changes })
		if equal > 1 && orderMatters {
			why := fmt.Sprintf("%s and %s have the same priority, so either may be first", left[0], left[1])
			next = w.oneOf(equal, why)
		}
		current := left[next]
		left = slices.Delete(left, next, next+1)
		w.position = fmt.Sprint(place, current, left)
		end, last := run(current)
		if end != nil && end.Stopped() && !orderMatters {
			return w.withEquals(*end, left[:equal-1], run)
		}
		if end != nil || last {
			return end
		}
	}
	return nil
}

// withEquals adds what else stops the packet at the same priority, and so may be first.
func (w *walker) withEquals(end Outcome, equals []stage, run func(stage) (*Outcome, bool)) *Outcome {
	hops := slices.Clip(w.hops)
	for _, s := range equals {
		w.note(end.Cause.Where, end.Cause.Number, len(end.Alternatives), s)
		if other, _ := run(s); other != nil && other.Stopped() {
			end = withAlternatives(end, *other)
		}
	}
	w.hops = hops
	return &end
}
