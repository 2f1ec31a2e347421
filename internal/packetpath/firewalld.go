package packetpath

import (
	"strings"

	"kdoctor/internal/facts"
)

// zoneOf names the zone whose rules for this machine's own ports start in a chain, if there is one.
func (m *Model) zoneOf(chain *facts.Chain) string {
	zone, found := strings.CutPrefix(strings.TrimPrefix(chain.Name, "filter_"), "IN_")
	// The chains of policies look alike. With iptables, only the stock one can be told from a zone.
	isPolicy := startsWithAny(zone, "policy_", "allow-host-ipv6")
	if !found || isPolicy || m.ownerOfRule(chain, nil) != Firewalld {
		return ""
	}
	return zone
}
