package facts

import (
	"net/netip"
	"testing"
)

func TestRouteToPicksTheLongestPrefix(t *testing.T) {
	t.Parallel()
	network := Network{Routes: []Route{
		{Destination: netip.MustParsePrefix("0.0.0.0/0"), Interface: "eth0"},
		{Destination: netip.MustParsePrefix("10.244.1.0/24"), Interface: "cni0"},
		{Destination: netip.MustParsePrefix("10.0.0.0/8"), Interface: "eth1"},
	}}
	for addr, want := range map[string]string{"10.244.1.5": "cni0", "10.1.1.1": "eth1", "192.0.2.1": "eth0", "fd00::1": ""} {
		route, found := network.RouteTo(netip.MustParseAddr(addr))
		if route.Interface != want || found != (want != "") {
			t.Errorf("the route to %s is %+v (found: %t), want one over %q", addr, route, found, want)
		}
	}
}

func TestHasWhatAProgramCanBind(t *testing.T) {
	t.Parallel()
	network := Network{Addresses: []Address{{Prefix: netip.MustParsePrefix("192.0.2.11/24")}}}
	for addr, want := range map[string]bool{
		"192.0.2.11":        true,
		"::ffff:192.0.2.11": true,
		"127.0.0.53":        true,
		"0.0.0.0":           true,
		"192.0.2.12":        false,
	} {
		if got := network.Has(netip.MustParseAddr(addr)); got != want {
			t.Errorf("Has(%s) = %t", addr, got)
		}
	}
}
