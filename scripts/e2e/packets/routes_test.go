//go:build e2e

package packets

import "fmt"

func (d dice) prefix() string {
	return oneOf(d, "10.244.0.0/16", "10.244.0.0/24", "10.244.1.0/24", "10.244.0.2/32", "10.244.2.2/32", "10.0.0.0/8",
		"192.0.2.0/24", "192.0.2.21/32", "192.0.2.10/32", "203.0.113.0/24", "10.96.0.0/12", "10.8.0.0/24")
}

func (d dice) link() string { return oneOf(d, "eth0", "eth0", "tun0", bridge, bridge, "cali1") }

func (d dice) mark() string { return oneOf(d, "0x1", "0x2", "0x3", "0x100") }

func (s *setup) addSettings() {
	d := s.dice
	sometimes := func(chance int, format string, values ...any) {
		if d.percent(chance) {
			s.sysctls.add(format, values...)
		}
	}
	sometimes(94, "ipv4.ip_forward=1")
	sometimes(4, "ipv4.conf.%s.forwarding=%d", d.link(), d.IntN(2))
	sometimes(45, "ipv4.conf.all.rp_filter=%d", 1+d.IntN(2))
	sometimes(30, "ipv4.conf.%s.rp_filter=%d", d.link(), 1+d.IntN(2))
	sometimes(10, "ipv4.conf.all.src_valid_mark=1")
	sometimes(5, "ipv4.conf.%s.accept_local=1", d.link())
	sometimes(30, "ipv4.conf.all.route_localnet=1")
	sometimes(15, "bridge.bridge-nf-call-iptables=0")
	for _, port := range []string{"vetha", "vethb"} {
		if d.percent(80) {
			s.ip.add("link set %s type bridge_slave hairpin on", port)
		}
	}
}

func (s *setup) addRoutes() {
	d := s.dice
	if d.percent(92) {
		s.ip.add("route add default via 192.0.2.1 metric 100")
	}
	if d.percent(70) {
		s.ip.add("route add 10.244.1.0/24 via 192.0.2.21")
	}
	if d.percent(6) { // as OpenVPN does
		s.ip.add("route add 0.0.0.0/1 via 10.8.0.1")
		s.ip.add("route add 128.0.0.0/1 via 10.8.0.1")
	}
	for range oneOf(d, 0, 0, 1, 2) {
		s.addRoute("main")
	}
	if !d.percent(40) {
		return
	}
	for range 1 + d.IntN(4) {
		s.addRoute(oneOf(d, "100", "101"))
	}
	for i := range 1 + d.IntN(3) {
		action := oneOf(d, "lookup 100", "lookup 100", "lookup 100", "lookup 101", "lookup 101", "goto 32766",
			"lookup main suppress_prefixlength 0", "lookup 100 suppress_prefixlength "+fmt.Sprint(s.pick(16, 112)),
			oneOf(d, "blackhole", "prohibit", "unreachable"))
		s.ip.add("rule add priority %d %s %s", 100*(i+1), d.selector(), action)
	}
}

// addRoute gives each route a metric of its own, so that none replaces another.
func (s *setup) addRoute(table string) {
	d := s.dice
	to := oneOf(d, d.prefix(), d.prefix(), "default")
	s.names++
	rest := fmt.Sprint(to, " table ", table, " metric ", oneOf(d, 1, 300)+s.names)
	switch kind := d.IntN(10); {
	case kind < 3:
		s.ip.add("route add %s %s", oneOf(d, "blackhole", "unreachable", "prohibit", "throw"), rest)
	case kind < 4:
		s.ip.add("route add %s nexthop via 192.0.2.1 dev eth0 onlink nexthop via 10.8.0.1 dev tun0 onlink", rest)
	default:
		way := oneOf(d, "via 192.0.2.1 dev eth0 onlink", "via 10.8.0.1 dev tun0 onlink", "dev tun0")
		s.ip.add("route add %s %s %s", rest, way, oneOf(d, "", "", "", "mtu 1350", "src 10.244.0.1"))
	}
}

func (d dice) selector() string {
	if d.percent(3) {
		return "uidrange 1000-2000" // which the model does not know
	}
	return oneOf(d, "", "", "", "", "", "not ") + oneOf(d,
		"from "+d.prefix(), "from "+d.prefix(), "to "+d.prefix(), "iif "+d.link(), "iif lo", "oif "+d.link(),
		"fwmark "+d.mark(), "fwmark 0x1/0x1", "from "+d.prefix()+" to "+d.prefix(),
		"ipproto tcp dport "+oneOf(d, "80", "443-8080"), "ipproto udp")
}

func (s *setup) addLinkFaults() {
	d := s.dice
	if d.percent(45) {
		s.ip.add("link set %s mtu %d", oneOf(d, "eth0", "eth0", "tun0", bridge, "vethb", "cali1"), oneOf(d, 1320, 1400))
	}
	switch d.IntN(30) {
	case 0, 1:
		s.unplug = oneOf(d, "eth0", "tun0", "vethb", "cali1")
	case 2, 3:
		s.ip.add("link set %s down", oneOf(d, "tun0", "vethb", "cali1", bridge))
	case 4:
		s.ip.add("link set vetha type bridge_slave isolated on")
		s.ip.add("link set vethb type bridge_slave isolated on")
	}
}
