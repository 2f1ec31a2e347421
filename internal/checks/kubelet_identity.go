package checks

import (
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

func kubeletName() Check {
	return Check{
		ID: checkid.KubeletName, Title: "The node's name is the one in the kubelet's certificate", needs: joined, run: judgeKubeletName,
		Means:  `A kubelet may manage only the Node that its certificate names. After the machine is renamed it cannot register, and the old Node goes NotReady.`,
		Proof:  `The host name or --hostname-override, against the certificate's common name.`,
		ByHand: `Give the machine its old name back, or pass --hostname-override to the kubelet.`,
	}
}

// certifiedName returns the node that the kubelet's certificate is for, and that file.
func (v *view) certifiedName() (name, path string) {
	if k := v.Node.Kubeconfig(facts.KubeletUser); k != nil && k.Client != nil {
		if name, ok := strings.CutPrefix(k.Client.Certificate.CommonName, "system:node:"); ok {
			return name, k.Client.Path
		}
	}
	return "", ""
}

func judgeKubeletName(v *view) []finding.Finding {
	certified, path := v.certifiedName()
	switch {
	case certified == "" || v.Node.Name == "":
		return orElse(v.withoutPKI(), skip("", "The kubelet has no node's certificate"))
	case certified == v.Node.Name:
		return one(pass(certified, "Both are %s", certified))
	}
	own, said := v.Cluster.Node(certified), logged(v.Node.Kubelet.Log, time.Time{}, `"`+v.Node.Name+`\"`, `"`+v.Node.Name+`"`)
	// A kubelet that started under the old name keeps it until it restarts.
	f := failIf(own == nil || !isReady(own) || said.Text != "", v.Node.Name, "The node calls itself %s, but its certificate is for %s", v.Node.Name, certified)
	if override := v.kubelet("hostname-override"); override.Value != "" {
		f = f.At(override, "--hostname-override=%s", override.Value)
	} else {
		f = f.See("the host name", "is %s", v.Node.Machine.Hostname)
	}
	return one(f.See(path, "is for system:node:%s", certified).Advise("Go back to the name %s, or join again under the new one.", certified).
		Mend(remedy.Choice("Make the kubelet use the name "+certified, remedy.SetKubelet{Flag: "hostname-override", Value: certified})))
}

func kubeletNodeIP() Check {
	return Check{
		ID: checkid.KubeletNodeIP, Title: "The node's address is the one that the cluster can reach", needs: live | joined, run: judgeNodeIP,
		Means: `The kubelet takes the address of the default route's interface, whatever kubeadm advertised. On Vagrant that is the
			same NAT address on every machine: nodes are Ready, but logs and exec reach the wrong one.`,
		Proof:  `The Node's InternalIP against the other nodes', and against this machine's address on the way to the API server.`,
		ByHand: `Add --node-ip=ADDRESS to KUBELET_EXTRA_ARGS in /etc/default/kubelet (/etc/sysconfig/kubelet on RPM systems), and restart the kubelet.`,
	}
}

func judgeNodeIP(v *view) []finding.Finding {
	if !v.Node.Network.OK() {
		return one(unread("the addresses", v.Node.Network.Outcome))
	}
	server, facing := v.towardAPI()
	flag := v.kubelet("node-ip")
	for _, addr := range addressesIn(flag.Value) {
		if !v.Node.Network.Value.Has(addr) || addr.IsLoopback() {
			return v.mendNodeIP(fail(addr.String(), "The kubelet's --node-ip, %s, is not an address of this machine", addr).At(flag, "--node-ip=%s", flag.Value).
				Concerning(facts.KubeletUser).Because(finding.About(addr.String(), checkid.NetworkAddress)), !strings.Contains(flag.Value, ","))
		}
	}
	own := v.ownNode()
	if own == nil || !facts.InternalIP(own).IsValid() {
		return one(skip("", "The Node has no address to look at"))
	}
	addr := facts.InternalIP(own)
	twins := only(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Name != own.Name && facts.InternalIP(&n) == addr && isReady(&n) })
	switch {
	case len(twins) > 0 && facing.Addr() != addr:
		return v.borrowedAddress()
	case flag.Value == "" && facing.IsValid() && facing.Contains(server) && !facing.Contains(addr) && addr.Is4() == server.Is4() && v.Node.Network.Value.Has(addr):
		return v.mendNodeIP(warn(addr.String(), "The node's address, %s, is not on the API server's network", addr).See("Node/"+own.Name, "InternalIP %s", addr), false)
	}
	f := pass(addr.String(), "The node's address is %s", addr)
	if facing.IsValid() && facing.Addr() != addr && v.Cluster.Access.Value.NodeOnly { // it cannot see a twin, but may be told of one
		f.Remedy = v.borrowedAddress()[0].Remedy
	}
	return one(f)
}

