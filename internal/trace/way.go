package trace

import (
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/packetpath"
)

// way is what the model of the kernel says about the connection.
type way struct {
	hops       []Hop
	path       packetpath.Path    // through the node
	end        packetpath.Outcome // of its request; the zero value if the packet is not followed there
	doubt      string             // why the model is unsure, if it is
	policyRule *packetpath.Hop    // a policy engine's, which stops the packet
}

// walk is one packet in one network namespace.
type walk struct {
	place
	network  facts.Fact[facts.Network]
	firewall facts.Fact[facts.Firewall]
	packet   packetpath.Packet
	endpoint netip.AddrPort // the one that was examined, if the packet is for a Service
	carrying string         // what to call the outer packets of a tunnel, which get no reply
}

// path picks, of a Service's branches, the one to that endpoint.
func (w walk) path() packetpath.Path {
	paths := packetpath.New(w.network, w.firewall).Walk(w.packet)
	chosen := slices.IndexFunc(paths, func(p packetpath.Path) bool {
		return p.Request.Outcome.Destination == w.endpoint
	})
	if w.carrying != "" {
		return packetpath.Path{Request: paths[0].Request}
	}
	return paths[max(chosen, 0)]
}

func (e *explainer) noRouteInPod() Hop {
	return fail(KindRoute, NoRoute, "Pod %s has no route to %s", e.Source.Key(), e.Address.Addr()).
		with("its routing table", "%s", e.Route.Error).
		with("its addresses", "%s", joinAddresses(e.Source.Addresses)).
		advise("The CNI plugin sets a pod's routes when the pod starts. It must give it a default route, " +
			"and an address of the target's family.")
}

func joinAddresses(addresses []netip.Addr) string {
	var texts []string
	for _, addr := range addresses {
		texts = append(texts, addr.String())
	}
	return joinOrNone(texts)
}

// follow walks the packet out of its pod, through the node, and into a pod of this node.
func (e *explainer) follow() way {
	var w way
	route := e.Route.Value
	packet := packetpath.Packet{
		Protocol:    string(e.Protocol),
		Source:      netip.AddrPortFrom(route.Source, e.Attempt.From.Port()),
		Destination: e.Address,
	}
	if !e.Source.HostNetwork {
		if e.stoppedInside(&w, &e.Source, packet) || route.Local {
			return w
		}
		if route.HostLink == "" {
			e.giveUp(&w, "the pod's "+route.Interface+" is not a veth of this node", nil)
			return w
		}
		packet.In = route.HostLink
	}
	peer := &e.Peer.Pod.Value
	packet.BridgePorts = map[netip.Addr]string{}
	for addr, link := range map[netip.Addr]string{route.Source: route.HostLink, e.Peer.Address.Addr(): peer.HostLink} {
		if link != "" {
			packet.BridgePorts[addr] = link
		}
	}
	node := e.walkThroughNode(packet)
	w.path = node.path()
	w.end = w.path.Request.Outcome
	if hop, found := e.redirection(w); found && e.failed() {
		w.hops = append(w.hops, hop)
		return w
	}
	for _, hop := range w.path.Request.Hops {
		w.hops = append(w.hops, e.passedHops(hop, w.end)...)
	}
	if e.addStop(&w, node) || w.end.Verdict != packetpath.Leaves {
		return w
	}
	e.followTunnel(&w)
	arriving := packetpath.Packet{Protocol: packet.Protocol, Source: w.end.Source, Destination: w.end.Destination}
	for _, address := range peer.Network.Value.Addresses {
		if address.Prefix.Addr() == arriving.Destination.Addr() {
			arriving.In = address.Interface
			e.stoppedInside(&w, peer, arriving)
		}
	}
	return w
}

