package network

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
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
		Method: `A packet from one pod to another is traced through the forward chains, in each IP family. Calico and Cilium open
			those of iptables themselves, so for them only other tables count, such as firewalld's.`,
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
	pods := samplePods(v)
	if len(pods) == 0 {
		return check.Single(check.Skip("", "It is not known by which links and addresses the packets of pods come in"))
	}
	firewall := v.Node.Firewall
	if !firewall.OK() {
		return check.Single(check.UnknownFile(subjectFirewallRules, firewall.Outcome))
	}
	model := packetpath.New(v.Node.Network, firewall)
	var packets []packetpath.Sample
	var blocked []blockedPacket
	var families []string
	for _, pod := range pods {
		own := packetsBetweenPods(v, pod)
		packets = append(packets, own...)
		blocked = append(blocked, blockedPackets(model, own)...)
		families = append(families, familyName(pod.addr.Is6()))
	}
	if len(blocked) > 0 && usesEBPF(v) && reachesOtherPods(v) {
		return check.Single(check.Pass("", "The CNI plugin's eBPF programs take the packets of pods past the firewall"))
	}
	if len(blocked) > 0 {
		return check.Single(blockedForwarding(v, blocked))
	}
	if f, found := unlistedRules(firewall.Value, slices.Contains(families, familyName(true))); found {
		// firewall.ports reports the same tables, and once is enough.
		return check.Single(f.Requires(capability.OpenPort))
	}
	if pods[0].routed {
		return check.Single(check.Pass("", "No %s rule beside those of iptables, which the CNI plugin opens, blocks DNS between pods",
			strings.Join(families, " or ")))
	}
	f := check.Pass("", "No %s rule on this machine blocks DNS between pods on %s", strings.Join(families, " or "), pods[0].link)
	if len(packets) > 1 && packets[1].IPv6 == packets[0].IPv6 {
		f.Summary += ", or between them and " + packets[1].Destination.String() + " on another node"
	}
	return check.Single(f)
}

func blockedForwarding(v *check.View, blocked []blockedPacket) finding.Finding {
	// eBPF may or may not go around the rules, so then it takes a lost packet to tell.
	isProved := !usesEBPF(v) || podsAreUnreachable(v)
	f := check.FailIf(isProved, subjectForward, "%s blocks traffic between pods", firewallName(v.Node.Firewall.Value))
	fix := remedy.OptIn("Let the firewall forward pod traffic")
	var cidrs []string
	for _, packet := range blocked {
		f = f.Evidencef(packetpath.ChainName(packet.by.Base), "from %s to %s: %s", packet.Source, packet.Destination, packet.by.Text)
		if cidr := cidrToAllow(v, packet.Source); cidr.IsValid() {
			cidrs = append(cidrs, cidr.String())
			fix.Actions = append(fix.Actions, remedy.Allow{Chain: packet.by.Base, Source: cidr.String()})
		}
	}
	if i := slices.IndexFunc(blocked, blockedPacket.isDenied); i >= 0 {
		return f.Advise("%s", deniedAdvice(blocked[i]))
	}
	if len(cidrs) < len(blocked) {
		return f.Advise("Allow forwarding from and to the CNI plugin's address pool. Do not flush the firewall.")
	}
	return f.Advise("Allow forwarding from and to %s. Do not flush the firewall.", check.JoinNames(check.Distinct(cidrs))).
		WithFix(fix)
}

// reachesOtherPods reports whether real packets from a pod have done so, and none was lost.
func reachesOtherPods(v *check.View) bool {
	toPod := func(path facts.PodPath) bool { return path.End == facts.EndPod && path.Answered() }
	return v.DataPath.From.Name != "" && slices.ContainsFunc(v.DataPath.Paths, toPod) && !podsAreUnreachable(v)
}

// packetsBetweenPods returns a packet from a pod to its neighbor, and one each way between it and another node's pod.
func packetsBetweenPods(v *check.View, pod samplePod) []packetpath.Sample {
	packet := func(source, destination netip.Addr, in, out string) packetpath.Sample {
		return packetpath.Sample{
			Hook:          packetpath.Forward,
			Protocol:      packetpath.UDP,
			Port:          dnsPort,
			Source:        source,
			Destination:   destination,
			In:            in,
			Out:           out,
			IPv6:          pod.addr.Is6(),
			PluginAccepts: pod.routed,
		}
	}
	packets := []packetpath.Sample{packet(pod.addr, pod.addr.Next(), pod.link, pod.link)}
	if remote := remotePod(v, pod); remote.IsValid() {
		route, _ := v.Node.Network.Value.RouteTo(remote)
		packets = append(packets,
			packet(pod.addr, remote, pod.link, route.Interface),
			packet(remote, pod.addr, route.Interface, pod.link))
	}
	return packets
}

// remotePod returns an address of a pod on another node, in the same family, or the zero value.
func remotePod(v *check.View, local samplePod) netip.Addr {
	var addresses []netip.Addr
	for _, node := range v.Cluster.Nodes.Value {
		if node.Name == v.Node.Name || local.routed { // a plugin with a pool of its own ignores these ranges
			continue
		}
		for _, cidr := range check.ParsePrefixes(cmp.Or(strings.Join(node.Spec.PodCIDRs, ","), node.Spec.PodCIDR)) {
			addresses = append(addresses, firstPodIP(cidr))
		}
	}
	for _, path := range v.DataPath.Paths {
		if path.End == facts.EndPod && path.Pod.Node != v.Node.Name {
			addresses = append(addresses, path.To.Addr())
		}
	}
	return cmp.Or(check.Filter(addresses, func(addr netip.Addr) bool { return addr.Is6() == local.addr.Is6() })...)
}

// cidrToAllow returns the cluster's pod CIDR if the pod is in it, so that one rule covers the pods of all nodes.
// Otherwise it returns the CNI plugin's pool, this node's own CIDR, or the zero value.
func cidrToAllow(v *check.View, pod netip.Addr) netip.Prefix {
	cidrs := slices.Concat(v.PodRanges(), v.NodePodCIDRs())
	return cmp.Or(check.Filter(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(pod) })...)
}
