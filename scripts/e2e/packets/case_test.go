//go:build e2e

package packets

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// dice makes the choices of one case.
type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

// setup is the node of one case.
type setup struct {
	dice
	family
	sysctls  lines
	ip       lines
	unplug   string // a peer that takes its end of the link down
	ipsets   lines
	iptables map[string]map[string]*table // by backend and name
	nft      lines
	backend  string // of the node's own programs
	names    int
}

// table is the input of iptables-restore.
type table struct {
	policies map[string]string // "-" for a chain that is not built in
	rules    lines
}

func newSetup(d dice) *setup {
	s := &setup{dice: d, family: family(d.percent(30)), iptables: map[string]map[string]*table{}}
	s.backend = oneOf(d, "nft", "nft", "legacy")
	s.addSettings()
	s.addRoutes()
	s.addSets()
	software := []struct {
		chance int
		add    func()
	}{
		{80, oneOf(d, s.addKubeProxy, s.addKubeProxy, s.addKubeProxyNftables)},
		{70, s.addMasquerading}, {15, s.addNetworkPolicy}, {8, s.addCalico},
		{12, s.addDocker}, {10, s.addUfw}, {10, s.addFirewalld}, {8, s.addWgQuick}, {8, s.addTailscale},
		{55, s.addRandomIptables}, {25, s.addRandomIptables}, {55, s.addRandomNftables}, {20, s.addRandomNftables},
	}
	for _, program := range software {
		if d.percent(program.chance) {
			program.add()
		}
	}
	s.addLinkFaults()
	return s
}

func (s *setup) newName(prefix string) string {
	s.names++
	return fmt.Sprint(prefix, s.names)
}

func (s *setup) table(backend, name string) *table {
	if s.iptables[backend] == nil {
		s.iptables[backend] = map[string]*table{}
	}
	if s.iptables[backend][name] == nil {
		s.iptables[backend][name] = &table{policies: map[string]string{}}
	}
	return s.iptables[backend][name]
}

// add takes rules without their -A, one on a line. It declares the chains that they are in.
func (t *table) add(format string, values ...any) {
	for rule := range strings.Lines(strings.TrimSpace(fmt.Sprintf(format, values...))) {
		words := strings.Fields(rule)
		if !slices.Contains([]string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}, words[0]) {
			t.policies[words[0]] = "-"
		}
		if len(words) > 1 {
			t.rules.add("-A %s", strings.TrimSpace(rule))
		}
	}
}

func (s *setup) restoreInput(backend string) string {
	var input lines
	for _, name := range slices.Sorted(maps.Keys(s.iptables[backend])) {
		t := s.iptables[backend][name]
		input.add("*%s", name)
		for _, chain := range slices.Sorted(maps.Keys(t.policies)) {
			input.add(":%s %s [0:0]", chain, t.policies[chain])
		}
		input = append(append(input, t.rules...), "COMMIT")
	}
	return s.text(input.String())
}

func (s *setup) program(backend string) string {
	if s.family == ipv6 {
		return "ip6tables-" + backend
	}
	return "iptables-" + backend
}

func (s *setup) apply(n *network) {
	n.node.set(strings.Fields(s.text(s.sysctls.String()))...)
	n.ip(n.node, s.ip)
	if s.unplug != "" {
		n.ip(n.peers[s.unplug], lines{"link set eth0 down"})
	}
	n.node.run(s.text(s.ipsets.String()), "ipset", "restore")
	for _, backend := range slices.Sorted(maps.Keys(s.iptables)) {
		n.node.run(s.restoreInput(backend), s.program(backend)+"-restore", "--wait")
	}
	if len(s.nft) > 0 {
		n.node.run(s.text(s.nft.String()), "nft", "-f", "-")
	}
	n.settle()
}

func (s *setup) String() string {
	all := slices.Concat(s.sysctls, s.ip, lines{"unplugged: " + s.unplug}, s.ipsets, s.nft)
	text := s.text(all.String())
	for _, backend := range slices.Sorted(maps.Keys(s.iptables)) {
		text += "\n# " + s.program(backend) + "\n" + s.restoreInput(backend)
	}
	return text
}

// connection is one that a case tries.
type connection struct {
	from         string // a peer's link, or "" for the node
	source       string // "" lets the node choose
	sourcePort   int
	destination  string
	port         int
	protocol     string
	size         int
	dontFragment bool
}

func serverPorts() []int { return []int{53, 80, 443, 6443, 8080, 10250, 30080} }

// connection returns the case's next one. Only the last is large, since its sender remembers the path's MTU.
func (s *setup) connection(number int, last bool) connection {
	d := s.dice
	c := connection{sourcePort: 40000 + number, protocol: oneOf(d, "tcp", "tcp", "udp")}
	c.port = oneOf(d, serverPorts()...)
	var own []string
	if client := peers()[oneOf(d, 0, 0, 0, 1, 2, 2, 2, 3, 4, 4)]; d.percent(80) && client.link != s.unplug {
		c.from, own = client.link, client.addresses
		c.source = oneOf(d, own...)
	} else if d.percent(20) {
		c.source = "192.0.2.10"
	}
	for c.destination == "" || slices.Contains(own, c.destination) {
		c.destination = oneOf(d, oneOf(d, everyAddress()...), oneOf(d, everyAddress()...), "192.0.2.10")
	}
	if d.percent(25) {
		service := oneOf(d, services()...)
		c.destination, c.port, c.protocol = service.address, service.port, service.protocol
	}
	if last {
		c.size = oneOf(d, 1300, 1380, 1450, 1500)
		c.dontFragment = d.percent(70)
	}
	return c
}