func (e *explainer) walkThroughNode(packet packetpath.Packet) walk {
	node := &e.Host.Node
	through := walk{
		place:    place{name: e.node},
		network:  node.Network,
		firewall: node.Firewall,
		packet:   packet,
		endpoint: e.Peer.Address,
	}
	// IPVS and eBPF translate where the model does not see it. If the endpoint fails by itself too, that tells more.
	path := through.path()
	getsThere := path.Request.Outcome.Destination == e.Peer.Address
	if len(e.Direct) > 0 && e.failed() && provesFailure(e.Peer.Attempt) && !getsThere && !path.Outcome().Stopped() {
		through.packet.Destination = e.Peer.Address
	}
	return through
}

// stoppedInside looks at a pod's own rules, which are worth a line only if they stop the packet.
func (e *explainer) stoppedInside(w *way, pod *facts.TracePod, packet packetpath.Packet) bool {
	inside := walk{place: placeOf(pod), network: pod.Network, firewall: pod.Firewall, packet: packet}
	return inside.path().Outcome().Stopped() && e.addStop(w, inside)
}

// passedHops words a decision that lets the packet go on, if it is one that an operator would look for.
func (e *explainer) passedHops(hop packetpath.Hop, end packetpath.Outcome) []Hop {
	var passed Hop
	switch {
	case hop.Stops != "":
		return nil
	case hop.Kind == packetpath.HopRoute && hop.Route != nil && hop.Route.Type == facts.RouteLocal:
		passed = pass(KindRoute, "%s is an address of %s", end.Destination.Addr(), e.node)
	case hop.Kind == packetpath.HopRoute:
		passed = pass(KindRoute, "%s (%s of %s)", hop.Text, hop.Where, e.node)
	case hop.Kind == packetpath.HopNAT && hop.From.Addr() == e.Route.Value.Source:
		passed = pass(KindNAT, "Its source becomes %s%s", hop.To.Addr(), byOwner(hop.Owner))
	case hop.Kind == packetpath.HopNAT:
		to := hop.To.String()
		if len(e.Direct) > 1 { // which one the attempt got is not known
			to = "one of them, such as " + to
		}
		passed = pass(KindNAT, "%s becomes %s%s", hop.From, to, byOwner(hop.Owner))
	case hop.Kind == packetpath.HopFilter:
		passed = pass(KindFilter, "%s accepts it", hop.Where)
	default:
		return nil
	}
	return []Hop{passed.with(hop.Where, "%s", hop.Text)}
}

func byOwner(owner packetpath.Owner) string {
	if owner == "" {
		return ""
	}
	return ", by a rule of " + string(owner)
}

// addStop adds the hop at which the model's path ends, if it does. The attempt overrules the model.
func (e *explainer) addStop(w *way, through walk) (stopped bool) {
	outcome := through.path().Outcome()
	cause := outcome.Cause
	switch {
	case outcome.Passes():
		return false
	case !outcome.Stopped() || cause == nil:
		e.giveUp(w, outcome.Why, cause)
		return false
	case e.contradicts(outcome):
		e.giveUp(w, "by the rules it would be "+string(outcome.Verdict)+", but it was not", cause)
		return false
	case cause.Owner == packetpath.NetworkPolicy:
		w.policyRule = cause
		return true
	}
	hop := e.stopHop(through)
	for _, other := range outcome.Alternatives {
		hop = hop.with(other.Where, "may stop it before that: %s", other.Text)
	}
	w.hops = append(w.hops, hop)
	return true
}

func (e *explainer) contradicts(outcome packetpath.Outcome) bool {
	rejects := func(hop packetpath.Hop) bool { return hop.Stops == packetpath.Rejected }
	silent := outcome.Verdict == packetpath.Dropped && !slices.ContainsFunc(outcome.Alternatives, rejects)
	return e.reached() || silent && e.Attempt.Result == facts.Refused
}

func (e *explainer) giveUp(w *way, why string, suspect *packetpath.Hop) {
	w.doubt = why
	hop := unknown(KindRoute, "", "Not followed further: %s", why)
	if e.reached() {
		hop.Status = finding.Skip
	} else if suspect != nil {
		hop = hop.with(suspect.Where, "may stop it: %s", suspect.Text)
	}
	w.hops = append(w.hops, hop)
}
