package trace

import (
	"cmp"
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// infer looks for a cause of a failed attempt where no rule stops the packet. It returns one hop, or none.
func (e *explainer) infer(w way) []Hop {
	wrongRoute := func(w way) (Hop, bool) { return e.diversion(w.path) }
	for _, look := range []func(way) (Hop, bool){
		e.detachedPod, e.wrongNeighbor, e.noTrack, e.staleProxy, e.brokenProxy, e.prohibited, e.unusedAddress, wrongRoute,
		e.hiddenPodRoute, e.answerOnOtherLink, e.missingPodRoute, e.unreachable, e.missingMasquerade,
	} {
		if hop, found := look(w); found {
			return []Hop{hop}
		}
	}
	return nil
}

// brokenProxy finds a Service that fails although each of its endpoints answers.
func (e *explainer) brokenProxy(w way) (Hop, bool) {
	triedAll := len(e.Direct) > 0 && len(e.Direct) == len(e.Service.Value.Usable(e.node))
	if !triedAll || slices.ContainsFunc(e.Direct, func(a facts.Attempt) bool { return !a.OK() }) {
		return Hop{}, false
	}
	hop := fail(KindNAT, ServiceProxy, "The endpoints of %s answer, but not through its address", e.serviceName()).
		with(e.Peer.Address.String(), "answers").
		with(e.Address.String(), "%s", describe(e.Attempt))
	if w.end.Passes() && w.end.Destination == e.Address {
		hop = hop.with("the rules of "+e.node, "none translates %s", e.Address)
	}
	return hop.advise("That is the job of kube-proxy, or of what replaces it. To examine it, run: kdoctor check"), true
}

// unusedAddress finds an address of the cluster that nothing has, such as that of a pod which was replaced.
func (e *explainer) unusedAddress(way) (Hop, bool) {
	addr := e.destination().Addr()
	if subnet, found := containing(e.ServiceSubnets, addr); found && e.Service.State == facts.Absent {
		return fail(KindService, NoSuchAddress, "No Service has the address %s", addr).
			with("serviceSubnet", "%s", subnet).
			advise("A Service gets a new address when it is created again. Use its name."), true
	}
	subnet, found := containing(e.PodSubnets, addr)
	// The first two addresses of a node's pod CIDR are usually the node's own.
	node, cidr := e.nodeWithPodCIDR(addr)
	ofNode := node != nil && addr.Compare(cidr.Addr().Next()) <= 0
	// A pod CIDR may cover the machines' own network.
	route, _ := e.Host.Node.Network.Value.RouteTo(addr)
	link := e.link(route.Interface)
	onLAN := !route.Gateway.IsValid() && link.Name != "" && packetpath.OwnerOfLink(&link) != packetpath.CNIPlugin
	if !found || ofNode || onLAN || e.nodeAt(addr) != "" || e.Peer.Pod.State != facts.Absent || e.Service.OK() {
		return Hop{}, false
	}
	return fail(KindPod, NoSuchAddress, "No pod has the address %s", addr).
		with("podSubnet", "%s", subnet).
		advise("A pod gets a new address when it is created again. Use a Service."), true
}

// diversion finds a policy rule that takes a packet for a pod away from the main table's route, as VPN clients do.
func (e *explainer) diversion(path packetpath.Path) (Hop, bool) {
	for _, leg := range []*packetpath.Leg{&path.Request, path.Reply} {
		if leg == nil {
			continue
		}
		for _, hop := range leg.Hops {
			to := leg.Outcome.Destination.Addr()
			if hop.Kind == packetpath.HopSetting { // rp_filter looks up the way back
				to = leg.Outcome.Source.Addr()
			}
			subnet, isPod := containing(e.PodSubnets, to)
			if !isPod || hop.Route == nil || hop.PolicyRule == nil || !e.mainTableKnowsBetter(hop.Route, to) {
				continue
			}
			const advice = "VPN clients add such rules. Exclude the pod CIDR in its settings. Until the next boot:"
			return fail(KindRoute, WrongRoute, "A routing rule of %s diverts the packets for %s", e.node, to).
				with(hop.Where, "%s", hop.Text).
				advise(advice).
				run(place{}.sudo(ruleBefore(hop.PolicyRule, subnet.String())...)), true
		}
	}
	return Hop{}, false
}

// mainTableKnowsBetter reports whether the main table has a more specific route than the one that was taken.
func (e *explainer) mainTableKnowsBetter(taken *facts.TableRoute, to netip.Addr) bool {
	if taken.Table == facts.TableMain || taken.Table == facts.TableLocal {
		return false
	}
	return slices.ContainsFunc(e.Host.Node.Network.Value.Routing.Value.Routes, func(route facts.TableRoute) bool {
		return route.Table == facts.TableMain && route.Type == facts.RouteUnicast &&
			route.Destination.Contains(to) && route.Destination.Bits() > taken.Destination.Bits()
	})
}

// hiddenPodRoute finds another network with the addresses of a node's pods, whose route is the more specific.
func (e *explainer) hiddenPodRoute(w way) (Hop, bool) {
	network, to := &e.Host.Node.Network.Value, w.end.Destination.Addr()
	taken, _ := network.RouteTo(to)
	owner := packetpath.OwnerOfLink(new(e.link(taken.Interface)))
	isForeign := owner == packetpath.VPN || owner != packetpath.CNIPlugin && !taken.Gateway.IsValid()
	if !isForeign || taken.Interface != w.end.Link || !e.beyondNode() || !e.Peer.Pod.OK() {
		return Hop{}, false
	}
	for _, hidden := range network.Routes {
		subnet, toPods := containing(e.PodSubnets, hidden.Destination.Addr())
		toPods = toPods && hidden.Destination.Bits() >= subnet.Bits() && hidden.Gateway.IsValid()
		if toPods && hidden.Destination.Contains(to) && hidden.Interface != taken.Interface {
			return fail(KindRoute, WrongRoute, "The network %s on %s hides the route to the pods in %s",
				taken.Destination, taken.Interface, hidden.Destination).
				with("the route taken", "%s dev %s", taken.Destination, taken.Interface).
				with("the route to those pods", "%s via %s dev %s", hidden.Destination, hidden.Gateway, hidden.Interface).
				advise("Remove that network from %s, or give it addresses outside the pod CIDR %s.", e.node, subnet), true
		}
	}
	return Hop{}, false
}

// missingPodRoute finds a packet for another node's pod that takes the default route.
func (e *explainer) missingPodRoute(w way) (Hop, bool) {
	to := w.end.Destination.Addr()
	_, isPod := containing(e.PodSubnets, to)
	taken := slices.IndexFunc(w.path.Request.Hops, func(hop packetpath.Hop) bool {
		return hop.Route != nil && hop.Route.Destination.Bits() == 0
	})
	// An answer from that pod's node shows that the network has the route.
	answered := e.Peer.Attempt.Result == facts.Refused || e.Peer.Attempt.Prohibited
	if !isPod || taken < 0 || w.end.Verdict != packetpath.Leaves || answered {
		return Hop{}, false
	}
	route := w.path.Request.Hops[taken]
	hop := fail(KindRoute, NoRoute, "%s has no route to the pod network at %s, only its default route", e.node, to).
		with(route.Where, "%s", route.Text)
	const unless = "Unless the gateway routes pod CIDRs, as in some clouds, " +
		"the CNI plugin must add a route for each node."
	if node, cidr := e.nodeWithPodCIDR(to); node != nil {
		hop = hop.with("Node "+node.Name, "podCIDR %s", cidr)
	}
	if added, found := e.podRoute(to); found {
		return hop.advise("%s The other node needs one back. To add this one until the next boot:", unless).
			run(added), true
	}
	return hop.advise("%s Check that its agent runs on both nodes.", unless), true
}

// prohibited goes by an ICMP error that only a firewall sends.
func (e *explainer) prohibited(w way) (Hop, bool) {
	attempt := cmp.Or(e.Peer.Attempt, e.Attempt)
	if !attempt.Prohibited {
		return Hop{}, false
	}
	return fail(KindNetwork, Firewall, "A firewall at %s rejects it", e.nameOf(attempt.Reporter)).
		with(attempt.To.String(), "%s", describe(attempt)).
		advise("Allow %s there.", e.describeFlow(w.end)), true
}

// unreachable goes by an ICMP error that says that there is no way on.
func (e *explainer) unreachable(w way) (Hop, bool) {
	attempt := e.Peer.Attempt
	if attempt.Result != facts.Unreachable || attempt.Prohibited || !attempt.Reporter.IsValid() {
		return Hop{}, false
	}
	// NAT gives an error about a translated packet the Service's address, whoever sent it.
	if attempt.Reporter == e.Address.Addr() && e.translation(w) != nil {
		return Hop{}, false
	}
	if e.nodeAt(attempt.Reporter) != e.node && attempt.Reporter != e.Route.Value.Source {
		reporter := e.nameOf(attempt.Reporter)
		return fail(KindNetwork, NoRoute, "%s reports that it cannot reach %s", reporter, attempt.To.Addr()).
			with(attempt.To.String(), "%s", describe(attempt)).
			advise("It has no route there, or no machine answers at that address. Look at its routes next."), true
	}
	if w.end.Verdict != packetpath.Leaves {
		return Hop{}, false
	}
	// The route is there, so only the lookup of the neighbor can have failed.
	return fail(KindNetwork, NoHost, "No machine answers at %s on %s", e.nameOf(w.end.NextHop), w.end.Link).
		with(attempt.To.String(), "%s", describe(attempt)).
		advise("Check the address, and that the machine is up and on this network."), true
}

// missingMasquerade finds a packet that leaves the cluster with a pod's address, to which nobody there can answer.
func (e *explainer) missingMasquerade(w way) (Hop, bool) {
	source := e.Route.Value.Source
	subnet, isPod := containing(e.PodSubnets, source)
	unchanged := w.end.Verdict == packetpath.Leaves && w.end.Source.Addr() == source
	nodeGetsThere := e.FromNode.OK() || isClosedPort(e.FromNode, e.Protocol)
	if !isPod || !unchanged || !nodeGetsThere || e.inCluster() || e.Attempt.Result != facts.Timeout {
		return Hop{}, false
	}
	// Without the list of nodes, the other end may be one. It then has a route back, and more likely a firewall.
	if !e.Nodes.OK() && e.routesPodsThrough(w.end.Destination.Addr()) {
		return Hop{}, false
	}
	program := "iptables"
	if source.Is6() {
		program = "ip6tables"
	}
	rule := []string{
		program, "-t", "nat", "-A", "POSTROUTING",
		"-s", e.podRange(source).String(), "!", "-d", subnet.String(), "-o", w.end.Link, "-j", "MASQUERADE",
	}
	return fail(KindNAT, NoMasquerade, "It leaves %s with the pod's own address, and gets no answer", e.node).
		with("from the pod, as "+source.String(), "%s", describe(e.Attempt)).
		with("from "+e.node+" itself", "%s", describe(e.FromNode)).
		advise("The other end has no route back to pods, or does not admit them. Turn on masquerading in the " +
			"CNI plugin (ipMasq, --ip-masq or natOutgoing). To do it until the next boot:").
		run(place{}.sudo(rule...)), true
}
