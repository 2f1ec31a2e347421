//go:build e2e

package packets

import (
	"fmt"
	"strings"
)

// words is a part of a rule in both languages. One that a language lacks is empty.
type words struct{ iptables, nft string }

// rule is what the parts of one random rule must agree on.
type rule struct {
	dice
	hook, protocol string
}

func (r rule) not(chance int) (iptables, nft string) {
	if r.percent(chance) {
		return "! ", "!= "
	}
	return "", ""
}

func (r rule) hasIn() bool  { return r.hook != "output" && r.hook != "postrouting" }
func (r rule) hasOut() bool { return r.hook != "prerouting" && r.hook != "input" }

func (r rule) address(option, field string) words {
	bang, op := r.not(20)
	prefix := r.prefix()
	if r.percent(10) {
		const addresses = "10.244.0.3-10.244.1.9"
		flag := map[string]string{"-s": "--src-range", "-d": "--dst-range"}[option]
		return words{"-m iprange " + bang + flag + " " + addresses, "ip " + field + " " + op + addresses}
	}
	return words{bang + option + " " + prefix, "ip " + field + " " + op + prefix}
}

func (r rule) onLink(option, field string, exists bool) words {
	if !exists {
		return words{nft: oneOf(r.dice, "", "", field+` "`+r.link()+`"`)}
	}
	bang, op := r.not(20)
	name := oneOf(r.dice, r.link(), r.link(), "lo", "cali+", "eth+")
	return words{bang + option + " " + name, field + " " + op + `"` + strings.Replace(name, "+", "*", 1) + `"`}
}

func (r rule) ports() words {
	bang, op := r.not(15)
	p, port := r.protocol, fmt.Sprint(oneOf(r.dice, serverPorts()...))
	return oneOf(r.dice,
		words{"-m " + p + " " + bang + "--dport " + port, p + " dport " + op + port},
		words{"-m " + p + " " + bang + "--dport " + port, p + " dport " + op + port},
		words{"-m multiport " + bang + "--dports 53,6000:9000", p + " dport " + op + "{ 53, 6000-9000 }"},
		words{"-m " + p + " --dport 1024:65535", p + " dport >= 1024"},
		words{"-m " + p + " --sport " + port, "th sport " + port},
	)
}

func (r rule) state() words {
	bang, op := r.not(15)
	return oneOf(r.dice,
		words{"-m conntrack " + bang + "--ctstate NEW", "ct state " + op + "new"},
		words{"-m state --state RELATED,ESTABLISHED", "ct state established,related"},
		words{"-m conntrack --ctstate INVALID,UNTRACKED", "ct state { invalid, untracked }"},
		words{"-m conntrack " + bang + "--ctstate DNAT", "ct status dnat"},
		words{"-m conntrack --ctorigdst 10.96.0.0/12", "ct original ip daddr 10.96.0.0/12"},
	)
}

func (r rule) marked() words {
	bang, op := r.not(25)
	mark := r.mark()
	return oneOf(r.dice,
		words{"-m mark " + bang + "--mark " + mark, "meta mark " + op + mark},
		words{"-m mark " + bang + "--mark 0x1/0x1", "meta mark & 0x1 " + op + "0x1"},
		words{"-m connmark " + bang + "--mark " + mark, "ct mark " + op + mark},
	)
}

func (r rule) inSet() words {
	bang, op := r.not(25)
	return oneOf(r.dice,
		words{"-m set " + bang + "--match-set nets src", "ip saddr " + op + "@nets"},
		words{"-m set " + bang + "--match-set nets dst", "ip daddr " + op + "@nets"},
		words{"-m set " + bang + "--match-set ends dst,dst", "ip daddr . meta l4proto . th dport " + op + "@ends"},
	)
}

func (r rule) other() words {
	bang, op := r.not(30)
	all := []words{
		{"-m addrtype " + bang + "--dst-type LOCAL", "fib daddr type " + op + "local"},
		{"-m addrtype " + bang + "--src-type LOCAL", "fib saddr type " + op + "local"},
		{`-m comment --comment "-j DROP, it's ! so"`, "meta nfproto " + oneOf(r.dice, `\ipv4`, "ipv6")},
		{"-m statistic --mode random --probability 0.5", ""},
	}
	if r.protocol == "tcp" {
		all = append(all, words{"-m tcp " + bang + "--syn", "tcp flags & (fin|syn|rst|ack) " + op + "syn"})
	}
	if r.hook == "forward" {
		option := oneOf(r.dice, "--physdev-is-bridged", "--physdev-in vetha",
			"--physdev-is-bridged --physdev-out vethb")
		all = append(all, words{iptables: "-m physdev " + bang + option})
	}
	return oneOf(r.dice, all...)
}

