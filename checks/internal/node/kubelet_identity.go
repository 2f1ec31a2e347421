package node

import (
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func KubeletName() check.Check {
	return check.Check{
		ID: checkid.KubeletName, Title: "The node's name is the one in the kubelet's certificate", Needs: check.NeedsInitialized, Run: judgeKubeletName,
		Description: `A kubelet may manage only the Node that its certificate names. After the machine is renamed it cannot register, and the old Node goes NotReady.`,
		Method:      `The host name or --hostname-override, against the certificate's common name.`,
		ManualFix:   `Give the machine its old name back, or pass --hostname-override to the kubelet.`,
	}
}

func judgeKubeletName(v *check.View) []finding.Finding {
	certified, path := v.CertifiedName()
	switch {
	case certified == "" || v.Node.Name == "":
		return check.OrDefault(v.WithoutPKI(), check.Skip("", "The kubelet has no node's certificate"))
	case certified == v.Node.Name:
		return check.Single(check.Pass(certified, "Both are %s", certified))
	}
	own, said := v.Cluster.Node(certified), check.FindLogLine(v.Node.Kubelet.Log, time.Time{}, `"`+v.Node.Name+`\"`, `"`+v.Node.Name+`"`)
	// A kubelet that started under the old name keeps it until it restarts.
	f := check.FailIf(own == nil || !check.IsReady(own) || said.Text != "", v.Node.Name, "The node calls itself %s, but its certificate is for %s", v.Node.Name, certified)
	if override := v.KubeletSetting("hostname-override"); override.Value != "" {
		f = f.SettingEvidencef(override, "--hostname-override=%s", override.Value)
	} else {
		f = f.Evidencef("the host name", "is %s", v.Node.Machine.Hostname)
	}
	return check.Single(f.Evidencef(path, "is for system:node:%s", certified).Advise("Go back to the name %s, or join again under the new one.", certified).
		WithFix(remedy.OptIn("Make the kubelet use the name "+certified, remedy.SetKubelet{Flag: "hostname-override", Value: certified})))
}

func KubeletNodeIP() check.Check {
	return check.Check{
		ID: checkid.KubeletNodeIP, Title: "The node's address is the one that the cluster can reach", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeNodeIP,
		Description: `The kubelet takes the address of the default route's interface, whatever kubeadm advertised. On Vagrant that is the
			same NAT address on every machine: nodes are Ready, but logs and exec reach the wrong one.`,
		Method:    `The Node's InternalIP against the other nodes', and against this machine's address on the way to the API server.`,
		ManualFix: `Add --node-ip=ADDRESS to KUBELET_EXTRA_ARGS in /etc/default/kubelet (/etc/sysconfig/kubelet on RPM systems), and restart the kubelet.`,
	}
}

func judgeNodeIP(v *check.View) []finding.Finding {
	if !v.Node.Network.OK() {
		return check.Single(check.UnknownFile("the addresses", v.Node.Network.Outcome))
	}
	server, facing := towardAPI(v)
	flag := v.KubeletSetting("node-ip")
	for _, addr := range check.AddressesIn(flag.Value) {
		if !v.Node.Network.Value.Has(addr) || addr.IsLoopback() {
			return withNodeIPFix(v, check.Fail(addr.String(), "The kubelet's --node-ip, %s, is not an address of this machine", addr).SettingEvidencef(flag, "--node-ip=%s", flag.Value).
				WithAliases(facts.KubeletName).Because(finding.About(addr.String(), checkid.NetworkAddress)), !strings.Contains(flag.Value, ","))
		}
	}
	own := v.OwnNode()
	if own == nil || !facts.InternalIP(own).IsValid() {
		return check.Single(check.Skip("", "The Node has no address to look at"))
	}
	addr := facts.InternalIP(own)
	twins := check.Filter(v.Cluster.Nodes.Value, func(n corev1.Node) bool {
		return n.Name != own.Name && facts.InternalIP(&n) == addr && check.IsReady(&n)
	})
	switch {
	case len(twins) > 0 && facing.Addr() != addr:
		return DuplicateNodeIP(v)
	case flag.Value == "" && facing.IsValid() && facing.Contains(server) && !facing.Contains(addr) && addr.Is4() == server.Is4() && v.Node.Network.Value.Has(addr):
		return withNodeIPFix(v, check.Warn(addr.String(), "The node's address, %s, is not on the API server's network", addr).Evidencef("Node/"+own.Name, "InternalIP %s", addr), false)
	}
	f := check.Pass(addr.String(), "The node's address is %s", addr)
	if facing.IsValid() && facing.Addr() != addr && v.Cluster.Access.Value.KubeletCredentials { // it cannot see a twin, but may be told of one
		f.Remedy = DuplicateNodeIP(v)[0].Remedy
	}
	return check.Single(f)
}

// towardAPI returns the API server's address, and this machine's on the way there.
func towardAPI(v *check.View) (server netip.Addr, own netip.Prefix) {
	server = check.AddrOf(v.Node.LocalAPIServer())
	if k := v.Node.Kubeconfig(facts.KubeletName); !server.IsValid() && k != nil {
		entry, _ := v.Node.Resolver.Hosts.Value.Get(check.HostOf(k.Server.Value))
		server = check.AddrOf(check.Pick(entry.Value == "", k.Server.Value, entry.Value))
	}
	return server, v.AddressToward(server).Prefix
}

func withNodeIPFix(v *check.View, f finding.Finding, sure bool) []finding.Finding {
	_, facing := towardAPI(v)
	if !facing.IsValid() {
		return check.Single(f.Advise("Give the kubelet --node-ip with the address by which the other nodes reach this one."))
	}
	return check.Single(f.Evidencef("this machine", "reaches the API server from %s", facing.Addr()).Advise("Give the kubelet --node-ip=%s.", facing.Addr()).
		WithFix(remedy.Repair("Set the node's address to "+facing.Addr().String(), remedy.SetKubelet{Flag: "node-ip", Value: facing.Addr().String()}).OptInIf(!sure)))
}

// DuplicateNodeIP is the finding for this node if another turns out to have its address. The one
// that reaches the API server from that address has none.
func DuplicateNodeIP(v *check.View) []finding.Finding {
	own := v.OwnNode()
	if _, facing := towardAPI(v); own == nil || facing.Addr() == facts.InternalIP(own) {
		return nil
	}
	addr := facts.InternalIP(own)
	return withNodeIPFix(v, check.Fail(addr.String(), "The node's address, %s, is another node's too", addr).Evidencef("Node/"+own.Name, "InternalIP %s", addr), true)
}

func NodeIdentity() check.Check {
	return check.Check{
		ID: checkid.NodeIdentity, Title: "Every Node is one machine, with an address of its own", Needs: check.NeedsAPI, Run: judgeIdentity,
		Description: `Two machines with one host name take turns at being the same Node. Two Nodes with one address get each other's kubectl logs and exec.`,
		Method:      `The Node's system UUID against this machine's, and each InternalIP against the other nodes'.`,
		ManualFix:   `Rename one machine, reset it and join it again. For a shared address, give each kubelet --node-ip.`,
	}
}

func judgeIdentity(v *check.View) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.UnknownResource("the nodes", v.Cluster.Nodes.Outcome)
	}
	var findings []finding.Finding
	if own, uuid := v.OwnNode(), v.Node.Machine.SystemUUID; own != nil && uuid != "" && check.IsReady(own) && !v.JustStarted() &&
		own.Status.NodeInfo.BootID != v.Node.Machine.BootID && !strings.EqualFold(own.Status.NodeInfo.SystemUUID, uuid) {
		findings = append(findings, check.Fail(own.Name, "Another machine is also registered as %s", own.Name).Evidencef("Node/"+own.Name, "has the system UUID %s", own.Status.NodeInfo.SystemUUID).
			Evidencef("this machine", "has %s", uuid).Advise("Rename one of the two, reset it and join it again."))
	}
	holders := map[string][]string{}
	var order []string
	for i := range v.Cluster.Nodes.Value {
		if node := &v.Cluster.Nodes.Value[i]; facts.InternalIP(node).IsValid() && check.IsReady(node) {
			address := facts.InternalIP(node).String()
			if holders[address] = append(holders[address], node.Name); len(holders[address]) == 2 {
				order = append(order, address)
			}
		}
	}
	for _, address := range order {
		f := check.Fail(address, "Nodes %s have the same address, %s", check.JoinNames(holders[address]), address).Evidencef("their InternalIP", "%s", address).
			Advise("Run `sudo kdoctor check` on each of them: it names the address for --node-ip.")
		for _, name := range holders[address] {
			f = f.Because(finding.On(name, finding.About(address, checkid.KubeletNodeIP)))
		}
		f.Shared, f.Nodes = true, holders[address]
		findings = append(findings, f)
	}
	return findings
}
