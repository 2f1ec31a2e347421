//go:build e2e

package packets

import (
	"fmt"
	"strings"
)

// This file has rules in the shapes that kube-proxy and CNI plugins give theirs.

type service struct {
	address, protocol string
	port              int
}

func services() []service {
	return []service{{"10.96.0.1", "tcp", 443}, {"10.96.0.10", "udp", 53}, {"10.96.0.20", "tcp", 80}}
}

// endpoints returns up to three. Some Services have none.
func (d dice) endpoints() (chosen []string) {
	all := []string{"10.244.0.2", "10.244.0.3", "10.244.1.5", "10.244.2.2", "192.0.2.10", "192.0.2.21"}
	for _, i := range d.Perm(len(all))[:oneOf(d, 0, 1, 1, 1, 2, 2, 3, 3)] {
		chosen = append(chosen, all[i])
	}
	return chosen
}

func (s *setup) addKubeProxy() {
	nat, filter := s.table(s.backend, "nat"), s.table(s.backend, "filter")
	nat.add(`
		PREROUTING -m comment --comment "Service portals" -j KUBE-SERVICES
		OUTPUT -j KUBE-SERVICES
		POSTROUTING -j KUBE-POSTROUTING
		KUBE-NODEPORTS
		KUBE-MARK-MASQ -j MARK --or-mark 0x4000
		KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN
		KUBE-POSTROUTING -j MARK --xor-mark 0x4000
		KUBE-POSTROUTING -j MASQUERADE --random-fully`)
	filter.add(`
		KUBE-SERVICES
		INPUT -j KUBE-FIREWALL
		FORWARD -j KUBE-FORWARD
		FORWARD -m conntrack --ctstate NEW -j KUBE-SERVICES
		OUTPUT -m conntrack --ctstate NEW -j KUBE-SERVICES
		KUBE-FIREWALL ! -s 127.0.0.0/8 -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP
		KUBE-FORWARD -m conntrack --ctstate INVALID -j DROP
		KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
		KUBE-FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT`)
	for _, svc := range services() {
		match := fmt.Sprintf("-d %s/32 -p %s --dport %d", svc.address, svc.protocol, svc.port)
		endpoints := s.endpoints()
		if len(endpoints) == 0 {
			filter.add(`KUBE-SERVICES %s -m comment --comment "has no endpoints" -j REJECT`, match)
			continue
		}
		chain := s.newName("KUBE-SVC-")
		nat.add("KUBE-SERVICES %s -j %s", match, chain)
		nat.add("%s ! -s 10.244.0.0/16 %s -j KUBE-MARK-MASQ", chain, match)
		if svc.port == 80 {
			nat.add("KUBE-NODEPORTS -p tcp --dport 30080 -j KUBE-MARK-MASQ")
			nat.add("KUBE-NODEPORTS -p tcp --dport 30080 -j %s", chain)
		}
		for i, endpoint := range endpoints {
			own, chance := s.newName("KUBE-SEP-"), ""
			if left := len(endpoints) - i; left > 1 {
				chance = fmt.Sprint("-m statistic --mode random --probability ", 1/float64(left))
			}
			nat.add("%s %s -j %s", chain, chance, own)
			nat.add("%s -s %s/32 -j KUBE-MARK-MASQ", own, endpoint)
			nat.add("%s -p %s -j DNAT --to-destination %s:8080", own, svc.protocol, endpoint)
		}
	}
	nat.add("KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS")
}

func (s *setup) addKubeProxyNftables() {
	const key = "ipv4_addr . inet_proto . inet_service : verdict"
	s.nft.add(`table ip kube-proxy {
		map service-ips { type %[1]s; }
		map no-endpoint-services { type %[1]s; }
		map service-nodeports { type inet_proto . inet_service : verdict; }
		chain reject-chain { counter reject; }
		chain mark-for-masquerade { meta mark set meta mark | 0x4000; }
		chain endpoints-check { ip daddr . meta l4proto . th dport vmap @no-endpoint-services; }
		chain services {
			ip daddr . meta l4proto . th dport vmap @service-ips
			fib daddr type local ip daddr != 127.0.0.0/8 meta l4proto . th dport vmap @service-nodeports
		}
		chain filter-forward { type filter hook forward priority -110; ct state new jump endpoints-check; }
		chain filter-output { type filter hook output priority -110; ct state new jump endpoints-check; }
		chain nat-prerouting { type nat hook prerouting priority -100; jump services; }
		chain nat-output { type nat hook output priority -100; jump services; }
		chain nat-postrouting {
			type nat hook postrouting priority 100
			meta mark & 0x4000 == 0 return
			meta mark set meta mark ^ 0x4000
			masquerade fully-random
		}
	}`, key)
	for _, svc := range services() {
		s.addNftablesService(svc)
	}
}

