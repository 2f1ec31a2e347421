package facts

import "net/netip"

// Routing is how one network namespace moves packets, apart from its firewall.
type Routing struct {
	Links  []Link       `json:"links,omitzero"`
	Rules  []PolicyRule `json:"rules,omitzero"`  // in the kernel's order
	Routes []TableRoute `json:"routes,omitzero"` // of every table, but for IPv6 link-local and multicast
	All    LinkSettings `json:"all,omitzero"`    // net.ipv4.conf.all, net.ipv6.conf.all and net.bridge
	// BridgeNetfilter says that br_netfilter is loaded.
	BridgeNetfilter bool `json:"bridgeNetfilter,omitzero"`
	IPsec           bool `json:"ipsec,omitzero"` // there are xfrm policies
}

// LinkKind is the kernel's name for a kind of link, such as veth, bridge, vxlan or wireguard. Hardware has none.
type LinkKind string

// Link is a network interface.
type Link struct {
	Name        string       `json:"name,omitzero"`
	Index       int          `json:"index,omitzero"`
	Kind        LinkKind     `json:"kind,omitzero"`
	MTU         int          `json:"mtu,omitzero"`
	Down        bool         `json:"down,omitzero"`
	NoCarrier   bool         `json:"noCarrier,omitzero"`
	Promiscuous bool         `json:"promiscuous,omitzero"`
	Master      string       `json:"master,omitzero"`    // its bridge, bond or VRF
	PeerIndex   int          `json:"peerIndex,omitzero"` // of a veth's other end, in that end's namespace
	Settings    LinkSettings `json:"settings,omitzero"`
	// Diverted names what can take packets past routing and netfilter here, such as an XDP program or tc filters.
	Diverted string `json:"diverted,omitzero"`

	// Of a bridge's port.
	Hairpin  bool `json:"hairpin,omitzero"`
	Isolated bool `json:"isolated,omitzero"`
	Blocking bool `json:"blocking,omitzero"` // its STP state is not forwarding

	// Of a VXLAN link.
	TunnelPort   int        `json:"tunnelPort,omitzero"`
	TunnelSource netip.Addr `json:"tunnelSource,omitzero"`
}

// LinkSettings are the sysctls of one link, or of all, that decide about a packet.
type LinkSettings struct {
	Forwarding      bool `json:"forwarding,omitzero"`
	RPFilter        int  `json:"rpFilter,omitzero"`
	AcceptLocal     bool `json:"acceptLocal,omitzero"`
	RouteLocalnet   bool `json:"routeLocalnet,omitzero"`
	SrcValidMark    bool `json:"srcValidMark,omitzero"`
	IPv6Forwarding  bool `json:"ipv6Forwarding,omitzero"` // of a link: force_forwarding
	IPv6Disabled    bool `json:"ipv6Disabled,omitzero"`
	IPv6MTU         int  `json:"ipv6MTU,omitzero"`
	BridgeIptables  bool `json:"bridgeIptables,omitzero"` // bridge-nf-call-iptables, or a bridge's own option
	BridgeIP6tables bool `json:"bridgeIp6tables,omitzero"`
}

// RouteType is what a route or a policy rule does, as ip names it.
type RouteType string

// The types of routes and policy rules.
const (
	RouteUnicast     RouteType = "unicast" // of a policy rule: look up its table
	RouteLocal       RouteType = "local"
	RouteBroadcast   RouteType = "broadcast"
	RouteBlackhole   RouteType = "blackhole"
	RouteUnreachable RouteType = "unreachable"
	RouteProhibit    RouteType = "prohibit"
	RouteThrow       RouteType = "throw"
	RouteGoto        RouteType = "goto" // only a policy rule
	RouteNop         RouteType = "nop"  // only a policy rule
	RouteOther       RouteType = "other"
)

// The routing tables that have names.
const (
	TableDefault = 253
	TableMain    = 254
	TableLocal   = 255
)

// TableRoute is a route of any type in any table.
type TableRoute struct {
	Table       int          `json:"table,omitzero"`
	Type        RouteType    `json:"type,omitzero"`
	Destination netip.Prefix `json:"destination,omitzero"`
	Metric      int          `json:"metric,omitzero"`
	Source      netip.Addr   `json:"source,omitzero"` // the preferred one
	Scope       int          `json:"scope,omitzero"`
	MTU         int          `json:"mtu,omitzero"`
	NextHops    []NextHop    `json:"nextHops,omitzero"` // without the dead ones
}

// NextHop is one way that a route leads.
type NextHop struct {
	Link    string     `json:"link,omitzero"`
	Gateway netip.Addr `json:"gateway,omitzero"`
}

// PolicyRule is a line of `ip rule`. A selector that is zero matches every packet.
type PolicyRule struct {
	IPv6     bool      `json:"ipv6,omitzero"`
	Priority int       `json:"priority,omitzero"`
	Type     RouteType `json:"type,omitzero"`
	Table    int       `json:"table,omitzero"`
	Goto     int       `json:"goto,omitzero"`
	// MinPrefix is suppress_prefixlength plus one: a route with a shorter prefix does not count.
	MinPrefix int `json:"minPrefix,omitzero"`

	Not              bool         `json:"not,omitzero"`
	From             netip.Prefix `json:"from,omitzero"`
	To               netip.Prefix `json:"to,omitzero"`
	In               string       `json:"in,omitzero"`
	Out              string       `json:"out,omitzero"`
	Mark             uint32       `json:"mark,omitzero"`
	Mask             uint32       `json:"mask,omitzero"`
	Protocol         int          `json:"protocol,omitzero"`
	SourcePorts      [2]int       `json:"sourcePorts,omitzero"`
	DestinationPorts [2]int       `json:"destinationPorts,omitzero"`
	Opaque           bool         `json:"opaque,omitzero"` // it has a further selector, such as uidrange
}
