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

// renaming gives each private name a neutral one.
type renaming map[string]string

// add takes names, also with a port.
func (r renaming) add(kind string, names ...string) {
	for _, name := range names {
		if name = strings.ToLower(strings.Trim(name, "*. ")); strings.Count(name, ":") == 1 {
			name, _, _ = strings.Cut(name, ":")
		}
		if _, notAddress := netip.ParseAddr(name); notAddress == nil || name == "" || r[name] != "" || strings.ContainsAny(name, "[/") || isCommon(name) {
			continue
		}
		number := strconv.Itoa(len(r) + 1)
		if strings.Contains(name, "_") { // a name that no node may have stays one
			number = "_" + number
		}
		if r[name] = kind + number; strings.Contains(name, ".") {
			r[name] += ".example"
		}
	}
}

// isCommon reports whether a name is the same on everybody's cluster.
func isCommon(name string) bool {
	public := []string{"k8s.io", "kubernetes.io", "docker.io", "quay.io", "ghcr.io", "gcr.io", "cluster.local", "svc"}
	return name == "root" ||
		slices.ContainsFunc(public, func(end string) bool { return strings.HasSuffix(name, end) }) ||
		slices.ContainsFunc([]string{"localhost", "kubernetes", "ip6-"}, func(start string) bool { return strings.HasPrefix(name, start) })
}

// aliases finds names in the fields that hold them, and in the URLs, lookups and images of any text.
func aliases(s *facts.Snapshot, text string) renaming {
	names, node := renaming{}, &s.Node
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
	for _, pattern := range []string{
		`system:node:([\w.-]+)`, `https?://([\w.-]+)`, `lookup ([\w.-]+) on`, `image\\*"?:? ?\\*"([\w-]+\.[\w.:-]+)/`, `"(?:host|registry)":"([\w.:-]+)"`,
		`"names":\[([^\]]*)\]`, `"noProxy":"([^"]*)"`, `(?:controlPlaneEndpoint|certSANs)","value":"([^"]*)"`,
	} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			names.add("host", strings.Split(strings.ReplaceAll(match[1], `"`, ""), ",")...)
		}
	}
	return names
}
