package facts

import "net/netip"

// Network holds addresses, routes and listening sockets.
type Network struct {
	Addresses   []Address      `json:"addresses,omitzero"`
	Routes      []Route        `json:"routes,omitzero"`
	Listeners   []Listener     `json:"listeners,omitzero"`
	BridgePorts map[string]int `json:"bridgePorts,omitzero"`
	Routing     Fact[Routing]  `json:"routing,omitzero"`
}

// Address is an address on an interface.
type Address struct {
	Interface string       `json:"interface,omitzero"`
	Prefix    netip.Prefix `json:"prefix,omitzero"`
	MTU       int          `json:"mtu,omitzero"`
	Scope     int          `json:"scope,omitzero"` // 0 is global, 253 the link, 254 the host
}

// Route is a unicast route, of any table that a packet without a mark can get to.
// A default route has a Destination of length zero.
type Route struct {
	Destination netip.Prefix `json:"destination,omitzero"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
	Interface   string       `json:"interface,omitzero"`
}

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.AddrPort `json:"address,omitzero"`
	PID     int            `json:"pid,omitzero"`
	Program string         `json:"program,omitzero"`
}

// Has reports whether a program on this machine can bind addr.
func (n Network) Has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	for _, a := range n.Addresses {
		if a.Prefix.Addr() == addr {
			return true
		}
	}
	return addr.IsLoopback() || addr.IsUnspecified()
}

// RouteTo returns the most specific route that covers addr.
func (n Network) RouteTo(addr netip.Addr) (best Route, found bool) {
	for _, route := range n.Routes {
		moreSpecific := !found || route.Destination.Bits() > best.Destination.Bits()
		if moreSpecific && route.Destination.Contains(addr) {
			best = route
			found = true
		}
	}
	return best, found
}

// Resolver is how the machine looks up names.
type Resolver struct {
	ResolvConf
	Owner      string         `json:"owner,omitzero"` // the daemon that writes the file, if any
	Hosts      Fact[Settings] `json:"hosts,omitzero"`
	HostsOwner string         `json:"hostsOwner,omitzero"` // the program that writes /etc/hosts, if any
	Answers    []DNSAnswer    `json:"answers,omitzero"`
	Upstream   ResolvConf     `json:"upstream,omitzero"` // the real servers behind the owner's local cache
}

// ResolvConf is a parsed resolver file.
type ResolvConf struct {
	File
	Nameservers Settings `json:"nameservers,omitzero"`
	Malformed   Settings `json:"malformed,omitzero"` // nameserver lines without a valid address
}

// DNSAnswer is one nameserver's reply about one name.
type DNSAnswer struct {
	Probe
	Name string `json:"name,omitzero"`
}
