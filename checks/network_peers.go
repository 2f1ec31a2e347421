package checks

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const kubeletPort = "10250"

func networkPeers() Check {
	return Check{
		ID:    checkid.NetworkPeers,
		Title: "The other nodes' ports can be reached",
		Description: `Every node must reach each API server, and each control plane node must reach every kubelet.
			A firewall between two nodes does not show in the rules of either.`,
		Method: `With --nodes or --all-nodes, TCP connections to the API servers, and from each control plane node to
			a sample of kubelets. etcd.members covers etcd. UDP tunnels such as VXLAN are not tested.`,
		ManualFix: `Open the port, on the node or in the cloud's security group.`,
		Needs:     check.NeedsLive,
		Reads:     input.Peers,
		Run:       checkPeers,
	}
}

func checkPeers(v *check.View) []finding.Finding {
	if len(v.Node.Peers) == 0 {
		return check.Single(check.Skip("", "Needs --nodes or --all-nodes, and the API for the nodes' addresses"))
	}
	var findings []finding.Finding
	var reached []string
	for _, peer := range v.Node.Peers {
		switch {
		case peer.Failed():
			findings = append(findings, unreachablePeer(peer))
		case peer.OK():
			reached = append(reached, peer.Target+" ("+peer.Node+")")
		case !v.NoNetwork:
			findings = append(findings, check.Unknown(peer.Target, "A port of %s was not tried", peer.Node))
		}
	}
	if len(reached) == 0 {
		return check.OrDefault(findings, check.Skip("", "Not tried: --no-network is set"))
	}
	return check.OrDefault(findings, check.Pass("", "This node can connect to %s", check.JoinNames(reached)))
}

func unreachablePeer(peer facts.Peer) finding.Finding {
	port := check.ParseURL(peer.Target).Port()
	advice := "The packets are dropped on the way. Check the firewalls between the two nodes."
	if peer.Result == facts.Refused {
		advice = "Nothing listens on that port, or a firewall rejects the connection."
	}
	// Only kubelets and API servers are probed.
	server := []capability.Spec{capability.Running.Of(facts.APIServer)}
	if port == kubeletPort {
		server = []capability.Spec{capability.Kubelet, capability.KubeletServer}
	}
	return check.Fail(peer.Target, "Port %s of %s cannot be reached", port, peer.Node).
		Evidencef(peer.Target, "%s", peer.Detail).
		Advise("%s", advice).
		RequiresOn(peer.Node, server...).
		RequiresOn(peer.Node, capability.OpenPort.Of(port), capability.NodeIP, capability.Address).
		Requires(capability.NodeReady.Of(peer.Node)).
		Because(finding.About(check.HostOf(peer.Target), checkid.NodeIdentity))
}
