package packetpath

import (
	"cmp"
	"slices"

	"kdoctor/internal/facts"
)

// Model is one network namespace. Nothing changes it after New.
type Model struct {
	network  facts.Fact[facts.Network]
	firewall facts.Fact[facts.Firewall]
	routing  *facts.Routing
	links    map[string]*facts.Link
	tables   map[int][]*facts.TableRoute
	chains   map[name]*facts.Chain
	sets     map[name]*facts.Set
	hooks    map[hookOf][]stage
	belowIP  []*facts.Chain // those of bridges and of single links
	tracks   map[bool]bool  // by IPv6: some rule has turned connection tracking on
}

// name is that of a chain or a set. An ipset has no table.
type name struct {
	legacy              bool
	family, table, name string
}

func nameIn(chain *facts.Chain, own string) name {
	return name{legacy: chain.Legacy, family: chain.Family, table: chain.Table, name: own}
}

// New returns the model of a namespace.
func New(network facts.Fact[facts.Network], firewall facts.Fact[facts.Firewall]) *Model {
	m := &Model{
		network:  network,
		firewall: firewall,
		routing:  &network.Value.Routing.Value,
		links:    map[string]*facts.Link{},
		tables:   map[int][]*facts.TableRoute{},
		chains:   map[name]*facts.Chain{},
		sets:     map[name]*facts.Set{},
		hooks:    map[hookOf][]stage{},
		tracks:   map[bool]bool{},
	}
	for i := range m.routing.Links {
		link := &m.routing.Links[i]
		m.links[link.Name] = link
	}
	for i := range m.routing.Routes {
		route := &m.routing.Routes[i]
		m.tables[route.Table] = append(m.tables[route.Table], route)
	}
	for i := range firewall.Value.Sets {
		set := &firewall.Value.Sets[i]
		m.sets[name{family: set.Family, table: set.Table, name: set.Name}] = set
	}
	for i := range firewall.Value.Chains {
		chain := &firewall.Value.Chains[i]
		m.chains[nameIn(chain, chain.Name)] = chain
		if isActive(chain) && (chain.Family == "bridge" || chain.Hook == "ingress" || chain.Hook == "egress") {
			m.belowIP = append(m.belowIP, chain)
		}
	}
	m.addStages(false)
	m.addStages(true)
	return m
}

// Walk returns the ways that a connection can take: one, or one for each random branch.
func (m *Model) Walk(packet Packet) []Path {
	if packet.In == loopback {
		packet.In = ""
	}
	if why := m.cannotWalk(packet); why != "" {
		return []Path{{Request: Leg{Outcome: unsure(why)}}}
	}
	var worlds []world
	search := &exploration{budget: walkSteps}
	complete := search.explore(func(choices *choices) bool {
		w := &walker{Model: m, choices: choices, given: packet}
		path := w.connection()
		if !choices.redundant {
			worlds = append(worlds, world{path: path, doubts: choices.doubts, draws: choices.draws})
		}
		return true
	})
	if !complete {
		return []Path{{Request: Leg{Outcome: unsure("the rules have too many branches to follow")}}}
	}
	return merge(worlds)
}

// cannotWalk says what is missing from the facts or from the packet, if anything is.
func (m *Model) cannotWalk(packet Packet) string {
	to, from := packet.Destination.Addr(), packet.Source.Addr()
	routing := m.network.Value.Routing
	switch {
	case !m.network.OK() || !routing.OK():
		return "the routing tables were not read" + because(m.network.Error, routing.Error)
	case !m.firewall.OK() || !m.firewall.Value.AllTables:
		return "not all of the firewall was read" + because(m.firewall.Error)
	case packet.Protocol != TCP && packet.Protocol != UDP:
		return "only TCP and UDP are modeled"
	case !isUnicast(to) || (from.IsValid() && !isUnicast(from)):
		return "only unicast addresses are modeled, and no link-local ones of IPv6"
	case from.IsValid() && from.Is4() != to.Is4():
		return "the source and the destination are of different families"
	case packet.In != "" && !from.IsValid():
		return "the packet has no source"
	}
	for _, table := range m.firewall.Value.Unread {
		if table.Family != familyName(!to.Is6()) {
			return "the table " + table.Family + " " + table.Table + " was not read" + because(table.Reason)
		}
	}
	return ""
}

func because(reasons ...string) string {
	if reason := cmp.Or(reasons...); reason != "" {
		return ": " + reason
	}
	return ""
}

func familyName(ipv6 bool) string {
	if ipv6 {
		return "ip6"
	}
	return "ip"
}

func inFamily(chain *facts.Chain, ipv6 bool) bool {
	return chain.Family == "inet" || chain.Family == familyName(ipv6)
}

// link never returns nil: a link may have come or gone between two dumps.
func (m *Model) link(name string) *facts.Link {
	if link, found := m.links[name]; found {
		return link
	}
	return &facts.Link{Name: name, Diverted: "something that was not read"}
}

// addresses returns those of a family, on one link or, with "", on all.
func (m *Model) addresses(link string, ipv6 bool) []facts.Address {
	return slices.DeleteFunc(slices.Clone(m.network.Value.Addresses), func(address facts.Address) bool {
		return address.Prefix.Addr().Is6() != ipv6 || (link != "" && address.Interface != link)
	})
}
