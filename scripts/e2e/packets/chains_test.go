//go:build e2e

package packets

import (
	"fmt"
	"slices"
	"strings"
)

func (s *setup) addSets() {
	s.ipsets.add("create nets hash:net family inet")
	s.ipsets.add("create ends hash:ip,port family inet")
	for range 3 {
		s.ipsets.add("add -exist nets %s", s.prefix())
		s.ipsets.add("add -exist ends %s,%s:%d", s.end()...)
	}
}

func (d dice) end() []any {
	return []any{oneOf(d, "192.0.2.10", "10.244.0.3", "10.244.2.2"), oneOf(d, "tcp", "udp"), oneOf(d, serverPorts()...)}
}

// place returns a table of iptables, and one of its hooks.
func (d dice) place() (table, hook string) {
	table = oneOf(d, "filter", "filter", "filter", "filter", "nat", "nat", "mangle", "mangle", "raw", "security")
	return table, oneOf(d, map[string][]string{
		"filter":   {"input", "input", "forward", "forward", "output"},
		"security": {"input", "forward", "output"},
		"nat":      {"prerouting", "output", "postrouting"},
		"mangle":   {"prerouting", "prerouting", "input", "forward", "output", "output", "postrouting"},
		"raw":      {"prerouting", "output"},
	}[table]...)
}

func (d dice) rule(hook string) rule {
	return rule{dice: d, hook: hook, protocol: oneOf(d, "", "", "tcp", "tcp", "udp")}
}

// addRandomIptables uses either backend, whichever the node's programs use.
func (s *setup) addRandomIptables() {
	backend := oneOf(s.dice, "nft", "legacy")
	for range 1 + s.IntN(3) {
		name, hook := s.place()
		t := s.table(backend, name)
		chain := strings.ToUpper(hook)
		if name == "filter" && s.percent(15) {
			t.policies[chain] = "DROP"
			t.add("%s -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", chain)
		}
		if name == "raw" && hook == "prerouting" && s.percent(30) {
			t.add("PREROUTING -m rpfilter --invert %s -j DROP", oneOf(s.dice, "", "--validmark"))
		}
		s.fillIptables(t, name, hook, chain, 0)
	}
}

func (s *setup) fillIptables(t *table, name, hook, chain string, depth int) {
	for range 1 + s.IntN(4) {
		r := s.rule(hook)
		action := r.action(name).iptables
		if depth < 2 && s.percent(20) {
			target := s.newName("user")
			s.fillIptables(t, name, hook, target, depth+1)
			action = oneOf(s.dice, "-j ", "-j ", "-g ") + target
		}
		t.add("%s %s %s", chain, r.conditions(false), action)
	}
}

// addRandomNftables sometimes writes into a table of iptables, as a hand-written nftables.conf does.
func (s *setup) addRandomNftables() {
	head := "table " + oneOf(s.dice, "inet ", "inet ", "ip ") + s.newName("site")
	if s.percent(8) && !slices.Contains(s.nft, "table ip filter {") {
		head = "table ip filter"
	}
	s.nft.add("%s {", head)
	if head != "table ip filter" && s.percent(4) {
		s.nft.add("flags dormant")
	}
	s.nft.add("set nets { type ipv4_addr; flags interval; auto-merge; elements = { %s, %s }; }", s.prefix(), s.prefix())
	s.nft.add("set ends { type ipv4_addr . inet_proto . inet_service; elements = { %s . %s . %d }; }", s.end()...)
	for range 1 + s.IntN(3) {
		like, hook := s.place()
		kind, policy := "filter", "accept"
		priority := map[string]int{"raw": -300, "mangle": -150, "security": 50}[like] + oneOf(s.dice, 0, 0, -10, 10)
		var first lines
		switch {
		case like == "nat":
			kind = "nat"
			priority += map[bool]int{true: 100, false: -100}[hook == "postrouting"]
		case like == "mangle" && hook == "output" && !strings.Contains(head, "filter"):
			kind = oneOf(s.dice, "route", "route", "filter")
		case like == "filter" && s.percent(15):
			policy = "drop"
			first.add("ct state vmap { established : accept, related : accept, invalid : drop }")
		}
		base := fmt.Sprintf("type %s hook %s priority %d; policy %s;", kind, hook, priority, policy)
		first = append(lines{base}, first...)
		s.fillNftables(like, hook, first, 0, strings.Contains(head, "inet"))
	}
	s.nft.add("}")
}

// fillNftables adds a chain, after those that it leads to, and returns its name.
func (s *setup) fillNftables(like, hook string, rules lines, depth int, bothFamilies bool) string {
	for range 1 + s.IntN(4) {
		r := s.rule(hook)
		action := r.action(like).nft
		if depth < 2 && s.percent(25) {
			action = oneOf(s.dice, "jump ", "jump ", "goto ") + s.fillNftables(like, hook, nil, depth+1, bothFamilies)
			if like != "nat" && s.percent(40) {
				action = fmt.Sprintf(oneOf(s.dice,
					"th dport vmap { 53 : accept, 80-443 : %s, 6443 : drop }",
					"ip saddr vmap { 10.244.0.0/24 : %s, 192.0.2.21 : drop }",
					"numgen random mod 3 vmap { 0 : %s, 1 : accept }"), action)
			}
		}
		conditions := r.conditions(true)
		// nft refuses a rule that contradicts itself.
		if !bothFamilies || strings.Contains(conditions+action, "ip ") {
			conditions = strings.NewReplacer(`meta nfproto \ipv4`, "", "meta nfproto ipv6", "").Replace(conditions)
		}
		rules.add("%s counter %s", conditions, action)
	}
	name := s.newName("chain")
	s.nft.add("chain %s {\n%s\n}", name, rules)
	return name
}
