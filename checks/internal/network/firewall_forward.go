package network

import (
	"net/netip"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/packetpath"
)

// dnsPort is the port of the sample packets: DNS is the traffic between pods that every cluster has.
const dnsPort = 53

// FirewallForward checks that the node's own firewall forwards packets between pods.
func FirewallForward() check.Check {
	return check.Check{
		ID:    checkid.FirewallForward,
		Title: "The firewall forwards pod traffic",
		Description: `firewalld, ufw and Docker reject forwarded packets by default. Pods then get
			"no route to host" or time out, though every documented port is open.`,
		Method: `A packet from one pod to another is traced through the forward chains. CNI plugins without a bridge
			bring their own rules and are not checked.`,
		ManualFix: `Allow the pod CIDR: firewall-cmd --permanent --zone=trusted --add-source=CIDR, or ufw route
			allow from CIDR.`,
		Needs:     check.NeedsLive | check.NeedsInitialized,
		Reads:     input.Firewall | input.Network | input.Runtime | input.CNI | input.Cluster,
		PassNeeds: input.Nodes | input.Addresses,
		Breaks:    []capability.Kind{capability.Forwarding},
		Run:       checkFirewallForward,
	}
}

func checkFirewallForward(v *check.View) []finding.Finding {
	pod, bridge := samplePod(v)
	if !pod.IsValid() {
		return check.Single(check.Skip("", "No bridge-based CNI plugin is in use"))
	}
	firewall := v.Node.Firewall
	if !firewall.OK() {
		return check.Single(check.UnknownFile(subjectFirewallRules, firewall.Outcome))
	}
	model := packetpath.New(v.Node.Network, firewall)
	packets := packetsBetweenPods(v, pod, bridge)
	packet, block := firstBlocked(model, packets)
	if block != nil {
		cidr := cidrToAllow(v, pod)
		allow := remedy.Allow{Chain: block.Base, Source: cidr.String()}
		return check.Single(check.Fail(subjectForward, "%s blocks traffic between pods", firewallName(firewall.Value)).
			Evidencef(packetpath.ChainName(block.Base), "from %s to %s: %s",
				packet.Source, packet.Destination, block.Text).
			Advise("Allow forwarding from and to %s. Do not flush the firewall.", cidr).
			WithFix(remedy.OptIn("Let the firewall forward pod traffic", allow)))
	}
	if len(firewall.Value.Unlisted) > 0 {
		// firewall.ports reports the same tables, and once is enough.
		return check.Single(unlistedRules(firewall.Value).Requires(capability.OpenPort))
	}
	f := check.Pass("", "No IPv4 rule on this machine blocks DNS between pods on %s", bridge)
	if len(packets) > 1 {
		f.Summary += ", or between them and " + packets[1].Destination.String() + " on another node"
	}
	return check.Single(f)
}

// packetsBetweenPods returns a packet from a pod to its neighbor, and one each way between it and another node's pod.
func packetsBetweenPods(v *check.View, pod netip.Addr, bridge string) []packetpath.Sample {
	packet := func(source, destination netip.Addr, in, out string) packetpath.Sample {
		return packetpath.Sample{
			Hook:        packetpath.Forward,
			Protocol:    packetpath.UDP,
			Port:        dnsPort,
			Source:      source,
			Destination: destination,
			In:          in,
			Out:         out,
		}
	}
	toNeighbor := packet(pod, pod.Next(), bridge, bridge)
	for _, node := range v.Cluster.Nodes.Value {
		cidrs := check.ParsePrefixes(node.Spec.PodCIDR)
		hasIPv4 := len(cidrs) > 0 && cidrs[0].Addr().Is4()
		if node.Name == v.Node.Name || !hasIPv4 {
			continue
		}
		remote := firstPodIP(cidrs[0])
		route, _ := v.Node.Network.Value.RouteTo(remote)
		return []packetpath.Sample{
			toNeighbor,
			packet(pod, remote, bridge, route.Interface),
			packet(remote, pod, route.Interface, bridge),
		}
	}
	return []packetpath.Sample{toNeighbor}
}

// cidrToAllow returns the cluster's pod CIDR if the pod is in it, so that one rule covers the pods of all nodes.
// Otherwise it returns this node's own.
func cidrToAllow(v *check.View, pod netip.Addr) netip.Prefix {
	cidr := v.NodePodCIDRs()[0]
	for _, clusterCIDR := range check.ParsePrefixes(v.PodCIDR().Value) {
		if clusterCIDR.Contains(pod) {
			cidr = clusterCIDR
		}
	}
	return cidr
}
