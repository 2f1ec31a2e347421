//go:build e2e

package packets

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/packetpath"
)

// trial is one connection, in the model and for real.
type trial struct {
	connection
	paths []packetpath.Path
	observation
	counted map[string]bool // for each cause that has a counter, whether that went up
}

func (c connection) packet(f family) packetpath.Packet {
	packet := packetpath.Packet{
		Protocol:     c.protocol,
		Destination:  netip.AddrPortFrom(f.addr(c.destination), uint16(c.port)),
		In:           c.from,
		Size:         c.size,
		DontFragment: c.dontFragment,
		BridgePorts:  map[netip.Addr]string{f.addr("10.244.0.2"): "vetha", f.addr("10.244.0.3"): "vethb"},
	}
	if c.source != "" { // like a caller, the model does not know the port
		packet.Source = netip.AddrPortFrom(f.addr(c.source), 0)
	}
	return packet
}

func legsOf(path packetpath.Path) []*packetpath.Leg {
	legs := []*packetpath.Leg{&path.Request, path.Reply, path.Data}
	return slices.DeleteFunc(legs, func(leg *packetpath.Leg) bool { return leg == nil })
}

// lastOutcome is that of the leg with which a path ends.
func lastOutcome(path packetpath.Path) packetpath.Outcome {
	legs := legsOf(path)
	return legs[len(legs)-1].Outcome
}

func causesOf(outcome packetpath.Outcome) []packetpath.Hop {
	if !outcome.Stopped() {
		return nil
	}
	return append([]packetpath.Hop{*outcome.Cause}, outcome.Alternatives...)
}

func keyOf(cause packetpath.Hop) string { return fmt.Sprint(cause.Where, cause.Number, cause.Text) }

func (s *sender) trial(model *packetpath.Model, c connection) trial {
	t := trial{connection: c, paths: model.Walk(c.packet(s.family)), counted: map[string]bool{}}
	wentUp := map[string]func() bool{}
	for _, path := range t.paths {
		for _, cause := range causesOf(lastOutcome(path)) {
			if wentUp[keyOf(cause)] != nil || escapesCounting(c, path, cause) {
				continue
			}
			if read := s.counter(cause); read != nil {
				before := read()
				wentUp[keyOf(cause)] = func() bool { return read() > before }
			}
		}
	}
	t.observation = s.try(c)
	for key, check := range wentUp {
		t.counted[key] = check()
	}
	s.hangUp()
	return t
}

// escapesCounting knows two drops that the kernel's statistics leave out: of a packet that is too large for its
// own sender, and of one that br_netfilter routes after DNAT.
func escapesCounting(c connection, path packetpath.Path, cause packetpath.Hop) bool {
	legs := legsOf(path)
	hops := legs[len(legs)-1].Hops
	routedByBridge := strings.HasPrefix(hops[0].Link, "veth") && slices.ContainsFunc(hops, isNAT)
	return (cause.Kind == packetpath.HopMTU && c.from == "") || (cause.Kind == packetpath.HopSetting && routedByBridge)
}

func isNAT(hop packetpath.Hop) bool { return hop.Kind == packetpath.HopNAT }

// contradiction says how what happened differs from a path, or is "".
func (t trial) contradiction(path packetpath.Path) string {
	for i, leg := range legsOf(path) {
		if leg.Outcome.Verdict == packetpath.Unsure || !t.sent[i] {
			return ""
		}
		if problem := t.legContradiction(i, leg.Outcome); problem != "" {
			return []string{"request", "reply", "data"}[i] + ": " + problem
		}
	}
	return ""
}

func (t trial) legContradiction(leg int, outcome packetpath.Outcome) string {
	got := t.arrival(leg)
	if outcome.Passes() {
		return misdelivery(got, outcome)
	}
	problem := ""
	for _, cause := range causesOf(outcome) {
		if problem = t.causeContradiction(leg, cause, outcome); problem == "" {
			break
		}
	}
	return problem
}

func misdelivery(got *sighting, outcome packetpath.Outcome) string {
	if got == nil {
		return "it was lost"
	}
	link := got.at
	if strings.HasPrefix(link, "veth") {
		link = bridge
	}
	isSame := func(actual, modeled netip.AddrPort) bool {
		return actual.Addr() == modeled.Addr() && (modeled.Port() == 0 || actual.Port() == modeled.Port())
	}
	if link != outcome.Link || !isSame(got.source, outcome.Source) || !isSame(got.destination, outcome.Destination) {
		return fmt.Sprintf("it got to %q, from %s to %s", got.at, got.source, got.destination)
	}
	return ""
}

func (t trial) causeContradiction(leg int, cause packetpath.Hop, outcome packetpath.Outcome) string {
	got := t.arrival(leg)
	if cause.To.IsValid() { // the reply arrives, but is not translated back
		outcome.Source = cause.From
		if len(outcome.Alternatives) > 0 && got != nil && got.source.Addr() == cause.From.Addr() {
			return ""
		}
		return misdelivery(got, outcome)
	}
	// Once it is told, TCP sends the same data in smaller packets.
	sentAgain := leg == data && cause.Kind == packetpath.HopMTU && t.wasRefused()
	if got != nil && !sentAgain {
		return fmt.Sprintf("it got to %q", got.at)
	}
	if wentUp, hasCounter := t.counted[keyOf(cause)]; hasCounter && !wentUp {
		return "it was lost, but not counted by what is blamed"
	}
	if leg == request && cause.Stops == packetpath.Dropped && t.wasRefused() {
		return "the client was told"
	}
	return ""
}

func (t trial) wasRefused() bool {
	return slices.ContainsFunc(t.seen, func(s sighting) bool {
		return s.kind == refusal && s.at == t.from && !s.outgoing
	})
}

func (t trial) String() string {
	text := lines{fmt.Sprintf("%+v, sent %v, counted %v", t.connection, t.sent, t.counted)}
	for _, s := range t.seen {
		text.add("  seen at %q: kind %d, outgoing %t, %s to %s, %d bytes",
			s.at, s.kind, s.outgoing, s.source, s.destination, s.size)
	}
	for _, path := range t.paths {
		text.add("  path: %s", t.contradiction(path))
		for _, leg := range legsOf(path) {
			for _, hop := range slices.Concat(leg.Hops, leg.Outcome.Alternatives) {
				text.add("      %s: %s", hop.Where, hop.Text)
			}
			o := leg.Outcome
			text.add("    %s %s %s to %s %s", o.Verdict, o.Link, o.Source, o.Destination, o.Why)
		}
	}
	return text.String()
}
