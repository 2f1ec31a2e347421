package trace

import (
	"cmp"
	"fmt"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/packetpath"
)

// beyondHops is for a connection that nothing on this node is known to stop. It says where to look next.
func (e *explainer) beyondHops(w way) []Hop {
	attempt := cmp.Or(e.Peer.Attempt, e.Attempt)
	leaves := w.end.Verdict == packetpath.Leaves && e.beyondNode() && w.doubt == ""
	rejected := attempt.Result == facts.Refused && attempt.Reporter.IsValid()
	switch {
	case !e.failed() && leaves:
		return []Hop{pass(KindNetwork, "It leaves %s", e.exit(w.end))}
	case !e.failed():
		return nil
	case rejected:
		hop := fail(KindNetwork, Firewall, "A firewall at %s rejects it", e.nameOf(attempt.Reporter)).
			with(attempt.To.String(), "%s", describe(attempt))
		return []Hop{hop.advise("Allow %s there. If that is a Service's port, it may be kube-proxy, which does so "+
			"while the Service has no endpoints.", e.describeFlow(w.end))}
	case leaves && e.leavesForService(w):
		hop := fail(KindNAT, ServiceProxy, "No rule of %s translates the Service address %s", e.node, w.end.Destination)
		return []Hop{hop.advise("That is the job of kube-proxy, or of what replaces it. Look at its log on this node.")}
	case leaves:
		return []Hop{e.lostBeyond(w)}
	case w.doubt != "":
		hop := unknown(KindNetwork, Unexplained, "The cause is not certain: %s", w.doubt).
			advise("To see where the packet ends, run `tcpdump -ni any %s port %d` on this node, and trace again.",
				e.Protocol, e.destination().Port())
		return []Hop{hop}
	}
	hop := unknown(KindNetwork, Unexplained, "No cause was found").
		advise("kdoctor does not see eBPF programs, IPVS or a cloud's firewall. To see where the packet ends, "+
			"run `tcpdump -ni any %s port %d` on this node, and trace again.", e.Protocol, e.destination().Port())
	return []Hop{hop}
}

func (e *explainer) exit(end packetpath.Outcome) string {
	if end.NextHop == end.Destination.Addr() {
		return e.node + " by " + end.Link
	}
	return e.node + " by " + end.Link + " toward " + e.nameOf(end.NextHop)
}

func (e *explainer) describeFlow(end packetpath.Outcome) string {
	source := cmp.Or(end.Source.Addr(), e.Route.Value.Source)
	return fmt.Sprintf("%s from %s to %s", e.protocolName(), source, cmp.Or(end.Destination, e.destination()))
}

func (e *explainer) lostBeyond(w way) Hop {
	hop := unknown(KindNetwork, BeyondNode, "It leaves %s, and nothing comes back", e.exit(w.end)).
		with(e.node, "no route or rule here stops %s, or its answer", e.describeFlow(w.end))
	if e.FromNode.Result != facts.NotProbed {
		hop = hop.with("from "+e.node+" itself", "%s", describe(e.FromNode))
	}
	between := "any firewall or security group between the two"
	switch link := e.link(w.end.Link); {
	case link.TunnelPort != 0:
		hop = hop.with(link.Name, "is a tunnel over UDP port %d", link.TunnelPort)
		between = fmt.Sprintf("whether the firewalls of both nodes, and any between them, admit UDP port %d", link.TunnelPort)
	case slices.Contains([]facts.LinkKind{"ipip", "geneve", "wireguard", "gre"}, link.Kind):
		hop = hop.with(link.Name, "is a tunnel, whose own packets were not followed")
		between = fmt.Sprintf("whether the firewalls of both nodes, and any between them, admit %s", link.Kind)
	}
	to := w.end.Destination
	watch := fmt.Sprintf("`tcpdump -ni any %s port %d`", e.Protocol, to.Port())
	if node := cmp.Or(e.Peer.Node, e.nodeAt(to.Addr())); node != "" {
		return hop.advise("Look next at %s: its firewall, its route back to %s, and %s. Run `kdoctor check` there; "+
			"%s shows whether the packet arrives.", node, w.end.Source.Addr(), between, watch)
	}
	return hop.advise("Look next at %s: whether it is up, its firewall, its route back to %s, and %s. "+
		"There, %s shows whether the packet arrives.", to.Addr(), w.end.Source.Addr(), between, watch)
}
