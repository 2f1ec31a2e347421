package trace

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/trace/netpolicy"
)

// policyHops blames a NetworkPolicy if a policy engine's rule stops the packet, or if nothing else explains it.
func (e *explainer) policyHops(way way, explained bool) []Hop {
	if e.reached() {
		return nil
	}
	connection := e.connection()
	denials := connection.Denials(e.Policies.Value)
	rule := way.policyRule
	switch {
	case len(denials) > 0:
		hop := e.denied(connection, denials)
		if rule != nil {
			return []Hop{hop.with(rule.Where, "%s", rule.Text)}
		}
		// A refusal by the other end shows that the packet got there.
		if explained || isClosedPort(e.Peer.Attempt, e.Protocol) {
			hop.Status = finding.Warn
			hop.Summary += ", if it is enforced"
			return []Hop{hop}
		}
		hop = hop.with(e.node, "shows no rule that enforces it, and nothing else that stops the packet")
		if e.beyondNode() {
			hop.Advice = "If the CNI plugin enforces no policies, as flannel does not, look at the firewall and the " +
				"routes of " + cmp.Or(e.Peer.Node, e.peerName()) + " instead. " + hop.Advice
		}
		return []Hop{hop}
	case rule != nil:
		hop := fail(KindPolicy, NetworkPolicy, "The NetworkPolicy engine of %s stops it", e.node).
			with(rule.Where, "%s", rule.Text)
		if e.Policies.OK() {
			return []Hop{hop.advise("No NetworkPolicy forbids it. Look at the CNI plugin's own kinds of policies, " +
				"and at whether its agent on this node runs.")}
		}
		return []Hop{hop.with("the API server", "%s", e.whyUnread(e.Policies.Outcome, "NetworkPolicies")).
			advise("To see which policy it is, trace again with an administrator's --kubeconfig.")}
	case explained || !e.failed():
		return nil
	case !e.Policies.OK():
		why := e.whyUnread(e.Policies.Outcome, "them")
		return []Hop{unknown(KindPolicy, "", "NetworkPolicies were not checked: %s", why)}
	case !e.Peer.Pod.OK() && e.Peer.Pod.State != facts.Absent && !e.Peer.OnNode:
		return []Hop{unknown(KindPolicy, "", "The NetworkPolicies of the other end were not checked")}
	}
	return []Hop{pass(KindPolicy, "No NetworkPolicy forbids it")}
}

func (e *explainer) connection() netpolicy.Connection {
	// Policies know a pod of the node's network only by its address.
	end := func(pod *facts.TracePod) netpolicy.End {
		if !pod.Object.OK() || pod.HostNetwork {
			return netpolicy.End{}
		}
		return netpolicy.End{Pod: &pod.Object.Value, NamespaceLabels: e.NamespaceLabels[pod.Namespace]}
	}
	connection := netpolicy.Connection{
		From:     end(&e.Source),
		To:       end(&e.Peer.Pod.Value),
		Protocol: e.Protocol,
		Port:     int32(e.destination().Port()),
	}
	connection.From.Address = e.Route.Value.Source
	connection.To.Address = e.destination().Addr()
	// A pod always reaches itself, and its node always reaches it.
	exempt := e.Route.Value.Local || e.Source.HostNetwork && e.Peer.Pod.Value.Local
	if exempt || !e.Peer.Address.IsValid() {
		connection.From.Pod, connection.To.Pod = nil, nil
	}
	return connection
}

func (e *explainer) denied(connection netpolicy.Connection, denials []netpolicy.Denial) Hop {
	first := denials[0]
	traffic := "into pod " + e.Peer.Pod.Value.Key()
	if first.Direction == networkingv1.PolicyTypeEgress {
		traffic = "out of pod " + e.Source.Key()
	}
	name := first.Policies[0].Namespace + "/" + first.Policies[0].Name
	hop := fail(KindPolicy, NetworkPolicy, "NetworkPolicy %s does not let it %s", name, traffic)
	for _, denial := range denials {
		for _, policy := range denial.Policies[:min(len(denial.Policies), maxEvidence)] {
			selected := "every pod"
			if selector := policy.Spec.PodSelector; len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
				selected = metav1.FormatLabelSelector(&selector)
			}
			hop = hop.with(policy.Namespace+"/"+policy.Name, "selects %s, and no %s rule allows %s to %s port %d",
				selected, denial.Direction, e.Source.Name, e.protocolName(), connection.Port)
		}
		allowing := encode(connection.Allowing(denial))
		hop = hop.run(command("echo", allowing) + " | " + e.kubectl("create", "-f", "-"))
	}
	if slices.ContainsFunc(denials, connection.AllowedByAddress) {
		return hop.advise("If the connection is wanted, add a policy for it. It names an address, which may change:")
	}
	return hop.advise("If the connection is wanted, add a policy that allows just this:")
}
