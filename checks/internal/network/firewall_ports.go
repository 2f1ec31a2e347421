package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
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

// maxPeers limits the work in a large cluster: each peer is one walk through the rules for each port.
const maxPeers = 20

// FirewallPorts checks that the node's own firewall accepts connections to the ports that the cluster needs.
func FirewallPorts() check.Check {
	return check.Check{
		ID:    checkid.FirewallPorts,
		Title: "The firewall allows the cluster's ports",
		Description: `Nodes and pods must reach the API server, the API server each kubelet, etcd its peers, and the
			CNI plugin its tunnel port. Testing from the machine itself proves nothing: a local connection is
			accepted even when all others are dropped.`,
		Method: `A packet from each peer is traced through the IPv4 rules of nftables and iptables, which firewalld
			and ufw also use. A port counts as blocked only if no rule could accept it. A cloud provider's firewall
			is not visible.`,
		ManualFix: `Allow the port, for example with firewall-cmd --permanent --add-port or ufw allow. Never flush
			the rules: that exposes the node and removes the CNI plugin's rules.`,
		Needs: check.NeedsLive,
		Reads: input.Firewall | input.Network | input.Runtime | input.CNI | input.Etcd | input.Cluster |
			input.Join,
		// Not in Reads: a blocked port may be the very reason why the nodes could not be listed.
		PassNeeds: input.Nodes | input.Addresses,
		Breaks:    []capability.Kind{capability.OpenPort},
		Run:       checkFirewallPorts,
	}
}

// requiredPort is a port that has to be open on this node, and who connects to it.
type requiredPort struct {
	number   int
	protocol string
	purpose  string // for messages only
	critical bool   // blocking it breaks something now, not only when a node joins

	fromPods          bool // pods connect to it, as well as nodes
	controlPlanesOnly bool // workers do not
	hasLocalClient    bool // its client runs on this node, so no other machine need be expected
}

// String gives the port as firewall-cmd and ufw take it, such as 6443/tcp.
func (p requiredPort) String() string {
	return fmt.Sprintf("%d/%s", p.number, p.protocol)
}

func checkFirewallPorts(v *check.View) []finding.Finding {
	if nodesUseIPv6(v) {
		return check.Single(check.Skip("", "The nodes talk over IPv6, and only IPv4 rules are read"))
	}
	firewall := v.Node.Firewall
	if !firewall.OK() {
		return check.Single(check.UnknownFile(subjectFirewallRules, firewall.Outcome))
	}
	f := check.Warn(subjectInput, "")
	fix := remedy.OptIn("Open the cluster's ports in the firewall")
	model := packetpath.New(v.Node.Network, firewall)
	var open, blocked []string
	for _, port := range requiredPorts(v) {
		packets := packetsTo(v, port)
		if len(packets) == 0 {
			continue
		}
		name := fmt.Sprintf("%s (%s)", port, port.purpose)
		packet, block := firstBlocked(model, packets)
		if block == nil {
			open = append(open, name)
			continue
		}
		f = withBlockedPort(v, f, port, packet, block)
		blocked = append(blocked, name)
		fix.Actions = append(fix.Actions, remedy.Allow{Chain: block.Base, Protocol: port.protocol, Port: port.number})
	}
	if len(blocked) > 0 {
		f.Summary = firewallName(firewall.Value) + " blocks " + check.JoinNames(blocked)
		return check.Single(f.Advise("Allow that traffic. Do not flush or disable the firewall.").WithFix(fix))
	}
	if len(firewall.Value.Unlisted) > 0 {
		return check.Single(unlistedRules(firewall.Value))
	}
	if len(open) == 0 {
		return check.Single(check.Skip("", "No other machine is known to need a port of this one"))
	}
	return check.Single(check.Pass("", "No IPv4 rule on this machine blocks %s", check.JoinNames(open)))
}

// nodesUseIPv6 goes by the first of this node's addresses that is known.
func nodesUseIPv6(v *check.View) bool {
	if own := v.OwnNode(); own != nil && facts.InternalIP(own).IsValid() {
		return facts.InternalIP(own).Is6()
	}
	intended, _ := v.IntendedSetting("localAPIEndpoint.advertiseAddress")
	nodeIP, _, _ := strings.Cut(v.KubeletSetting("node-ip").Value, ",")
	for _, text := range []string{v.Node.Flag(facts.APIServer, "advertise-address"), intended.Value, nodeIP} {
		if addr, err := netip.ParseAddr(text); err == nil {
			return addr.Is6()
		}
	}
	addresses := v.HostAddresses()
	hasIPv4 := slices.ContainsFunc(addresses, func(address facts.Address) bool { return address.Prefix.Addr().Is4() })
	return len(addresses) > 0 && !hasIPv4
}

