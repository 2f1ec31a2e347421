package checks

import (
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func describeMember(target string, v *view) *member {
	node := v.Node
	m := &member{target: target, name: v.name(), uuid: node.Machine.SystemUUID, machineID: node.Machine.MachineID, bootID: node.Machine.BootID, borrowed: v.borrowedAddress()}
	if k := node.Kubeconfig(facts.KubeletUser); k != nil {
		m.facing = v.addressToward(addrOf(k.Server.Value))
	}
	if own := v.ownNode(); own != nil && node.Network.Value.Has(facts.InternalIP(own)) {
		m.facing = v.addressToward(facts.InternalIP(own))
	}
	if node.Manifest(facts.APIServer) == nil {
		return m
	}
	m.servers = []string{node.LocalAPIServer()}
	if admin := node.Kubeconfig(facts.Admin); admin != nil {
		m.servers = append(m.servers, admin.Server.Value)
	}
	for component, flags := range map[string][]string{
		facts.APIServer:         {"service-cluster-ip-range", "service-account-issuer", "encryption-provider-config", "authorization-mode", "enable-admission-plugins", "feature-gates"},
		facts.ControllerManager: {"cluster-cidr"},
	} {
		for _, name := range flags {
			if manifest := node.Manifest(component); manifest != nil {
				m.shared = append(m.shared, facts.Setting{Name: "--" + name, Value: canonical(name, manifest.Flags.Value(name))})
			}
		}
	}
	if len(node.ClusterCA) > 0 && node.SigningKey != "" {
		m.shared = append(m.shared, facts.Setting{Name: "the cluster's CA", Value: node.ClusterCA[0].Fingerprint[:min(16, len(node.ClusterCA[0].Fingerprint))]},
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
func groupBy(members []*member, value func(*member) string) ([]string, map[string][]string) {
	var values []string
	holders := map[string][]string{}
	for _, m := range members {
		if key := value(m); key != "" && m.failure == "" {
			if holders[key] = append(holders[key], m.target); len(holders[key]) == 1 {
				values = append(values, key)
			}
		}
	}
	slices.SortStableFunc(values, func(a, b string) int { return len(holders[b]) - len(holders[a]) })
	return values, holders
}

func on(nodes []string, f finding.Finding) finding.Finding {
	f.Nodes = nodes
	return f
}

func networkPeers() Check {
	return Check{
		ID: checkid.NetworkPeers, Title: "The other nodes' ports can be reached", needs: live, run: judgePeers,
		Means:  `Every node must reach each API server, and each control plane every kubelet. A firewall in between is seen from neither end.`,
		Proof:  `With --nodes or --all-nodes, TCP connections to the control planes, and from each control plane to a sample of kubelets. etcd.members covers etcd. A UDP tunnel cannot be proved this way.`,
		ByHand: `Open the port, on the node or in the cloud's security group.`,
	}
}

func judgePeers(v *view) []finding.Finding {
	var findings []finding.Finding
	for _, peer := range only(v.Node.Peers, func(p facts.Peer) bool { return p.Failed() }) {
		port := parseURL(peer.Target).Port()
		server := pick(port == "10250", finding.Any(checkid.KubeletUnit), troubleWith(facts.APIServer))
		findings = append(findings, fail(peer.Target, "Port %s of %s cannot be reached", port, peer.Node).See(peer.Target, "%s", peer.Detail).
			Advise("%s", pick(peer.Result == facts.Refused, "Nothing listens there, or a firewall rejects it.", "Something on the way drops it. Look at the firewalls between the two.")).
			Because(finding.On(peer.Node, server, finding.About(port, checkid.FirewallPorts), finding.Any(checkid.KubeletNodeIP, checkid.NetworkAddress)), finding.About(peer.Node, checkid.NodeReady),
				finding.About(hostOf(peer.Target), checkid.NodeIdentity)))
	}
	return orElse(findings, pick(len(v.Node.Peers) == 0, skip("", "Needs --nodes or --all-nodes, and the API for the nodes' addresses"), pass("", "The other nodes' ports can be reached")))
}

func nodesReached() Check {
	return Check{
		ID: checkid.NodesReached, Title: "Every chosen node was examined",
		Means:  `A node that cannot be reached is unknown, and the others are reported all the same.`,
		Proof:  `ssh and sudo -n, or the node's Job, returned a snapshot.`,
		ByHand: `Try ssh NODE sudo -n true.`,
		compare: func(members []*member) (findings []finding.Finding) {
			for _, m := range only(members, func(m *member) bool { return m.failure != "" }) {
				findings = append(findings, on([]string{m.target}, unknown(m.target, "%s could not be examined", m.target).See(m.target, "%s", m.failure)))
			}
			return findings
		},
	}
}

func nodesUnique() Check {
	return Check{
		ID: checkid.NodesUnique, Title: "No two machines have the same name or ID",
		Means:  `Cloned machines keep their name and IDs. Two with one name take turns at being one Node; with one machine ID, DHCP and some pod networks confuse them.`,
		Proof:  `The node names, system UUIDs and machine IDs of the snapshots.`,
		ByHand: `Rename one, and join it again. For a new ID: empty /etc/machine-id, and reboot.`,
		compare: func(members []*member) (findings []finding.Finding) {
			for i, kind := range []string{"node name", "system UUID", "machine ID"} {
				values, holders := groupBy(members, func(m *member) string { return []string{m.name, m.uuid, m.machineID}[i] })
				for _, value := range only(values, func(value string) bool { return len(holders[value]) > 1 }) {
					findings = append(findings, on(holders[value], failIf(i == 0, value, "%s have the same %s", list(holders[value]), kind).See(kind, "%s", value).Advise("Give each its own.")))
				}
			}
			return findings
		},
	}
}

func nodesMTU() Check {
	return Check{
		ID: checkid.NodesMTU, Title: "Nodes on one network have the same MTU",
		Means:  `Small packets pass and large ones vanish, so connections open and then hang.`,
		Proof:  `The MTU of the interface that has each node's address, among the nodes in one subnet.`,
		ByHand: `ip link set INTERFACE mtu N, and the same in the network's configuration.`,
		compare: func(members []*member) (findings []finding.Finding) {
			subnet := func(m *member) string { return pick(m.facing.MTU > 0, m.facing.Prefix.Masked().String(), "") }
			subnets, _ := groupBy(members, subnet)
			for _, name := range subnets {
				values, holders := groupBy(members, func(m *member) string { return pick(subnet(m) == name, strconv.Itoa(m.facing.MTU), "") })
				if len(values) > 1 {
					findings = append(findings, disagreement(warn(name, "The nodes in %s have different MTUs", name), values, holders).Advise("Give them all the MTU of their network."))
				}
			}
			return findings
		},
	}
}

func disagreement(f finding.Finding, values []string, holders map[string][]string) finding.Finding {
	for i, value := range values {
		if f = f.See(list(holders[value]), "%s", value); i > 0 {
			f.Nodes = append(f.Nodes, holders[value]...)
		}
	}
	return f
}

func nodesControlPlanes() Check {
	return Check{
		ID: checkid.NodesControlPlanes, Title: "The control planes agree",
		Means:  `Behind a load balancer, a control plane with another key, range or flag fails a share of all requests.`,
		Proof:  `The CA, the service account key, and the flags that shape the cluster.`,
		ByHand: `Copy the key or the flag from the others, and restart that API server.`,
		compare: func(members []*member) (findings []finding.Finding) {
			var names []string
			for _, m := range members {
				for _, setting := range m.shared {
					names = append(names, setting.Name)
				}
			}
			for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
				values, holders := groupBy(members, func(m *member) string {
					setting, ok := m.shared.Get(name)
					return pick(ok && setting.Value == "", "not set", setting.Value)
				})
				if len(values) > 1 {
					findings = append(findings, disagreement(failIf(name[0] != '-', name, "The control planes differ in %s", name), values, holders).Advise("Make it the same on all of them."))
				}
			}
			return findings
		},
	}
}
