//go:build e2e

package packets

// This file has rules and routes in the shapes that other software on a host gives them.

func (s *setup) addDocker() {
	filter := s.table(s.backend, "filter")
	filter.policies["FORWARD"] = "DROP"
	filter.add(`
		FORWARD -j DOCKER-USER
		FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
		FORWARD -i docker0 ! -o docker0 -j ACCEPT
		DOCKER-USER -j RETURN`)
	s.table(s.backend, "nat").add(`
		PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
		DOCKER ! -i docker0 -p tcp --dport 80 -j DNAT --to-destination 10.244.2.2:8080`)
}

func (s *setup) addUfw() {
	filter := s.table(s.backend, "filter")
	filter.policies["INPUT"] = "DROP"
	filter.policies["FORWARD"] = oneOf(s.dice, "DROP", "ACCEPT")
	filter.add(`
		INPUT -j ufw-before-input
		INPUT -m limit --limit 3/min --limit-burst 10 -j LOG --log-prefix "[UFW BLOCK] "
		ufw-before-input -i lo -j ACCEPT
		ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
		ufw-before-input -m conntrack --ctstate INVALID -j DROP
		ufw-before-input -p icmp -j ACCEPT
		ufw-before-input -j ufw-not-local
		ufw-before-input -j ufw-user-input
		ufw-not-local -m addrtype --dst-type LOCAL -j RETURN
		ufw-not-local -j DROP
		ufw-user-input -p tcp -m multiport --dports 6443,10250 -j ACCEPT
		ufw-user-input -s %s -j ACCEPT
		ufw-user-input -p tcp --dport %[2]d -m conntrack --ctstate NEW -m recent --set --name DEFAULT
		ufw-user-input -p tcp --dport %[2]d -m recent --update --seconds 30 --hitcount 6 --name DEFAULT -j REJECT
		ufw-user-input -p tcp --dport %[2]d -j ACCEPT`, s.prefix(), oneOf(s.dice, 22, 22, 443))
}

func (s *setup) addFirewalld() {
	s.nft.add(`table inet firewalld {
		chain trusted { accept; }
		chain public {
			tcp dport { 22, %d } ct state { new, untracked } accept
			meta l4proto { icmp, ipv6-icmp } accept
		}
		chain zones { ip saddr %s goto trusted; iifname "eth0" goto public; goto public; }
		chain filter_PREROUTING {
			type filter hook prerouting priority 10
			meta nfproto ipv6 fib saddr . mark . iif oif missing counter drop
		}
		chain filter_INPUT {
			type filter hook input priority 10
			ct state { established, related } accept
			ct status dnat accept
			iifname "lo" accept
			ct state invalid counter drop
			jump zones
			counter reject with icmpx admin-prohibited
		}
		chain filter_FORWARD {
			type filter hook forward priority 10
			ct state { established, related } accept
			ct status dnat accept
			ip saddr %[2]s goto trusted
			counter reject with icmpx admin-prohibited
		}
	}`, oneOf(s.dice, serverPorts()...), s.prefix())
}

func (s *setup) addWgQuick() {
	s.sysctls.add("ipv4.conf.all.src_valid_mark=1")
	s.ip.add("route add default dev tun0 table 51820")
	s.ip.add("rule add priority 32765 not fwmark 51820 lookup 51820")
	s.ip.add("rule add priority 32764 lookup main suppress_prefixlength 0")
	s.nft.add(`table ip wg-quick-tun0 {
		chain preraw {
			type filter hook prerouting priority -300
			iifname != "tun0" ip daddr 10.8.0.2 fib saddr type != local counter drop
		}
		chain premangle { type filter hook prerouting priority -150; meta l4proto udp meta mark set ct mark; }
		chain postmangle {
			type filter hook postrouting priority -150
			meta l4proto udp meta mark 51820 ct mark set meta mark
		}
	}`)
}

func (s *setup) addTailscale() {
	s.ip.add("route add %s dev tun0 table 52", s.prefix())
	s.ip.add("rule add priority 5210 fwmark 0x80000/0xff0000 lookup main")
	s.ip.add("rule add priority 5250 fwmark 0x80000/0xff0000 unreachable")
	s.ip.add("rule add priority 5270 lookup 52")
	s.table(s.backend, "filter").add(`
		INPUT -j ts-input
		FORWARD -j ts-forward
		ts-input -s %s ! -i tun0 -j DROP
		ts-forward -i tun0 -j MARK --set-xmark 0x40000/0xff0000
		ts-forward -m mark --mark 0x40000/0xff0000 -j ACCEPT
		ts-forward -o tun0 -j ACCEPT`, oneOf(s.dice, "10.8.0.0/24", "10.244.0.0/16"))
	s.table(s.backend, "nat").add("POSTROUTING -m mark --mark 0x40000/0xff0000 -j MASQUERADE")
}
