package packetpath

import (
	"cmp"
	"net/netip"
)

// The flags of the TCP packets in a Path.
const (
	flagSYN = 2
	flagPSH = 8
	flagACK = 16
)

// The legs of a Path.
const (
	legRequest = iota
	legReply
	legData
)

const loopback = "lo"

// walker takes one connection through a namespace. Its steps return nil to go on, or the end of the leg.
type walker struct {
	*Model
	*choices
	given   Packet
	packet  packet
	conn    *connection // the entry in conntrack, if there is one
	hops    []Hop
	zone    string // the first of firewalld's in this base chain
	vague   bool   // it is Blocks that asks, so an empty link or address could be any
	sample  Sample // what Blocks asks about
	isInput bool   // Blocks asks about the input hook, so the destination is local
}

// packet is one on its way.
type packet struct {
	tuple
	ipv6         bool
	flags        uint32
	size         int
	dontFragment bool
	mark         mark
	tracking     tracking

	in, out         string // as rules see them
	inPort, outPort string // a bridge's, or "" if not known
	viaBridge       bool   // br_netfilter has seen it
	bridged         bool   // it is passed from port to port
	route           route
}

type tuple struct{ source, destination endpoint }

func (t tuple) reversed() tuple { return tuple{source: t.destination, destination: t.source} }

// endpoint is an address and a port, which may be one of those below.
type endpoint struct {
	addr netip.Addr
	port int
}

const (
	ephemeralPort = 0
	randomPort    = -1 // chosen by NAT
)

func endpointOf(given netip.AddrPort) endpoint {
	return endpoint{addr: given.Addr(), port: int(given.Port())}
}

func (e endpoint) addrPort() netip.AddrPort {
	return netip.AddrPortFrom(e.addr, uint16(max(e.port, 0)))
}

// String leaves out a port that is not known.
func (e endpoint) String() string {
	if e.port <= 0 {
		return e.addr.String()
	}
	return e.addrPort().String()
}

// mark is that of a packet or a connection. Only some of its bits may be known.
type mark struct{ value, unknown uint32 }

func isUnicast(addr netip.Addr) bool {
	isLinkLocal6 := addr.Is6() && addr.IsLinkLocalUnicast()
	isBroadcast := addr == netip.AddrFrom4([4]byte{255, 255, 255, 255})
	isSpecial := addr.IsUnspecified() || addr.IsMulticast() || addr.Is4In6() || addr.Zone() != ""
	return addr.IsValid() && !isSpecial && !isLinkLocal6 && !isBroadcast
}

// connection walks the request, and then each leg whose predecessor got through.
func (w *walker) connection() Path {
	given := w.given
	first := packet{
		tuple:        tuple{source: endpointOf(given.Source), destination: endpointOf(given.Destination)},
		ipv6:         given.Destination.Addr().Is6(),
		size:         given.Size,
		dontFragment: given.DontFragment || given.Protocol == TCP,
		mark:         mark{value: given.Mark},
	}
	if given.Protocol == TCP {
		first.flags = flagSYN
		first.size = 0
	}
	path := Path{Request: w.walkLeg(legRequest, first, given.In, &first.source)}
	path.entry = cmp.Or(w.link(given.In).Master, given.In)
	if !path.Request.Outcome.Passes() {
		return path
	}

	arrived := w.packet
	reply := packet{tuple: arrived.reversed(), ipv6: first.ipv6, flags: flagSYN | flagACK}
	back := path.Request.Outcome.Link
	if back != "" && arrived.outPort != "" {
		back = arrived.outPort
	}
	path.Reply = new(w.walkLeg(legReply, reply, back, new(endpoint)))
	w.checkTranslatedBack(path.Reply, first.reversed())
	if given.Protocol != TCP || !path.Outcome().Passes() {
		return path
	}

	data := first
	data.flags = flagPSH | flagACK
	data.size = given.Size
	path.Data = new(w.walkLeg(legData, data, given.In, new(endpoint)))
	return path
}

// walkLeg takes a packet from the link in, or from a local socket. It stores the source that such a socket gets.
func (w *walker) walkLeg(leg int, p packet, in string, source *endpoint) Leg {
	w.leg = leg
	w.packet = p
	w.hops = nil
	w.note("leg", leg)
	var end *Outcome
	if in != "" {
		end = w.receive(in)
	} else if end = w.connect(); end == nil {
		*source = w.packet.source
		end = w.send()
	}
	end.Source = w.packet.source.addrPort()
	end.Destination = w.packet.destination.addrPort()
	end.Mark = w.packet.mark.value
	w.note(*source, w.packet.tuple, end.Link, end.NextHop)
	return Leg{Hops: w.hops, Outcome: *end}
}

// checkTranslatedBack fails a reply that gets through, but with addresses that its receiver does not expect.
func (w *walker) checkTranslatedBack(reply *Leg, expected tuple) {
	got := w.packet
	if !reply.Outcome.Passes() || got.tuple == expected {
		return
	}
	cause := Hop{
		Kind:  HopNAT,
		Where: "conntrack",
		Text: "the reply goes from " + got.source.String() + " to " + got.destination.String() +
			", but is expected from " + expected.source.String() + " to " + expected.destination.String(),
		From:  got.source.addrPort(),
		To:    expected.source.addrPort(),
		Stops: Dropped,
	}
	if got.bridged && !got.viaBridge {
		cause.Kind = HopSetting
		cause.Where = bridgeSysctl(got.ipv6)
		cause.Text = "0, so " + cause.Text
		if !w.routing.BridgeNetfilter {
			cause.Text = "br_netfilter is not loaded, and it is " + cause.Text
		}
	}
	reply.Hops = append(reply.Hops, cause)
	reply.Outcome.Verdict = Dropped
	reply.Outcome.Cause = &cause
}

func (w *walker) add(hop Hop) { w.hops = append(w.hops, hop) }

// stop ends the leg at a hop.
func (w *walker) stop(verdict Verdict, hop Hop) *Outcome {
	hop.Stops = verdict
	w.add(hop)
	return &Outcome{Verdict: verdict, Cause: &hop}
}

func unsure(why string) Outcome { return Outcome{Verdict: Unsure, Why: why} }

// mayEscape ends the leg in the worlds in which something that is not modeled takes the packet. The others go on, and
// show what would happen without it.
func (w *walker) mayEscape(why string) *Outcome {
	if w.perhaps(why) {
		return new(unsure(why))
	}
	return nil
}

// inTurn takes steps until one ends the leg.
func inTurn(steps ...func() *Outcome) *Outcome {
	for _, step := range steps {
		if end := step(); end != nil {
			return end
		}
	}
	return nil
}
