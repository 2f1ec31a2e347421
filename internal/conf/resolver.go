package conf

import (
	"net/netip"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// The limits of glibc's resolver, and the kubelet's for a search list.
const (
	maxNameservers   = 3
	maxSearchDomains = 32
)

// PodResolver parses what a lookup needs of a resolv.conf.
func PodResolver(data []byte) facts.PodResolver {
	resolver := facts.PodResolver{Dots: 1}
	servers, _ := Nameservers("", data)
	for _, server := range servers[:min(len(servers), maxNameservers)] {
		resolver.Nameservers = append(resolver.Nameservers, netip.MustParseAddr(server.Value).Unmap())
	}
	for _, line := range Lines(data) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch keyword, values := fields[0], fields[1:]; keyword {
		case "search", "domain": // the last one wins
			resolver.Search = nil
			for _, domain := range values[:min(len(values), maxSearchDomains)] {
				resolver.Search = append(resolver.Search, strings.TrimSuffix(domain, "."))
			}
		case "options":
			applyResolverOptions(&resolver, values)
		}
	}
	return resolver
}

func applyResolverOptions(resolver *facts.PodResolver, options []string) {
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, ":"); name {
		case "ndots":
			resolver.Dots, _ = strconv.Atoi(value) // glibc also reads anything else as 0
		case "use-vc":
			resolver.UseTCP = true
		}
	}
}
