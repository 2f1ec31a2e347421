package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/packetfilter"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func FirewallPorts() check.Check {
	return check.Check{
		ID: checkid.FirewallPorts, Title: "The firewall lets the cluster's ports in", Needs: check.NeedsLive, Run: judgeFirewallPorts,
		Description: `Nodes and pods must reach the API server, the API server each kubelet, etcd its peers, and the pod network its
			tunnel. A connection from the machine to itself passes where all others are dropped.`,
		Method: `A packet from each peer is walked through the IPv4 rules of nftables and iptables, which firewalld and ufw also
			use. A port counts as blocked only if no rule could accept it. A cloud's own firewall is not seen.`,
		ManualFix: `Allow the port, for example with firewall-cmd --permanent --add-port or ufw allow. Never flush the rules: that exposes the node and removes the pod network's.`,
	}
}

type neededPort struct {
	protocol, use string
	port          int
	vital         bool
}

func neededPorts(v *check.View) []neededPort {
	number := func(text, standard string) int {
		port, _ := strconv.Atoi(cmp.Or(text, standard))
		return port
	}
	several := len(v.Cluster.Nodes.Value) > 1 || v.Node.Role == facts.RoleWorker
	ports := []neededPort{{"tcp", "the kubelet", number(v.KubeletSetting("port").Value, "10250"), several}}
	if v.Node.Role == facts.RoleControlPlane || !v.Node.Initialized() && !v.JoinsAsWorker() {
		own := v.OwnNode()
		alone := !several && own != nil && len(own.Spec.Taints) == 0 // it is not waiting for workers
		ports = append(ports, neededPort{"tcp", "the API server", number(v.Node.Flag(facts.APIServer, "secure-port"), "6443"), v.Node.Initialized() && !alone})
	}
	if len(v.Node.Etcd.Members.Value) > 1 {
		ports = append(ports, neededPort{"tcp", "etcd's peers", 2380, true})
	}
	switch name := v.PodNetwork().Name; {
	case !several:
	case name == "flannel" && v.Cluster.Setting(facts.FlannelConfig, "Backend.Type") == "vxlan":
		ports = append(ports, neededPort{"udp", "flannel's tunnel", number(v.Cluster.Setting(facts.FlannelConfig, "Backend.Port"), "8472"), true})
	case name == "weave":
		ports = append(ports, neededPort{"tcp", "Weave", 6783, true})
	case name == "flannel" && v.HasInterface("flannel.1"):
		ports = append(ports, neededPort{"udp", "flannel's tunnel", 8472, true})
	case name == "calico" && v.HasInterface("tunl0"):
		ports = append(ports, neededPort{"tcp", "Calico's BGP", 179, true})
	}
	return ports
}

// callers returns addresses from which a port must be reachable. The zero address stands for any.
func callers(v *check.View, port neededPort) []netip.Addr {
	const enough = 20
	controlPlanesOnly := port.use == "the kubelet" || port.use == "etcd's peers"
	var peers []netip.Addr
	for i := range v.Cluster.Nodes.Value {
		node := &v.Cluster.Nodes.Value[i]
		if addr := facts.InternalIP(node); node.Name != v.Node.Name && addr.Is4() && len(peers) < enough && (!controlPlanesOnly || facts.IsControlPlaneNode(node)) {
			peers = append(peers, addr)
		}
	}
	if len(peers) == 0 && (port.use != "the kubelet" || v.Node.Role != facts.RoleControlPlane) {
		return []netip.Addr{{}}
	}
	return peers
}

func judgeFirewallPorts(v *check.View) []finding.Finding {
	rules := v.Node.Firewall
	if !rules.OK() {
		return check.Single(check.UnknownFile("the firewall's rules", rules.Outcome))
	}
	f, fix := check.Warn("input", ""), remedy.OptIn("Open the cluster's ports in the firewall")
	var closed []string
	for _, port := range neededPorts(v) {
		var packets []packetfilter.Packet
		if pod, bridge := samplePod(v); pod.IsValid() && port.use == "the API server" {
			packets = append(packets, packetfilter.Packet{Source: pod, Destination: check.AddrOf(v.Node.LocalAPIServer()), In: bridge})
		}
		for _, peer := range callers(v, port) {
			own := v.AddressToward(peer)
			packets = append(packets, packetfilter.Packet{Source: peer, Destination: own.Prefix.Addr(), In: own.Interface})
		}
		for _, packet := range packets {
			packet.Hook, packet.Protocol, packet.Port = "input", port.protocol, port.port
			block := packetfilter.Blocks(rules.Value.Chains, packet)
			if block == nil {
				continue
			}
			name, ofPod := fmt.Sprintf("%d/%s", port.port, port.protocol), v.PodInterface(packet.In)
			from := check.Pick(ofPod, "pods", check.Pick(packet.Source.IsValid(), packet.Source.String(), "other machines"))
			f = f.Evidencef(chainName(block.Base), "%s from %s: %s", name, from, block.Rule).WithAliases(strconv.Itoa(port.port), name, check.Pick(ofPod || port.protocol == "udp", check.FromPods, name))
			if port.vital || ofPod {
				f.Status = finding.Fail
			}
			closed, fix.Actions = append(closed, name+" ("+port.use+")"), append(fix.Actions, remedy.Allow{Chain: block.Base, Protocol: port.protocol, Port: port.port})
			break
		}
	}
	if len(closed) == 0 {
		return unlistedRules(rules.Value)
	}
	f.Summary = cmp.Or(rules.Value.Manager, "The firewall") + " blocks " + check.JoinNames(closed)
	return check.Single(f.Advise("Allow that traffic. Do not flush or disable the firewall.").WithFix(fix))
}

