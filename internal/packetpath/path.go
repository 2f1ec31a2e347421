package packetpath

import (
	"cmp"
	"net/netip"

	"kdoctor/internal/facts"
)

// Path is one way that a connection can take.
type Path struct {
	Request Leg
	// Reply is nil unless the request got through. If that left by a link, the reply comes in on the same one.
	Reply *Leg
	// Data is a later packet in the request's direction. It is nil unless a TCP reply got through.
	Data *Leg

	entry string // the link on which the request came in, or its bridge; "" for a local one
}

// Outcome is that of the first leg that does not get through, or else the request's. It is Unsure if
// the reply does not go back the way that the request came, since the sender may or may not be reached on another.
func (p Path) Outcome() Outcome {
	for _, leg := range []*Leg{&p.Request, p.Reply, p.Data} {
		if leg != nil && !leg.Outcome.Passes() {
			return leg.Outcome
		}
	}
	if p.Reply == nil || p.Reply.Outcome.Link == p.entry {
		return p.Request.Outcome
	}
	astray := unsure("the reply leaves by " + cmp.Or(p.Reply.Outcome.Link, loopback) +
		", but the request came by " + cmp.Or(p.entry, loopback))
	for i, hop := range p.Reply.Hops {
		if hop.Kind == HopRoute {
			astray.Cause = &p.Reply.Hops[i]
		}
	}
	return astray
}

// Leg is the way of one packet through the namespace.
type Leg struct {
	Hops    []Hop
	Outcome Outcome
}

// Verdict is how a leg ends.
type Verdict string

// The verdicts.
const (
	Delivered Verdict = "delivered"
	Leaves    Verdict = "leaves"
	Dropped   Verdict = "dropped"  // silently
	Rejected  Verdict = "rejected" // the sender is told, unless that answer is lost too
	Unsure    Verdict = "unsure"
)

// Outcome is the end of a leg.
type Outcome struct {
	Verdict Verdict
	// Source and Destination are those at the end, after NAT. A port of 0 is not known.
	Source, Destination netip.AddrPort
	Mark                uint32

	// Of a packet that leaves.
	Link    string
	NextHop netip.Addr // the gateway, or else the destination
	MTU     int

	// Cause is what drops or rejects the packet. With Unsure, it is what may do so, if there is such a thing.
	Cause *Hop
	// Alternatives may stop the packet before Cause does. It is stopped either way.
	Alternatives []Hop
	Why          string // of Unsure
}

// Passes reports whether the packet is certain to get through the namespace.
func (o Outcome) Passes() bool { return o.Verdict == Delivered || o.Verdict == Leaves }

// Stopped reports whether the packet is certain not to.
func (o Outcome) Stopped() bool { return o.Verdict == Dropped || o.Verdict == Rejected }

// HopKind is what decides at a Hop.
type HopKind string

// The kinds of hops.
const (
	HopLink    HopKind = "link"    // the packet comes in, crosses a bridge or goes out; or the link is down
	HopRoute   HopKind = "route"   // a route, a policy rule, or the lack of a route
	HopNAT     HopKind = "nat"     // a translation, or its reverse
	HopFilter  HopKind = "filter"  // a rule or a policy that accepts, drops or rejects
	HopMark    HopKind = "mark"    // a rule that sets a mark
	HopNoTrack HopKind = "notrack" // a rule that turns connection tracking off
	HopSetting HopKind = "setting" // a sysctl, or a bridge port's option
	HopMTU     HopKind = "mtu"
)

// Hop is one decision about a packet. Its texts come from the machine, so escape them for a terminal.
type Hop struct {
	Kind HopKind
	// Where is the place as its tool names it, such as "iptables FORWARD", "nft inet firewalld filter_INPUT",
	// "table main", or a sysctl's key.
	Where string
	// Text is the rule, the route or the value.
	Text  string
	Owner Owner
	// Stops is Dropped or Rejected if the packet ends here, and otherwise empty.
	Stops Verdict

	// Of a firewall's rule. The chains are without their rules.
	Chain  facts.Chain // the one that has the rule
	Base   facts.Chain // the one on the hook, which leads there
	Number int         // the rule's position in Chain, from 1; 0 for the policy
	Handle int         // nft's
	Zone   string      // the zone of firewalld that a packet for this machine has entered

	// Of a route. Route is nil if a policy rule decides by itself, and both are if there is no route.
	Route      *facts.TableRoute
	PolicyRule *facts.PolicyRule

	From, To netip.AddrPort // of a translation
	Link     string         // of a link, a route, an MTU, or a link's setting
	MTU      int
}

// Owner is the program that has likely made a rule or a route. It is empty if nothing tells.
type Owner string

// The owners.
const (
	Firewalld     Owner = "firewalld"
	Ufw           Owner = "ufw"
	Docker        Owner = "Docker"
	VPN           Owner = "a VPN"
	KubeProxy     Owner = "kube-proxy"
	Kubelet       Owner = "the kubelet"
	NetworkPolicy Owner = "a NetworkPolicy engine"
	CNIPlugin     Owner = "the CNI plugin"
	Fail2ban      Owner = "fail2ban"
	Libvirt       Owner = "libvirt"
	ServiceMesh   Owner = "a service mesh"
)
