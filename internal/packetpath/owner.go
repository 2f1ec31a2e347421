package packetpath

import (
	"cmp"
	"slices"
	"strings"

	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
)

// ownerOfName goes by how the name of a chain or a table starts. The first that fits counts.
func ownerOfName(name string) Owner {
	name = strings.ToLower(name)
	// In its nftables mode, Calico puts the name of iptables' table in front.
	if rest, isCalicos := strings.CutPrefix(name, "filter-cali-"); isCalicos {
		name = "cali-" + rest
	}
	has := func(prefixes ...string) bool { return startsWithAny(name, prefixes...) }
	switch {
	case has("kube-network-policies") || cni.IsPolicyChain(name):
		return NetworkPolicy
	case has("kube-firewall"):
		return Kubelet
	case has("cni-", "cni_") || cni.OfChain(name).Name != "":
		return CNIPlugin
	case has("kube-"):
		return KubeProxy
	case has("firewalld"):
		return Firewalld
	case has("ufw-", "ufw6-"):
		return Ufw
	case has("docker"):
		return Docker
	case has("ts-", "wg-quick", "mullvad", "netbird"):
		return VPN
	case has("f2b-"):
		return Fail2ban
	case has("libvirt"):
		return Libvirt
	case has("istio"):
		return ServiceMesh
	}
	return ""
}

func startsWithAny(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// ownerOfRule names the owner of a rule, or with nil of a chain's policy.
func (m *Model) ownerOfRule(chain *facts.Chain, rule *facts.Rule) Owner {
	if owner := cmp.Or(ownerOfName(chain.Name), ownerOfName(chain.Table)); owner != "" || chain.Backend != "iptables" {
		return owner
	}
	manager := Owner(m.firewall.Value.Manager)
	has := func(other string) bool { return m.chains[nameIn(chain, other)] != nil }
	switch {
	case manager == Firewalld && has("INPUT_ZONES"): // with iptables, it owns the whole table
		return Firewalld
	case rule != nil:
		return ""
	case has("ufw-user-input") || has("ufw6-user-input"):
		return Ufw
	case chain.Name == "FORWARD" && chain.Policy == verdictDrop && has("DOCKER-USER"):
		return Docker
	}
	return ""
}

// OwnerOfLink goes by the name and the kind of a link.
func OwnerOfLink(link *facts.Link) Owner {
	switch {
	case startsWithAny(link.Name, "cni") || cni.OfLink(link.Name).Name != "":
		return CNIPlugin
	case link.Kind == "wireguard" || startsWithAny(link.Name, "tun", "wg", "tailscale", "zt", "ppp"):
		return VPN
	case startsWithAny(link.Name, "docker", "br-"):
		return Docker
	case startsWithAny(link.Name, "virbr"):
		return Libvirt
	}
	return ""
}

func (m *Model) ownerOfRoute(found route) Owner {
	const tailscaleTable, wgQuickTable = 52, 51820
	switch {
	case found.entry == nil || found.isLocal():
		return ""
	case found.entry.Table == tailscaleTable || found.entry.Table == wgQuickTable:
		return VPN
	case len(found.entry.NextHops) > 0:
		return OwnerOfLink(m.link(found.entry.NextHops[0].Link))
	}
	return ""
}