// unlistedRules keeps rules that could not be read from passing as no rules.
func unlistedRules(rules facts.Firewall) []finding.Finding {
	if len(rules.Unlisted) == 0 {
		return nil
	}
	f := check.Unknown("the firewall's rules", "Could not list all of the firewall's rules")
	for _, why := range rules.Unlisted {
		table, reason, _ := strings.Cut(why, ": ")
		f = f.Evidencef(table, "%s", reason)
	}
	return check.Single(f.Advise("Install or repair nftables and iptables, or leave this out with --skip firewall."))
}

func chainName(chain facts.Chain) string {
	if chain.Backend == "iptables" {
		return "iptables " + chain.Name
	}
	return "nft " + chain.Family + " " + chain.Table + " " + chain.Name
}

// samplePod returns an address that a pod on this node's bridge could have.
func samplePod(v *check.View) (netip.Addr, string) {
	config := v.ActiveCNI()
	for _, block := range v.NodePodCIDRs() {
		if config != nil && config.Bridge != "" && block.Addr().Is4() {
			return block.Addr().Next().Next(), config.Bridge
		}
	}
	return netip.Addr{}, ""
}

func FirewallForward() check.Check {
	return check.Check{
		ID: checkid.FirewallForward, Title: "The firewall forwards pod traffic", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeFirewallForward,
		Description: `firewalld, ufw and Docker reject forwarded packets by default. Pods then get "no route to host" or time out, though every documented port is open.`,
		Method:      `A packet from one pod to another is walked through the forward chains. Add-ons without a bridge bring rules of their own and are not judged.`,
		ManualFix:   `Trust the pod range: firewall-cmd --permanent --zone=trusted --add-source=RANGE, or ufw route allow from RANGE.`,
	}
}

func judgeFirewallForward(v *check.View) []finding.Finding {
	rules := v.Node.Firewall
	pod, bridge := samplePod(v)
	switch {
	case !pod.IsValid():
		return check.Single(check.Skip("", "There is no bridge-based pod network"))
	case !rules.OK():
		return check.Single(check.UnknownFile("the firewall's rules", rules.Outcome))
	}
	packets := []packetfilter.Packet{{Source: pod, Destination: pod.Next(), In: bridge, Out: bridge}}
	for _, node := range v.Cluster.Nodes.Value {
		if blocks := check.ParsePrefixes(node.Spec.PodCIDR); len(blocks) > 0 && node.Name != v.Node.Name && blocks[0].Addr().Is4() && len(packets) == 1 {
			far := blocks[0].Addr().Next().Next()
			route, _ := v.Node.Network.Value.RouteTo(far)
			packets = append(packets, packetfilter.Packet{Source: pod, Destination: far, In: bridge, Out: route.Interface},
				packetfilter.Packet{Source: far, Destination: pod, In: route.Interface, Out: bridge})
		}
	}
	pods := v.NodePodCIDRs()[0]
	for _, whole := range check.ParsePrefixes(v.PodCIDR().Value) {
		pods = check.Pick(whole.Contains(pod), whole, pods)
	}
	for _, packet := range packets {
		packet.Hook, packet.Protocol, packet.Port = "forward", "udp", 53
		if block := packetfilter.Blocks(rules.Value.Chains, packet); block != nil {
			return check.Single(check.Fail("forward", "%s blocks traffic between pods", cmp.Or(rules.Value.Manager, "The firewall")).
				Evidencef(chainName(block.Base), "from %s to %s: %s", packet.Source, packet.Destination, block.Rule).Advise("Allow forwarding from and to %s. Do not flush the firewall.", pods).
				WithFix(remedy.OptIn("Let the firewall forward pod traffic", remedy.Allow{Chain: block.Base, Source: pods.String()})))
		}
	}
	if len(rules.Value.Unlisted) > 0 {
		return check.Single(unlistedRules(rules.Value)[0].Because(finding.Any(checkid.FirewallPorts)))
	}
	return nil
}
