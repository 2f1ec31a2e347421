package checks

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/firewall"
	"kdoctor/internal/remedy"
	"kdoctor/internal/schedule"
)

// fromPods is the alias of a firewall finding that also cuts pods off.
const fromPods = "from pods"

func firewallPorts() Check {
	return Check{
		ID: checkid.FirewallPorts, Title: "The firewall lets the cluster's ports in", needs: live, run: judgeFirewallPorts,
		Means: `Nodes and pods must reach the API server, the API server each kubelet, etcd its peers, and the pod network its
			tunnel. A connection from the machine to itself passes where all others are dropped.`,
		Proof: `A packet from each peer is walked through the IPv4 rules of nftables and iptables, which firewalld and ufw also
			use. A port counts as blocked only if no rule could accept it. A cloud's own firewall is not seen.`,
		ByHand: `Allow the port, for example with firewall-cmd --permanent --add-port or ufw allow. Never flush the rules: that exposes the node and removes the pod network's.`,
	}
}

type neededPort struct {
	protocol, use string
	port          int
	vital         bool
}

func (v *view) neededPorts() []neededPort {
	number := func(text, standard string) int {
		port, _ := strconv.Atoi(cmp.Or(text, standard))
		return port
	}
	several := len(v.Cluster.Nodes.Value) > 1 || v.Node.Role == facts.RoleWorker
	ports := []neededPort{{"tcp", "the kubelet", number(v.kubelet("port").Value, "10250"), several}}
	if v.Node.Role == facts.RoleControlPlane || !v.Node.Initialized() && !v.joinsAsWorker() {
		own := v.ownNode()
		alone := !several && own != nil && len(own.Spec.Taints) == 0 // it is not waiting for workers
		ports = append(ports, neededPort{"tcp", "the API server", number(v.Node.Flag(facts.APIServer, "secure-port"), "6443"), v.Node.Initialized() && !alone})
	}
	if len(v.Node.Etcd.Members.Value) > 1 {
		ports = append(ports, neededPort{"tcp", "etcd's peers", 2380, true})
	}
	switch name := v.podNetwork().name; {
	case !several:
	case name == "flannel" && v.Cluster.Setting(facts.FlannelConfig, "Backend.Type") == "vxlan":
		ports = append(ports, neededPort{"udp", "flannel's tunnel", number(v.Cluster.Setting(facts.FlannelConfig, "Backend.Port"), "8472"), true})
	case name == "weave":
		ports = append(ports, neededPort{"tcp", "Weave", 6783, true})
	case name == "flannel" && v.hasInterface("flannel.1"):
		ports = append(ports, neededPort{"udp", "flannel's tunnel", 8472, true})
	case name == "calico" && v.hasInterface("tunl0"):
		ports = append(ports, neededPort{"tcp", "Calico's BGP", 179, true})
	}
	return ports
}

// callers returns addresses from which a port must be reachable. The zero address stands for any.
func (v *view) callers(port neededPort) []netip.Addr {
	const enough = 20
	controlPlanesOnly := port.use == "the kubelet" || port.use == "etcd's peers"
	var peers []netip.Addr
	for i := range v.Cluster.Nodes.Value {
		node := &v.Cluster.Nodes.Value[i]
		if addr := facts.InternalIP(node); node.Name != v.Node.Name && addr.Is4() && len(peers) < enough && (!controlPlanesOnly || schedule.IsControlPlane(node)) {
			peers = append(peers, addr)
		}
	}
	if len(peers) == 0 && (port.use != "the kubelet" || v.Node.Role != facts.RoleControlPlane) {
		return []netip.Addr{{}}
	}
	return peers
}

