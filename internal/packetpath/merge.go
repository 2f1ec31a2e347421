package packetpath

import (
	"slices"
)

// world is one walk, with the answers that led to it.
type world struct {
	path   Path
	doubts []doubt
	draws  map[string]int
}

// merge returns a path for each random branch. That is sure as far as all worlds agree that the branch can meet.
func merge(worlds []world) (paths []Path) {
	// The world with the fewest doubts speaks for the others.
	slices.SortStableFunc(worlds, func(a, b world) int { return len(a.doubts) - len(b.doubts) })
	covered := make([]bool, len(worlds))
	for i, first := range worlds {
		if covered[i] {
			continue
		}
		var others []world
		for j, other := range worlds {
			if j != i && sameLuck(first.draws, other.draws) {
				others = append(others, other)
				covered[j] = true
			}
		}
		path := agreed(first, others)
		if !slices.ContainsFunc(paths, func(known Path) bool { return samePath(known, path) }) {
			paths = append(paths, path)
		}
	}
	return paths
}

// sameLuck reports whether no draw tells two worlds apart.
func sameLuck(a, b map[string]int) bool {
	for place, answer := range a {
		if other, drawn := b[place]; drawn && other != answer {
			return false
		}
	}
	return true
}

func (p *Path) legs() []*Leg {
	return slices.DeleteFunc([]*Leg{&p.Request, p.Reply, p.Data}, func(leg *Leg) bool { return leg == nil })
}

// agreed ends the path of first at the leg on which another world differs.
func agreed(first world, others []world) Path {
	var legs []*Leg
	for i, own := range first.path.legs() {
		leg := *own
		legs = append(legs, &leg)
		for _, other := range others {
			theirs := other.path.legs()
			if leg.Outcome.Verdict == Unsure || i >= len(theirs) {
				break
			}
			leg.Outcome = combined(leg.Outcome, theirs[i].Outcome, whyOther(first, other, i))
		}
		if !leg.Outcome.Passes() {
			break
		}
	}
	legs = append(legs, nil, nil)
	return Path{Request: *legs[legRequest], Reply: legs[legReply], Data: legs[legData], entry: first.path.entry}
}

// whyOther returns the last doubt that sets two worlds apart by the end of a leg.
func whyOther(first, other world, leg int) string {
	for _, d := range slices.Backward(slices.Concat(first.doubts, other.doubts)) {
		if d.leg <= leg {
			return d.why
		}
	}
	return "it depends on chance"
}

func combined(own, other Outcome, why string) Outcome {
	switch {
	case own.Stopped() && other.Stopped():
		return withAlternatives(own, other)
	case sameEnd(own, other):
		return own
	case other.Verdict == Unsure && other.Why != why:
		why += ", and then " + other.Why
	}
	result := unsure(why)
	result.Cause = own.Cause
	if result.Cause == nil {
		result.Cause = other.Cause
	}
	return result
}

// withAlternatives adds the causes of other to those of own.
func withAlternatives(own, other Outcome) Outcome {
	for _, cause := range append([]Hop{*other.Cause}, other.Alternatives...) {
		isSame := func(known Hop) bool { return sameHop(known, cause) }
		if !isSame(*own.Cause) && !slices.ContainsFunc(own.Alternatives, isSame) {
			own.Alternatives = append(slices.Clip(own.Alternatives), cause)
		}
	}
	return own
}

func sameHop(a, b Hop) bool { return a.Where == b.Where && a.Number == b.Number && a.Text == b.Text }

func sameEnd(a, b Outcome) bool {
	sameAddresses := a.Source == b.Source && a.Destination == b.Destination
	return a.Verdict == b.Verdict && sameAddresses && a.Link == b.Link && a.NextHop == b.NextHop
}

// samePath goes by the outcomes, since a branch that changes none is of no interest.
func samePath(a, b Path) bool {
	return slices.EqualFunc(a.legs(), b.legs(), func(a, b *Leg) bool {
		first, second := a.Outcome, b.Outcome
		return sameEnd(first, second) && (!first.Stopped() || sameHop(*first.Cause, *second.Cause))
	})
}
