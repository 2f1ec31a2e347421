package trace

import (
	"slices"
	"strconv"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// translation returns the hop that gives the request another destination, or nil.
func (e *explainer) translation(w way) *packetpath.Hop {
	for i, hop := range w.path.Request.Hops {
		if hop.Kind == packetpath.HopNAT && hop.From == e.Address {
			return &w.path.Request.Hops[i]
		}
	}
	return nil
}

func (e *explainer) isEndpoint(hop *packetpath.Hop) bool {
	return slices.ContainsFunc(e.Service.Value.Endpoints.Value, func(endpoint facts.ServiceEndpoint) bool {
		return endpoint.Address == hop.To
	})
}

// redirection finds a rule that takes the packet to another place than the one that was meant, as a transparent proxy's does.
func (e *explainer) redirection(w way) (Hop, bool) {
	rule := e.translation(w)
	// A port of the node may well be forwarded.
	if rule == nil || e.isEndpoint(rule) || e.Peer.OnNode && !e.Service.OK() {
		return Hop{}, false
	}
	ofTheCluster := []packetpath.Owner{packetpath.KubeProxy, packetpath.CNIPlugin, packetpath.ServiceMesh}
	if slices.Contains(ofTheCluster, rule.Owner) {
		return Hop{}, false
	}
	hop := fail(KindNAT, Redirected, "%s sends it to %s instead%s", e.node, rule.To, byOwner(rule.Owner)).
		with(e.Address.String(), "%s", describe(e.Attempt))
	return adviseDeleting(hop, rule), true
}

// noTrack finds a packet that leaves as it is, because NAT applies only to connections that are tracked.
func (e *explainer) noTrack(w way) (Hop, bool) {
	at := slices.IndexFunc(w.path.Request.Hops, func(hop packetpath.Hop) bool { return hop.Kind == packetpath.HopNoTrack })
	_, needsMasquerade := e.missingMasquerade(w)
	if at < 0 || !needsMasquerade && !e.leavesForService(w) {
		return Hop{}, false
	}
	hop := fail(KindNAT, Untracked, "A rule of %s turns connection tracking off for it, so neither Services nor masquerading apply", e.node)
	return adviseDeleting(hop, &w.path.Request.Hops[at]), true
}

// leavesForService reports whether the packet leaves the node with a cluster IP, which no machine has.
func (e *explainer) leavesForService(w way) bool {
	_, isService := containing(e.ServiceSubnets, w.end.Destination.Addr())
	return isService && w.end.Verdict == packetpath.Leaves
}

// adviseDeleting has no command for iptables, whose rules have only a position. Run twice, it would delete another.
func adviseDeleting(hop Hop, rule *packetpath.Hop) Hop {
	hop = hop.with(rule.Where, "%s", rule.Text)
	const advice = "Exclude the pod and Service CIDRs from that rule, or delete it if it is no longer meant"
	chain := rule.Chain
	if chain.Backend != "nft" || rule.Handle == 0 || rule.Owner != "" {
		return hop.advise(advice + ".")
	}
	return hop.advise(advice + ":").
		run(place{}.sudo("nft", "delete", "rule", chain.Family, chain.Table, chain.Name, "handle", strconv.Itoa(rule.Handle)))
}

// staleProxy finds a rule of kube-proxy that leads to what is not one of the Service's endpoints.
func (e *explainer) staleProxy(w way) (Hop, bool) {
	rule := e.translation(w)
	if rule == nil || rule.Owner != packetpath.KubeProxy || !e.Service.Value.Endpoints.OK() || e.isEndpoint(rule) {
		return Hop{}, false
	}
	return fail(KindNAT, ServiceProxy, "kube-proxy's rules on %s are out of date: %s is no longer an endpoint of %s",
		e.node, rule.To, e.serviceName()).
		with(rule.Where, "%s", rule.Text).
		advise("kube-proxy does not run on this node, or does not get the API server's updates. To see which, run: kdoctor check"), true
}
