package network

import (
	"cmp"
	"net/netip"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/packetpath"
)

// Subjects of the firewall checks.
const (
	subjectInput         = "input"
	subjectForward       = "forward"
	subjectFirewallRules = "the firewall's rules"
)

// firewallName is how a summary starts: with firewalld or ufw if one of them manages the rules.
func firewallName(firewall facts.Firewall) string {
	return cmp.Or(firewall.Manager, "The firewall")
}

// unlistedRules is the finding about tables that could not be read, which must not pass as having no rules.
func unlistedRules(firewall facts.Firewall) finding.Finding {
	f := check.Unknown(subjectFirewallRules, "Could not list all of the firewall's rules").
		Advise("Install or repair nftables and iptables, or skip this check with --skip firewall.")
	for _, entry := range firewall.Unlisted {
		table, reason, _ := strings.Cut(entry, ": ")
		f = f.Evidencef(table, "%s", reason)
	}
	return f
}

// samplePod returns an IPv4 address that a pod on this node could have, and its bridge.
// The address is not valid if the CNI plugin uses no bridge.
func samplePod(v *check.View) (addr netip.Addr, bridge string) {
	config := v.ActiveCNI()
	if config == nil || config.Bridge == "" {
		return netip.Addr{}, ""
	}
	for _, cidr := range v.NodePodCIDRs() {
		if cidr.Addr().Is4() {
			return firstPodIP(cidr), config.Bridge
		}
	}
	return netip.Addr{}, ""
}

// firstPodIP skips the network's own address, and the next, which is the bridge's.
func firstPodIP(cidr netip.Prefix) netip.Addr {
	return cidr.Addr().Next().Next()
}

// firstBlocked returns the first packet that the firewall stops, and what stops it. The block is nil if all pass.
func firstBlocked(model *packetpath.Model, packets []packetpath.Sample) (packetpath.Sample, *packetpath.Hop) {
	for _, packet := range packets {
		if block := model.Blocks(packet); block != nil {
			return packet, block
		}
	}
	return packetpath.Sample{}, nil
}