// withBlockedPort adds one port to the finding: its evidence, the aliases that symptoms refer to, and its severity.
func withBlockedPort(
	v *check.View, f finding.Finding, port requiredPort, packet packetpath.Sample, block *packetpath.Hop,
) finding.Finding {
	fromPod := v.PodInterface(packet.In)
	source := "other machines"
	if fromPod {
		source = "pods"
	} else if packet.Source.IsValid() {
		source = packet.Source.String()
	}
	f = f.Evidencef(packetpath.ChainName(block.Base), "%s from %s: %s", port, source, block.Text).
		Affects(strconv.Itoa(port.number), port.String())
	// The only UDP port is the tunnel that carries pod traffic between nodes.
	if fromPod || port.protocol == packetpath.UDP {
		f = f.Breaks(capability.Forwarding)
	}
	if fromPod || port.critical {
		f.Status = finding.Fail
	}
	return f
}

// requiredPorts lists the ports for this node's role, or for the one that it is about to get.
func requiredPorts(v *check.View) []requiredPort {
	multiNode := len(v.Cluster.Nodes.Value) > 1 || v.Node.Role == facts.RoleWorker
	isControlPlane := v.Node.Role == facts.RoleControlPlane
	mayBecomeControlPlane := !v.Node.Initialized() && !v.JoinsAsWorker()

	ports := []requiredPort{{
		number:            portOrDefault(v.KubeletSetting("port").Value, kubeletPort),
		protocol:          packetpath.TCP,
		purpose:           "the kubelet",
		critical:          multiNode,
		controlPlanesOnly: true,
		hasLocalClient:    isControlPlane,
	}}
	if v.Node.Role == facts.RoleEtcd { // no API server talks to its kubelet
		ports = nil
	}
	if isControlPlane || mayBecomeControlPlane {
		// A single node without taints runs the workloads itself, so it is not waiting for workers.
		own := v.OwnNode()
		standalone := !multiNode && own != nil && len(own.Spec.Taints) == 0
		ports = append(ports, requiredPort{
			number:   portOrDefault(v.Node.Flag(facts.APIServer, "secure-port"), apiServerPort),
			protocol: packetpath.TCP,
			purpose:  "the API server",
			critical: v.Node.Initialized() && !standalone,
			fromPods: true,
		})
	}
	if len(v.Node.Etcd.Members.Value) > 1 {
		ports = append(ports, requiredPort{
			number:            etcdPeerPort,
			protocol:          packetpath.TCP,
			purpose:           "etcd peers",
			critical:          true,
			controlPlanesOnly: true,
		})
	}
	if multiNode {
		ports = append(ports, cniPorts(v)...)
	}
	return ports
}

// cniPorts lists the ports on which the CNI plugin's agents reach each other, where its mode is known.
func cniPorts(v *check.View) []requiredPort {
	var ports []requiredPort
	for _, port := range v.CNIPorts() {
		// If the other end has opened the session, the agents are ready.
		critical := !port.EitherEnd || !agentsAreReady(v)
		ports = append(ports, requiredPort{number: port.Number, protocol: port.Protocol, purpose: port.Purpose, critical: critical})
	}
	return ports
}

// portOrDefault parses a configured port. It returns 0 for one that is not a number.
func portOrDefault(configured string, defaultPort int) int {
	if configured == "" {
		return defaultPort
	}
	port, _ := strconv.Atoi(configured)
	return port
}

// packetsTo returns a packet from each client of a port.
func packetsTo(v *check.View, port requiredPort) []packetpath.Sample {
	packet := func(source, destination netip.Addr, in string) packetpath.Sample {
		return packetpath.Sample{
			Hook:        packetpath.Input,
			Protocol:    port.protocol,
			Port:        port.number,
			Source:      source,
			Destination: destination,
			In:          in,
		}
	}
	var packets []packetpath.Sample
	pod, bridge := samplePod(v)
	if port.fromPods && pod.IsValid() {
		fromPod := packet(pod, check.AddrOf(v.Node.LocalAPIServer()), bridge)
		// Pods use the Service's address, and firewalld accepts what was DNATed. IPVS translates only after this hook.
		fromPod.DNAT = !v.HasInterface("kube-ipvs0")
		packets = append(packets, fromPod)
	}
	for _, peer := range peersOf(v, port) {
		own := v.AddressToward(peer)
		packets = append(packets, packet(peer, own.Prefix.Addr(), own.Interface))
	}
	return packets
}

// peersOf returns the addresses of the other nodes that connect to a port.
// If none is known, it returns the zero address, which stands for any machine.
func peersOf(v *check.View, port requiredPort) []netip.Addr {
	var peers []netip.Addr
	for i := range v.Cluster.Nodes.Value {
		node := &v.Cluster.Nodes.Value[i]
		addr := facts.InternalIP(node)
		connects := !port.controlPlanesOnly || facts.IsControlPlaneNode(node)
		if connects && node.Name != v.Node.Name && addr.Is4() {
			peers = append(peers, addr)
		}
	}
	if len(peers) == 0 && !port.hasLocalClient {
		return []netip.Addr{{}}
	}
	return peers[:min(len(peers), maxPeers)]
}