func (s *setup) addNftablesService(svc service) {
	element := func(set, key, chain string) {
		family := map[family]string{false: "ip", ipv6: "ip6"}[s.family]
		s.nft.add("add element %s kube-proxy %s { %s : goto %s }", family, set, key, chain)
	}
	key := fmt.Sprint(svc.address, " . ", svc.protocol, " . ", svc.port)
	endpoints := s.endpoints()
	if len(endpoints) == 0 {
		element("no-endpoint-services", key, "reject-chain")
		return
	}
	var chains, addresses []string
	s.nft.add("table ip kube-proxy {")
	for i, endpoint := range endpoints {
		own := s.newName("endpoint-")
		s.nft.add("chain %s { ip saddr %s jump mark-for-masquerade; meta l4proto %s dnat to %[2]s:8080; }",
			own, endpoint, svc.protocol)
		chains = append(chains, fmt.Sprint(i, " : goto ", own))
		addresses = append(addresses, fmt.Sprint(i, " : ", endpoint, " . 8080"))
	}
	pick := oneOf(s.dice,
		fmt.Sprintf("numgen random mod %d vmap { %s }", len(chains), strings.Join(chains, ", ")),
		fmt.Sprintf("meta l4proto %s dnat ip addr . port to numgen random mod %d map { %s }",
			svc.protocol, len(chains), strings.Join(addresses, ", ")))
	chain := s.newName("service-")
	s.nft.add("chain %s { ip saddr != 10.244.0.0/16 jump mark-for-masquerade; %s; }\n}", chain, pick)
	element("service-ips", key, chain)
	if svc.port == 80 {
		element("service-nodeports", "tcp . 30080", chain)
	}
}

func (s *setup) addMasquerading() {
	s.table(s.backend, "nat").add(`
		POSTROUTING -s 10.244.0.0/16 -j FLANNEL-POSTRTG
		FLANNEL-POSTRTG -d 10.244.0.0/16 -j RETURN
		FLANNEL-POSTRTG -j MASQUERADE %s`, oneOf(s.dice, "", "--random-fully"))
	if s.percent(50) {
		s.table(s.backend, "filter").add("FORWARD -s 10.244.0.0/16 -j ACCEPT\nFORWARD -d 10.244.0.0/16 -j ACCEPT")
	}
}

func (s *setup) addNetworkPolicy() {
	s.table(s.backend, "filter").add(`
		FORWARD -d %[1]s/32 -m physdev --physdev-is-bridged -j KUBE-POD-FW-A
		FORWARD -d %[1]s/32 -j KUBE-POD-FW-A
		KUBE-NWPLCY-A -m set --match-set nets src -p tcp -j MARK --set-xmark 0x10000/0x10000
		KUBE-POD-FW-A -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
		KUBE-POD-FW-A -m addrtype --src-type LOCAL -j ACCEPT
		KUBE-POD-FW-A -j KUBE-NWPLCY-A
		KUBE-POD-FW-A -m mark ! --mark 0x10000/0x10000 -m limit --limit 10/minute -j NFLOG --nflog-group 100
		KUBE-POD-FW-A -m mark ! --mark 0x10000/0x10000 -j REJECT
		KUBE-POD-FW-A -j MARK --set-xmark 0/0x10000`, oneOf(s.dice, "10.244.0.2", "10.244.0.3"))
}

func (s *setup) addCalico() {
	s.table(s.backend, "raw").add("PREROUTING -i cali+ -m rpfilter --validmark --invert -j DROP")
	s.table(s.backend, "filter").add(`
		FORWARD -o cali+ -g cali-tw-cali1
		cali-pi-a -m set --match-set ends dst,dst -j MARK --set-xmark 0x20000/0x20000
		cali-tw-cali1 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
		cali-tw-cali1 -j MARK --set-xmark 0/0x20000
		cali-tw-cali1 -j cali-pi-a
		cali-tw-cali1 -m mark --mark 0x20000/0x20000 -j RETURN
		cali-tw-cali1 -j DROP`)
}
