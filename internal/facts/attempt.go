package facts

import "net/netip"

// Protocol is TCP or UDP.
type Protocol string

// The protocols of an Attempt.
const (
	TCP Protocol = "tcp"
	UDP Protocol = "udp"
)

// Attempt is one connection, or one exchange of datagrams, from a pod's network namespace.
// Its Result is NotProbed if kdoctor would not or could not send.
type Attempt struct {
	Probe
	From netip.AddrPort `json:"from,omitzero"`
	To   netip.AddrPort `json:"to,omitzero"`
	// Reporter sent the ICMP error that ended the attempt. A refusal without one was a TCP reset.
	Reporter netip.Addr `json:"reporter,omitzero"`
	// Prohibited is set if that error says that a filter rejected the packet.
	Prohibited bool `json:"prohibited,omitzero"`
	// Proxied is set if a sidecar in the pod itself took the connection, which says nothing about the target.
	Proxied bool `json:"proxied,omitzero"`
	// AnswerDue is set if whatever serves the port must answer: to TCP, and to a DNS query.
	AnswerDue bool `json:"answerDue,omitzero"`
}

// Clues are what the node's kernel tells about an attempt that failed, beyond its routes and rules.
type Clues struct {
	// WrongNeighbor is the link on which a permanent neighbor entry has another MAC address than the pod at the other end.
	WrongNeighbor string `json:"wrongNeighbor,omitzero"`
	// TunnelEnd is where the outer packets go, if the route leads into a VXLAN link.
	TunnelEnd netip.Addr `json:"tunnelEnd,omitzero"`
	// ReversePathDrops counts the packets, whosever they were, that rp_filter dropped during the attempt.
	ReversePathDrops int `json:"reversePathDrops,omitzero"`
}

// NameLookup is a name, resolved as a pod resolves it.
type NameLookup struct {
	Name      string        `json:"name,omitzero"`
	Resolver  PodResolver   `json:"resolver,omitzero"`
	Queries   []LookupQuery `json:"queries,omitzero"` // none if /etc/hosts has the name
	Addresses []netip.Addr  `json:"addresses,omitzero"`
}

// LookupQuery is one nameserver's answer about one name of the search list. NoSuchHost means that it has no address.
type LookupQuery struct {
	Probe
	Server netip.Addr `json:"server,omitzero"`
	Name   string     `json:"name,omitzero"`
}

// PodResolver is a pod's /etc/resolv.conf.
type PodResolver struct {
	Outcome
	Nameservers []netip.Addr `json:"nameservers,omitzero"`
	Search      []string     `json:"search,omitzero"`
	Dots        int          `json:"dots,omitzero"` // a name with fewer is tried with the search list first
	UseTCP      bool         `json:"useTCP,omitzero"`
}

// PodRoute is how a packet leaves a pod's network namespace.
type PodRoute struct {
	Source    netip.Addr `json:"source,omitzero"`
	Gateway   netip.Addr `json:"gateway,omitzero"`
	Interface string     `json:"interface,omitzero"`
	MTU       int        `json:"mtu,omitzero"`
	Local     bool       `json:"local,omitzero"`    // the address is the namespace's own
	HostLink  string     `json:"hostLink,omitzero"` // the node's end of the veth pair
	Bridge    string     `json:"bridge,omitzero"`   // of which that end is a port
}

// SizeTest is what became of full-size packets on a path. Sizes include the IP header.
type SizeTest struct {
	// Full is the size that was tried. It is 0 if not even a small packet was answered, and nothing is known.
	Full int `json:"full,omitzero"`
	// Reported is the lower MTU that the path announced by ICMP, if it did. TCP adapts to that.
	Reported int `json:"reported,omitzero"`
	// Largest is set only if larger packets are lost without a word.
	Largest int `json:"largest,omitzero"`
}

// PathMTU is the tests of one path.
type PathMTU struct {
	Out  SizeTest `json:"out,omitzero"`  // TCP segments to the port, which may not be fragmented
	Echo SizeTest `json:"echo,omitzero"` // pings, which come back at the same size
}
