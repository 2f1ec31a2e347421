package network

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
)

// agentsThemselves is what a wrong address affects if it also keeps the agents from working.
const agentsThemselves = "agents"

// takenAgentAddress finds an agent that refuses to start with another Node's address. Its own Node then shows none.
func takenAgentAddress(v *check.View, plugin cni.Plugin) (finding.Finding, bool) {
	diagnosis, complaint, found := agentComplaint(v, pods.Crash, plugin.AddressTaken)
	if !found {
		return finding.Finding{}, false
	}
	f := check.Fail(plugin.Name, "%s on %s has picked an address that another Node has", plugin.Name, check.JoinNames(diagnosis.Nodes)).
		WithEvidence(complaint).
		Advise("%s If that other Node is only left over from an earlier name of the machine, delete it instead.",
			interfaceAdvice(v, plugin)).
		Affects(agentsThemselves)
	return f, true
}

// takenAddressErrors lists what those agents log.
func takenAddressErrors() []string {
	var phrases []string
	for _, plugin := range cni.All() {
		if plugin.AddressTaken != "" {
			phrases = append(phrases, plugin.AddressTaken)
		}
	}
	return phrases
}

// sessionsOnOtherNetwork finds agents that get no session because they look for each other on different networks.
func sessionsOnOtherNetwork(v *check.View, plugin cni.Plugin, nodes []corev1.Node) (finding.Finding, bool) {
	diagnosis, complaint, found := agentComplaint(v, pods.NotReady, plugin.PeerDown)
	if !found {
		return finding.Finding{}, false
	}
	for i := range nodes {
		peer := &nodes[i]
		isInvolved := slices.Contains(diagnosis.Nodes, peer.Name) || slices.Contains(diagnosis.Nodes, v.Node.Name)
		if peer.Name == v.Node.Name || !isInvolved || !areApart(v, plugin, peer, netip.Addr{}) {
			continue
		}
		f := check.Fail(plugin.Name, "%s uses different networks on %s and %s, so its agents do not reach each other",
			plugin.Name, v.Node.Name, peer.Name).
			Advise("%s", interfaceAdvice(v, plugin)).
			Affects(agentsThemselves).
			StartingIf(v.InGracePeriod(diagnosis))
		return withAgentAddresses(v, f, plugin, v.OwnNode(), peer).WithEvidence(complaint), true
	}
	return finding.Finding{}, false
}

// agentComplaint returns agents that are stuck for a reason, and the piece of their evidence that has a phrase.
func agentComplaint(v *check.View, reason pods.Reason, phrase string) (pods.Diagnosis, finding.Evidence, bool) {
	for _, diagnosis := range v.Diagnoses {
		if phrase == "" || diagnosis.Reason != reason || !isAgent(diagnosis.Pod) {
			continue
		}
		for _, evidence := range diagnosis.Evidence {
			if check.MentionsAny(evidence.Detail, phrase) {
				return diagnosis, evidence, true
			}
		}
	}
	return pods.Diagnosis{}, finding.Evidence{}, false
}

// areApart reports whether this node shares a network with another, while the plugin's addresses on the two share none.
// A worker cannot read the other Node, and knows only where the tunnel to it ends.
func areApart(v *check.View, plugin cni.Plugin, peer *corev1.Node, tunnelEnd netip.Addr) bool {
	own := v.OwnNode()
	if !isOffNodeNetwork(plugin, own) && !isOffNodeNetwork(plugin, peer) {
		return false
	}
	peerEnd := cmp.Or(agentAddress(plugin, peer), tunnelEnd)
	peerIP := tunnelEnd
	if peer != nil {
		peerIP = facts.InternalIP(peer)
	}
	var isNeighbor, endsApart bool
	for _, address := range v.HostAddresses() {
		network := address.Prefix
		isNeighbor = isNeighbor || network.Contains(peerIP)
		// An address without a network, as on a loopback, is meant to be routed.
		if network.Addr() == agentAddress(plugin, own) && !network.IsSingleIP() {
			endsApart = peerEnd.IsValid() && !network.Contains(peerEnd)
		}
	}
	return isNeighbor && endsApart
}
