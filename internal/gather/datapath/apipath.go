package datapath

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"strconv"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/podnet"
)

// ToAPIServer sends full-size packets from the node to a server. It returns the zero value if there is no path to try.
func ToAPIServer(ctx context.Context, server string) facts.APIPath {
	parsed, err := url.Parse(server)
	if err != nil {
		return facts.APIPath{}
	}
	port, _ := strconv.ParseUint(parsed.Port(), 10, 16)
	lookup, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(lookup, "ip", parsed.Hostname())
	if err != nil {
		return facts.APIPath{}
	}
	node, err := podnet.OfNode()
	if err != nil {
		return facts.APIPath{}
	}
	defer node.Close()
	to := netip.AddrPortFrom(addresses[0].Unmap(), cmp.Or(uint16(port), httpsPort))
	route := node.Route(to.Addr())
	if !route.OK() || route.Value.Local {
		return facts.APIPath{}
	}
	return facts.APIPath{To: to, Route: route.Value, MTU: node.PathMTU(ctx, route.Value, to)}
}