// unknown is a condition that real hosts have, and that the model does not know.
func (r rule) unknown() words {
	return oneOf(r.dice,
		words{"-m limit --limit 100/second", "limit rate 100/second"},
		words{"-m length --length 0:500", "meta length < 500"},
		words{"-m ttl --ttl-lt 64", "ip ttl < 64"},
		words{"-m recent --rcheck --name seen", "meta cpu 0"},
		words{"-m connlimit --connlimit-above 20", "ct count over 20"},
	)
}

// conditions returns a few, each of another kind.
func (r rule) conditions(inNft bool) string {
	kinds := []words{
		r.address("-s", "saddr"), r.address("-d", "daddr"), r.onLink("-i", "iifname", r.hasIn()),
		r.onLink("-o", "oifname", r.hasOut()), r.state(), r.marked(), r.inSet(), r.other(),
	}
	var chosen []words
	if r.protocol != "" {
		chosen = append(chosen, words{"-p " + r.protocol, "meta l4proto " + r.protocol})
	}
	count := oneOf(r.dice, 1, 1, 2, 2, 3)
	// Only one, since iptables-nft-save prints just the last of two matches of one port.
	if r.protocol != "" && r.percent(50) {
		chosen = append(chosen, r.ports())
		count--
	}
	for _, i := range r.Perm(len(kinds))[:count] {
		chosen = append(chosen, kinds[i])
	}
	if r.percent(6) {
		chosen = append(chosen, r.unknown())
	}
	var text []string
	for _, condition := range chosen {
		if inNft {
			text = append(text, condition.nft)
		} else {
			text = append(text, condition.iptables)
		}
	}
	return strings.Join(text, " ")
}

func (r rule) verdict() words {
	return oneOf(r.dice,
		words{"-j ACCEPT", "accept"}, words{"-j ACCEPT", "accept"}, words{"-j DROP", "drop"}, words{"-j DROP", "drop"},
		words{"-j RETURN", "return"}, words{`-j LOG --log-prefix "- seen "`, `log prefix "seen"`},
	)
}

func (r rule) rejection() words {
	if r.protocol == "tcp" && r.percent(50) {
		return words{"-j REJECT --reject-with tcp-reset", "reject with tcp reset"}
	}
	return words{"-j REJECT --reject-with icmp-host-prohibited", "reject"}
}

func (r rule) marking() words {
	mark := r.mark()
	return oneOf(r.dice,
		words{"-j MARK --set-mark " + mark, "meta mark set " + mark},
		words{"-j MARK --or-mark " + mark, "meta mark set meta mark | " + mark},
		words{"-j MARK --xor-mark " + mark, "meta mark set meta mark & 0xff ^ " + mark},
		words{"-j CONNMARK --set-mark " + mark, "ct mark set " + mark},
		words{"-j CONNMARK --save-mark", "ct mark set meta mark"},
		words{"-j CONNMARK --restore-mark", "meta mark set ct mark"},
	)
}

func (r rule) translation() words {
	if r.hook == "postrouting" {
		to := oneOf(r.dice, "192.0.2.10", "10.8.0.2", "10.244.0.1")
		return oneOf(r.dice,
			words{"-j MASQUERADE", "masquerade"},
			words{"-j MASQUERADE --random-fully", "masquerade fully-random"},
			words{"-j SNAT --to-source " + to, "snat ip to " + to},
		)
	}
	to := oneOf(r.dice, "10.244.0.2", "10.244.0.3", "10.244.2.2", "10.244.1.5", "192.0.2.10",
		"203.0.113.7", "127.0.0.1")
	if r.protocol != "" && r.percent(25) {
		return words{"-j REDIRECT --to-ports 8080", "redirect to :8080"}
	}
	if r.protocol != "" && r.percent(60) {
		to += ":8080"
	}
	return words{"-j DNAT --to-destination " + to, "dnat ip to " + to}
}

// action returns one that fits a table of iptables. A chain of nftables acts like one of those.
func (r rule) action(table string) words {
	switch {
	case table == "nat" && r.percent(80):
		return r.translation()
	case table == "nat":
		return oneOf(r.dice, words{"-j ACCEPT", "accept"}, words{"-j RETURN", "return"}, r.marking())
	case table == "raw" && r.percent(50):
		return words{"-j CT --notrack", "notrack"}
	case table == "mangle" && r.percent(70):
		return r.marking()
	case table == "filter" && r.percent(20):
		return r.rejection()
	}
	return r.verdict()
}