func judgeFirewallPorts(v *view) []finding.Finding {
	rules := v.Node.Firewall
	if !rules.OK() {
		return one(unread("the firewall's rules", rules.Outcome))
	}
	f, fix := warn("input", ""), remedy.Choice("Open the cluster's ports in the firewall")
	var closed []string
	for _, port := range v.neededPorts() {
		var packets []firewall.Packet
		if pod, bridge := v.samplePod(); pod.IsValid() && port.use == "the API server" {
			packets = append(packets, firewall.Packet{Source: pod, Destination: addrOf(v.Node.LocalAPIServer()), In: bridge})
		}
		for _, peer := range v.callers(port) {
			own := v.addressToward(peer)
			packets = append(packets, firewall.Packet{Source: peer, Destination: own.Prefix.Addr(), In: own.Interface})
		}
		for _, packet := range packets {
			packet.Hook, packet.Protocol, packet.Port = "input", port.protocol, port.port
			block := firewall.Blocks(rules.Value.Chains, packet)
			if block == nil {
				continue
			}
			name, ofPod := fmt.Sprintf("%d/%s", port.port, port.protocol), v.podInterface(packet.In)
			from := pick(ofPod, "pods", pick(packet.Source.IsValid(), packet.Source.String(), "other machines"))
			f = f.See(chainName(block.Base), "%s from %s: %s", name, from, block.Rule).Concerning(strconv.Itoa(port.port), name, pick(ofPod || port.protocol == "udp", fromPods, name))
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
	f.Summary = cmp.Or(rules.Value.Manager, "The firewall") + " blocks " + list(closed)
	return one(f.Advise("Allow that traffic. Do not flush or disable the firewall.").Mend(fix))
}

// unlistedRules keeps rules that could not be read from passing as no rules.
func unlistedRules(rules facts.Firewall) []finding.Finding {
	if len(rules.Unlisted) == 0 {
		return nil
	}
	f := unknown("the firewall's rules", "Could not list all of the firewall's rules")
	for _, why := range rules.Unlisted {
		table, reason, _ := strings.Cut(why, ": ")
		f = f.See(table, "%s", reason)
	}
	return one(f.Advise("Install or repair nftables and iptables, or leave this out with --skip firewall."))
}

func chainName(chain facts.Chain) string {
	if chain.Backend == "iptables" {
		return "iptables " + chain.Name
	}
	return "nft " + chain.Family + " " + chain.Table + " " + chain.Name
}

// samplePod returns an address that a pod on this node's bridge could have.
func (v *view) samplePod() (netip.Addr, string) {
	config := v.activeCNI()
	for _, block := range v.podBlocks() {
		if config != nil && config.Bridge != "" && block.Addr().Is4() {
			return block.Addr().Next().Next(), config.Bridge
		}
	}
	return netip.Addr{}, ""
}

func firewallForward() Check {
	return Check{
		ID: checkid.FirewallForward, Title: "The firewall forwards pod traffic", needs: live | joined, run: judgeFirewallForward,
		Means:  `firewalld, ufw and Docker reject forwarded packets by default. Pods then get "no route to host" or time out, though every documented port is open.`,
		Proof:  `A packet from one pod to another is walked through the forward chains. Add-ons without a bridge bring rules of their own and are not judged.`,
		ByHand: `Trust the pod range: firewall-cmd --permanent --zone=trusted --add-source=RANGE, or ufw route allow from RANGE.`,
	}
}

func judgeFirewallForward(v *view) []finding.Finding {
	rules := v.Node.Firewall
	pod, bridge := v.samplePod()
	switch {
	case !pod.IsValid():
		return one(skip("", "There is no bridge-based pod network"))
	case !rules.OK():
		return one(unread("the firewall's rules", rules.Outcome))
	}
	packets := []firewall.Packet{{Source: pod, Destination: pod.Next(), In: bridge, Out: bridge}}
	for _, node := range v.Cluster.Nodes.Value {
		if blocks := prefixes(node.Spec.PodCIDR); len(blocks) > 0 && node.Name != v.Node.Name && blocks[0].Addr().Is4() && len(packets) == 1 {
			far := blocks[0].Addr().Next().Next()
			route, _ := v.Node.Network.Value.RouteTo(far)
			packets = append(packets, firewall.Packet{Source: pod, Destination: far, In: bridge, Out: route.Interface},
				firewall.Packet{Source: far, Destination: pod, In: route.Interface, Out: bridge})
		}
	}
	pods := v.podBlocks()[0]
	for _, whole := range prefixes(v.podRange().Value) {
		pods = pick(whole.Contains(pod), whole, pods)
	}
	for _, packet := range packets {
		packet.Hook, packet.Protocol, packet.Port = "forward", "udp", 53
		if block := firewall.Blocks(rules.Value.Chains, packet); block != nil {
			return one(fail("forward", "%s blocks traffic between pods", cmp.Or(rules.Value.Manager, "The firewall")).
				See(chainName(block.Base), "from %s to %s: %s", packet.Source, packet.Destination, block.Rule).Advise("Allow forwarding from and to %s. Do not flush the firewall.", pods).
				Mend(remedy.Choice("Let the firewall forward pod traffic", remedy.Allow{Chain: block.Base, Source: pods.String()})))
		}
	}
	if len(rules.Value.Unlisted) > 0 {
		return one(unlistedRules(rules.Value)[0].Because(finding.Any(checkid.FirewallPorts)))
	}
	return nil
}
