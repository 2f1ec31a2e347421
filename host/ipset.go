package host

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kdoctor/internal/facts"
)

// ipsets reads the sets that rules name. It uses netlink, since a CNI plugin brings ipset only in its own image.
func ipsets(chains []facts.Chain) (sets []facts.Set) {
	seen := map[string]bool{}
	for _, chain := range chains {
		for _, rule := range chain.Rules {
			for _, match := range rule.Matches {
				if chain.Backend == "iptables" && match.Lookup != nil && !seen[match.Lookup.Set] {
					seen[match.Lookup.Set] = true
					sets = append(sets, ipset(match.Lookup.Set))
				}
			}
		}
	}
	return sets
}

func ipset(name string) facts.Set {
	messages, err := dump(unix.NETLINK_NETFILTER, unix.NFNL_SUBSYS_IPSET<<8|nl.IPSET_CMD_LIST,
		&nl.Nfgenmsg{NfgenFamily: unix.AF_INET},
		nl.NewRtAttr(nl.IPSET_ATTR_PROTOCOL, nl.Uint8Attr(nl.IPSET_PROTOCOL)),
		nl.NewRtAttr(nl.IPSET_ATTR_SETNAME, nl.ZeroTerminated(name)))
	if err != nil || len(messages) == 0 {
		return facts.Set{Name: name, Opaque: true}
	}
	const attributeBitmask = 12
	first := attributesOf(messages[0][nl.SizeofNfgenmsg:])
	header := first.nested(nl.IPSET_ATTR_DATA)
	set := facts.Set{Name: name, Type: first.text(nl.IPSET_ATTR_TYPENAME)}
	opaque := facts.Set{Name: name, Type: set.Type, Opaque: true}
	if header.has(nl.IPSET_ATTR_NETMASK) || header.has(attributeBitmask) {
		return opaque
	}
	for _, message := range messages {
		entries, _ := nl.ParseRouteAttr(attributesOf(message[nl.SizeofNfgenmsg:])[nl.IPSET_ATTR_ADT])
		for _, entry := range entries {
			key, known := ipsetKey(set.Type, attributesOf(entry.Value))
			if !known {
				return opaque
			}
			set.Elements = append(set.Elements, facts.Element{Key: key})
		}
	}
	return set
}

// ipsetKey has a part for each of the type's, and before the port of a hash its protocol.
func ipsetKey(setType string, entry attributes) (key []string, known bool) {
	method, parts, _ := strings.Cut(setType, ":")
	var ip, bits uint16 = nl.IPSET_ATTR_IP, nl.IPSET_ATTR_CIDR
	for part := range strings.SplitSeq(parts, ",") {
		switch part {
		case "ip", "net":
			var addr netip.Addr
			for _, raw := range entry.nested(ip) { // of one family or the other
				addr, _ = netip.AddrFromSlice(raw)
			}
			text := addr.String()
			if entry.has(bits) {
				text += "/" + strconv.Itoa(entry.number(bits))
			}
			key = append(key, text)
			ip, bits = nl.IPSET_ATTR_IP2, nl.IPSET_ATTR_CIDR2
		case "port":
			if method == "hash" {
				key = append(key, strconv.Itoa(entry.number(nl.IPSET_ATTR_PROTO)))
			}
			key = append(key, strconv.Itoa(entry.networkNumber(nl.IPSET_ATTR_PORT)))
		default:
			return nil, false
		}
	}
	return key, entry.networkNumber(nl.IPSET_ATTR_CADT_FLAGS)&nl.IPSET_FLAG_NOMATCH == 0
}
