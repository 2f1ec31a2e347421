package network

import (
	"cmp"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/packetpath"
	"kdoctor/internal/redact"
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

// unlistedRules returns the finding about tables that could not be read, which must not pass as having no rules.
func unlistedRules(firewall facts.Firewall, ipv6 bool) (f finding.Finding, found bool) {
	f = check.Unknown(subjectFirewallRules, "Could not list all of the firewall's rules").
		Advise("Install or repair nftables and iptables, or skip this check with --skip firewall.")
	for _, entry := range firewall.Unlisted {
		table, reason, _ := strings.Cut(entry, ": ")
		f = f.Evidencef(table, "%s", reason)
	}
	for _, table := range firewall.Unread {
		if ipv6 && table.Family == "ip6" && facts.IsHostFilter(table.Family, table.Table) {
			f = f.Evidencef("table ip6 "+table.Table, "%s", table.Reason)
		}
	}
	return f, len(f.Evidence) > 0
}

// blockedPacket is a sample, and what stops it.
type blockedPacket struct {
	packetpath.Sample
	by *packetpath.Hop
}

// blockedPackets returns the first packet that each base chain, or each zone of firewalld, stops.
func blockedPackets(model *packetpath.Model, packets []packetpath.Sample) []blockedPacket {
	var blocked []blockedPacket
	for _, packet := range packets {
		by := model.Blocks(packet)
		isKnown := func(other blockedPacket) bool {
			return packetpath.ChainName(other.by.Base) == packetpath.ChainName(by.Base) && other.by.Zone == by.Zone
		}
		if by != nil && !slices.ContainsFunc(blocked, isKnown) {
			blocked = append(blocked, blockedPacket{Sample: packet, by: by})
		}
	}
	return blocked
}

// isDenied reports whether somebody has told ufw or firewalld to refuse this traffic. A new rule would come after
// that one or, in ufw, replace it for good.
func (b blockedPacket) isDenied() bool {
	chain := b.by.Chain.Name
	if b.by.Owner == packetpath.Ufw {
		return strings.Contains(chain, "-user-")
	}
	comesFirst := strings.HasSuffix(chain, "_deny") || strings.HasSuffix(chain, "_pre")
	return b.by.Owner == packetpath.Firewalld && b.Hook == packetpath.Input && comesFirst
}

// deniedAdvice is for a packet that isDenied.
func deniedAdvice(b blockedPacket) string {
	const start = "A rule refuses that traffic on purpose. Delete or narrow it. To find it, run: "
	switch {
	case b.by.Owner == packetpath.Ufw:
		return start + "ufw status numbered"
	case b.by.Zone == "":
		return start + "firewall-cmd --list-all-policies"
	}
	return start + "firewall-cmd --list-all --zone=" + redact.Quote(b.by.Zone)
}

func familyName(ipv6 bool) string {
	if ipv6 {
		return "IPv6"
	}
	return "IPv4"
}
