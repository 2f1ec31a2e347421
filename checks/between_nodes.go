package checks

import (
	"slices"
	"strconv"
	"strings"

	"kdoctor/checks/internal/check"
	nodechecks "kdoctor/checks/internal/node"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func describeMember(target string, v *check.View) *check.Member {
	node := v.Node
	m := &check.Member{Target: target, Name: v.Name(), Uuid: node.Machine.SystemUUID, MachineID: node.Machine.MachineID, BootID: node.Machine.BootID, DuplicateNodeIP: nodechecks.DuplicateNodeIP(v)}
	if k := node.Kubeconfig(facts.KubeletName); k != nil {
		m.SourceAddress = v.AddressToward(check.AddrOf(k.Server.Value))
	}
	if own := v.OwnNode(); own != nil && node.Network.Value.Has(facts.InternalIP(own)) {
		m.SourceAddress = v.AddressToward(facts.InternalIP(own))
	}
	if node.Manifest(facts.APIServer) == nil {
		return m
	}
	m.Servers = []string{node.LocalAPIServer()}
	if admin := node.Kubeconfig(facts.Admin); admin != nil {
		m.Servers = append(m.Servers, admin.Server.Value)
	}
	for component, flags := range map[string][]string{
		facts.APIServer:         {"service-cluster-ip-range", "service-account-issuer", "encryption-provider-config", "authorization-mode", "enable-admission-plugins", "feature-gates"},
		facts.ControllerManager: {"cluster-cidr"},
	} {
		for _, name := range flags {
			if manifest := node.Manifest(component); manifest != nil {
				m.Shared = append(m.Shared, facts.Setting{Name: "--" + name, Value: canonical(name, manifest.Flags.Value(name))})
			}
		}
	}
	if len(node.ClusterCA) > 0 && node.SigningKey != "" {
		m.Shared = append(m.Shared, facts.Setting{Name: "the cluster's CA", Value: node.ClusterCA[0].Fingerprint[:min(16, len(node.ClusterCA[0].Fingerprint))]},
			facts.Setting{Name: "the service account key", Value: node.SigningKey})
	}
	return m
}

// canonical sorts the lists whose order means nothing.
func canonical(flag, value string) string {
	if flag != "feature-gates" && flag != "enable-admission-plugins" {
		return value
	}
	return strings.Join(slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(value, ",", " "))), ",")
}

// groupBy returns the values that members have, the most common first, and the members behind each.
func groupBy(members []*check.Member, value func(*check.Member) string) ([]string, map[string][]string) {
	var values []string
	holders := map[string][]string{}
	for _, m := range members {
		if key := value(m); key != "" && m.Failure == "" {
			if holders[key] = append(holders[key], m.Target); len(holders[key]) == 1 {
				values = append(values, key)
			}
		}
	}
	slices.SortStableFunc(values, func(a, b string) int { return len(holders[b]) - len(holders[a]) })
	return values, holders
}

func networkPeers() check.Check {
	return check.Check{
		ID: checkid.NetworkPeers, Title: "The other nodes' ports can be reached", Needs: check.NeedsLive, Run: judgePeers,
		Description: `Every node must reach each API server, and each control plane every kubelet. A firewall in between is seen from neither end.`,
		Method:      `With --nodes or --all-nodes, TCP connections to the control planes, and from each control plane to a sample of kubelets. etcd.members covers etcd. A UDP tunnel cannot be proved this way.`,
		ManualFix:   `Open the port, on the node or in the cloud's security group.`,
	}
}

func judgePeers(v *check.View) []finding.Finding {
	var findings []finding.Finding
	for _, peer := range check.Filter(v.Node.Peers, func(p facts.Peer) bool { return p.Failed() }) {
		port := check.ParseURL(peer.Target).Port()
		server := check.Pick(port == "10250", finding.Any(checkid.KubeletUnit), check.NotRunning(facts.APIServer))
		findings = append(findings, check.Fail(peer.Target, "Port %s of %s cannot be reached", port, peer.Node).Evidencef(peer.Target, "%s", peer.Detail).
			Advise("%s", check.Pick(peer.Result == facts.Refused, "Nothing listens there, or a firewall rejects it.", "Something on the way drops it. Look at the firewalls between the two.")).
			Because(finding.On(peer.Node, server, finding.About(port, checkid.FirewallPorts), finding.Any(checkid.KubeletNodeIP, checkid.NetworkAddress)), finding.About(peer.Node, checkid.NodeReady),
				finding.About(check.HostOf(peer.Target), checkid.NodeIdentity)))
	}
	return check.OrDefault(findings, check.Pick(len(v.Node.Peers) == 0, check.Skip("", "Needs --nodes or --all-nodes, and the API for the nodes' addresses"), check.Pass("", "The other nodes' ports can be reached")))
}

