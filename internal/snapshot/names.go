package snapshot

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// aliases maps each private name, in lower case, to a neutral one.
type aliases map[string]string

// add gives each new name an alias such as node1. A name may have a port or a wildcard.
func (a aliases) add(kind string, names ...string) {
	for _, name := range names {
		name = strings.ToLower(strings.Trim(name, "*. "))
		if strings.Count(name, ":") == 1 { // more colons make an IPv6 address
			name, _, _ = strings.Cut(name, ":")
		}
		if a[name] != "" || !isPrivateName(name) {
			continue
		}
		alias := kind
		if strings.Contains(name, "_") { // an invalid node name stays invalid
			alias += "_"
		}
		alias += strconv.Itoa(len(a) + 1)
		if strings.Contains(name, ".") {
			alias += ".example"
		}
		a[name] = alias
	}
}

// isPrivateName reports whether a name needs an alias. Addresses and CIDRs are scrambled instead.
func isPrivateName(name string) bool {
	_, err := netip.ParseAddr(name)
	isAddress := err == nil || strings.ContainsAny(name, "[/")
	return name != "" && !isAddress && !isCommon(name)
}

// isCommon reports whether a name is the same on everybody's cluster.
func isCommon(name string) bool {
	suffixes := []string{"k8s.io", "kubernetes.io", "docker.io", "quay.io", "ghcr.io", "gcr.io", "cluster.local", "svc"}
	prefixes := []string{"localhost", "kubernetes", "ip6-"}
	return name == "root" ||
		slices.ContainsFunc(suffixes, func(end string) bool { return strings.HasSuffix(name, end) }) ||
		slices.ContainsFunc(prefixes, func(start string) bool { return strings.HasPrefix(name, start) })
}

// findAliases finds names in the fields meant for them, and in the URLs, DNS errors and images of
// any text. asJSON is the snapshot, encoded.
func findAliases(s *facts.Snapshot, asJSON string) aliases {
	names := aliases{}
	node := &s.Node
	names.add("node", node.Name, node.Machine.Hostname)
	for _, other := range s.Cluster.Nodes.Value {
		names.add("node", other.Name)
	}
	for _, placed := range s.Cluster.Scheduling.Placed.Value {
		names.add("node", slices.Sorted(maps.Keys(placed.Nodes))...)
	}
	for _, member := range node.Etcd.Members.Value {
		names.add("node", member.Name)
	}
	for _, pod := range s.Cluster.Pods.Value {
		names.add("node", pod.Spec.NodeName)
	}
	for _, entry := range node.Resolver.Hosts.Value {
		names.add("host", entry.Name)
	}
	for _, k := range node.Kubeconfigs {
		names.add("user", k.Owner)
	}
	// The group of each pattern is a name, or a list of names with commas.
	patterns := []string{
		`system:node:([\w.-]+)`,
		`https?://([\w.-]+)`,
		`lookup ([\w.-]+) on`,                   // Go's DNS errors
		`image\\*"?:? ?\\*"([\w-]+\.[\w.:-]+)/`, // an image's registry, in a field or quoted in a log
		`"(?:host|registry)":"([\w.:-]+)"`,
		`"names":\[([^\]]*)\]`, // a certificate's SANs
		`"noProxy":"([^"]*)"`,
		`(?:controlPlaneEndpoint|certSANs)","value":"([^"]*)"`,
	}
	for _, pattern := range patterns {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(asJSON, -1) {
			names.add("host", strings.Split(strings.ReplaceAll(match[1], `"`, ""), ",")...)
		}
	}
	return names
}