// towardAPI returns the API server's address, and this machine's on the way there.
func (v *view) towardAPI() (server netip.Addr, own netip.Prefix) {
	server = addrOf(v.Node.LocalAPIServer())
	if k := v.Node.Kubeconfig(facts.KubeletUser); !server.IsValid() && k != nil {
		entry, _ := v.Node.Resolver.Hosts.Value.Get(hostOf(k.Server.Value))
		server = addrOf(pick(entry.Value == "", k.Server.Value, entry.Value))
	}
	return server, v.addressToward(server).Prefix
}

func (v *view) mendNodeIP(f finding.Finding, sure bool) []finding.Finding {
	_, facing := v.towardAPI()
	if !facing.IsValid() {
		return one(f.Advise("Give the kubelet --node-ip with the address by which the other nodes reach this one."))
	}
	return one(f.See("this machine", "reaches the API server from %s", facing.Addr()).Advise("Give the kubelet --node-ip=%s.", facing.Addr()).
		Mend(remedy.Repair("Set the node's address to "+facing.Addr().String(), remedy.SetKubelet{Flag: "node-ip", Value: facing.Addr().String()}).ChoiceIf(!sure)))
}

// borrowedAddress is the finding for this node if another turns out to have its address. The one
// that reaches the API server from that address has none.
func (v *view) borrowedAddress() []finding.Finding {
	own := v.ownNode()
	if _, facing := v.towardAPI(); own == nil || facing.Addr() == facts.InternalIP(own) {
		return nil
	}
	addr := facts.InternalIP(own)
	return v.mendNodeIP(fail(addr.String(), "The node's address, %s, is another node's too", addr).See("Node/"+own.Name, "InternalIP %s", addr), true)
}

func nodeIdentity() Check {
	return Check{
		ID: checkid.NodeIdentity, Title: "Every Node is one machine, with an address of its own", needs: theAPI, run: judgeIdentity,
		Means:  `Two machines with one host name take turns at being the same Node. Two Nodes with one address get each other's kubectl logs and exec.`,
		Proof:  `The Node's system UUID against this machine's, and each InternalIP against the other nodes'.`,
		ByHand: `Rename one machine, reset it and join it again. For a shared address, give each kubelet --node-ip.`,
	}
}

func judgeIdentity(v *view) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.unlisted("the nodes", v.Cluster.Nodes.Outcome)
	}
	var findings []finding.Finding
	if own, uuid := v.ownNode(), v.Node.Machine.SystemUUID; own != nil && uuid != "" && isReady(own) && !v.justStarted() &&
		own.Status.NodeInfo.BootID != v.Node.Machine.BootID && !strings.EqualFold(own.Status.NodeInfo.SystemUUID, uuid) {
		findings = append(findings, fail(own.Name, "Another machine is also registered as %s", own.Name).See("Node/"+own.Name, "has the system UUID %s", own.Status.NodeInfo.SystemUUID).
			See("this machine", "has %s", uuid).Advise("Rename one of the two, reset it and join it again."))
	}
	holders := map[string][]string{}
	var order []string
	for i := range v.Cluster.Nodes.Value {
		if node := &v.Cluster.Nodes.Value[i]; facts.InternalIP(node).IsValid() && isReady(node) {
			address := facts.InternalIP(node).String()
			if holders[address] = append(holders[address], node.Name); len(holders[address]) == 2 {
				order = append(order, address)
			}
		}
	}
	for _, address := range order {
		f := fail(address, "Nodes %s have the same address, %s", list(holders[address]), address).See("their InternalIP", "%s", address).
			Advise("Run `sudo kdoctor check` on each of them: it names the address for --node-ip.")
		for _, name := range holders[address] {
			f = f.Because(finding.On(name, finding.About(address, checkid.KubeletNodeIP)))
		}
		f.Shared, f.Nodes = true, holders[address]
		findings = append(findings, f)
	}
	return findings
}