func nodesReached() check.Check {
	return check.Check{
		ID: checkid.NodesReached, Title: "Every chosen node was examined",
		Description: `A node that cannot be reached is unknown, and the others are reported all the same.`,
		Method:      `ssh and sudo -n, or the node's Job, returned a snapshot.`,
		ManualFix:   `Try ssh NODE sudo -n true.`,
		Compare: func(members []*check.Member) (findings []finding.Finding) {
			for _, m := range check.Filter(members, func(m *check.Member) bool { return m.Failure != "" }) {
				findings = append(findings, check.WithNodes([]string{m.Target}, check.Unknown(m.Target, "%s could not be examined", m.Target).Evidencef(m.Target, "%s", m.Failure)))
			}
			return findings
		},
	}
}

func nodesUnique() check.Check {
	return check.Check{
		ID: checkid.NodesUnique, Title: "No two machines have the same name or ID",
		Description: `Cloned machines keep their name and IDs. Two with one name take turns at being one Node; with one machine ID, DHCP and some pod networks confuse them.`,
		Method:      `The node names, system UUIDs and machine IDs of the snapshots.`,
		ManualFix:   `Rename one, and join it again. For a new ID: empty /etc/machine-id, and reboot.`,
		Compare: func(members []*check.Member) (findings []finding.Finding) {
			for i, kind := range []string{"node name", "system UUID", "machine ID"} {
				values, holders := groupBy(members, func(m *check.Member) string { return []string{m.Name, m.Uuid, m.MachineID}[i] })
				for _, value := range check.Filter(values, func(value string) bool { return len(holders[value]) > 1 }) {
					findings = append(findings, check.WithNodes(holders[value], check.FailIf(i == 0, value, "%s have the same %s", check.JoinNames(holders[value]), kind).Evidencef(kind, "%s", value).Advise("Give each its own.")))
				}
			}
			return findings
		},
	}
}

func nodesMTU() check.Check {
	return check.Check{
		ID: checkid.NodesMTU, Title: "Nodes on one network have the same MTU",
		Description: `Small packets pass and large ones vanish, so connections open and then hang.`,
		Method:      `The MTU of the interface that has each node's address, among the nodes in one subnet.`,
		ManualFix:   `ip link set INTERFACE mtu N, and the same in the network's configuration.`,
		Compare: func(members []*check.Member) (findings []finding.Finding) {
			subnet := func(m *check.Member) string {
				return check.Pick(m.SourceAddress.MTU > 0, m.SourceAddress.Prefix.Masked().String(), "")
			}
			subnets, _ := groupBy(members, subnet)
			for _, name := range subnets {
				values, holders := groupBy(members, func(m *check.Member) string {
					return check.Pick(subnet(m) == name, strconv.Itoa(m.SourceAddress.MTU), "")
				})
				if len(values) > 1 {
					findings = append(findings, disagreement(check.Warn(name, "The nodes in %s have different MTUs", name), values, holders).Advise("Give them all the MTU of their network."))
				}
			}
			return findings
		},
	}
}

func disagreement(f finding.Finding, values []string, holders map[string][]string) finding.Finding {
	for i, value := range values {
		if f = f.Evidencef(check.JoinNames(holders[value]), "%s", value); i > 0 {
			f.Nodes = append(f.Nodes, holders[value]...)
		}
	}
	return f
}

func nodesControlPlanes() check.Check {
	return check.Check{
		ID: checkid.NodesControlPlanes, Title: "The control planes agree",
		Description: `Behind a load balancer, a control plane with another key, range or flag fails a share of all requests.`,
		Method:      `The CA, the service account key, and the flags that shape the cluster.`,
		ManualFix:   `Copy the key or the flag from the others, and restart that API server.`,
		Compare: func(members []*check.Member) (findings []finding.Finding) {
			var names []string
			for _, m := range members {
				for _, setting := range m.Shared {
					names = append(names, setting.Name)
				}
			}
			for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
				values, holders := groupBy(members, func(m *check.Member) string {
					setting, ok := m.Shared.Get(name)
					return check.Pick(ok && setting.Value == "", "not set", setting.Value)
				})
				if len(values) > 1 {
					findings = append(findings, disagreement(check.FailIf(name[0] != '-', name, "The control planes differ in %s", name), values, holders).Advise("Make it the same on all of them."))
				}
			}
			return findings
		},
	}
}
