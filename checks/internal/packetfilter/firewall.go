// Package packetfilter walks a packet through a rule set, since a connection from the machine to
// itself says nothing about one from outside.
package packetfilter

import (
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// Packet is the first packet of an IPv4 connection. A field that is left empty could be anything.
type Packet struct {
	Hook, Protocol      string
	Port                int
	Source, Destination netip.Addr
	In, Out             string
}

// Block is the rule or policy that stops a packet, and the base chain that leads there.
type Block struct {
	Base facts.Chain
	Rule string
}

// Blocks returns what is sure to stop the packet, or nil. A rule that might accept it is taken to.
func Blocks(chains []facts.Chain, packet Packet) *Block {
	w := walker{chains: chains, packet: packet, known: map[visit]outcome{}}
	for _, base := range chains {
		if base.Hook != packet.Hook {
			continue
		}
		verdict, rule := w.walk(base, 0)
		if verdict == "" {
			verdict, rule = base.Policy, "no rule accepts it, and the policy is "+base.Policy
		}
		if verdict == "drop" || verdict == "reject" {
			base.Rules = nil
			return &Block{Base: base, Rule: rule}
		}
	}
	return nil
}

// walker remembers where each jump leads, since the paths through the chains multiply at each level.
type walker struct {
	chains []facts.Chain
	packet Packet
	known  map[visit]outcome
}

type visit struct{ chain, depth int }

type outcome struct{ verdict, text string }

func (w walker) jump(to visit) (verdict, text string) {
	result, ok := w.known[to]
	if !ok {
		result.verdict, result.text = w.walk(w.chains[to.chain], to.depth)
		w.known[to] = result
	}
	return result.verdict, result.text
}

// walk returns no verdict if the packet comes back to the calling chain.
func (w walker) walk(chain facts.Chain, depth int) (verdict, text string) {
	const deepest = 16 // the kernel's own limit
	doubtful := false
	for _, rule := range chain.Rules {
		applies := matches(rule, w.packet)
		if applies == no || depth > deepest {
			continue
		}
		verdict, text = rule.Verdict, rule.Text
		if verdict == "jump" || verdict == "goto" {
			i := slices.IndexFunc(w.chains, func(c facts.Chain) bool {
				return c.Name == rule.Target && c.Table == chain.Table && c.Family == chain.Family && c.Backend == chain.Backend
			})
			if verdict = "accept"; i >= 0 {
				verdict, text = w.jump(visit{i, depth + 1})
			}
			if verdict == "" && rule.Verdict == "goto" {
				verdict = "return"
			}
		}
		switch {
		case verdict == "accept":
			return verdict, text
		case verdict == "return" && applies == maybe:
			doubtful = true
		case verdict == "return", verdict != "" && applies == yes && doubtful:
			return "", ""
		case verdict != "" && applies == yes:
			return verdict, text
		}
	}
	return "", ""
}

type answer int

const (
	no answer = iota
	maybe
	yes
)

func matches(rule facts.Rule, packet Packet) answer {
	result := yes
	if rule.Opaque {
		result = maybe
	}
	for _, match := range rule.Matches {
		found := no
		for _, value := range match.Values {
			found = max(found, has(packet, match.Field, value))
		}
		if match.Negated {
			found = yes - found
		}
		result = min(result, found)
	}
	return result
}

func has(packet Packet, field, value string) answer {
	switch field {
	case "protocol":
		return when(value == packet.Protocol || value == "all" || value == map[string]string{"tcp": "6", "udp": "17"}[packet.Protocol])
	case "family":
		return when(value == "ipv4")
	case "state":
		return when(value == "new")
	case "status":
		return no
	case "daddr-type":
		return when(value == "local" && packet.Hook == "input" || value == "unicast" && packet.Hook != "input")
	case "mark":
		if strings.HasPrefix(value, "0x4000") || strings.HasPrefix(value, "0x8000") { // kube-proxy's, for Services only
			return no
		}
	case "dport":
		return hasPort(packet.Port, value)
	case "saddr":
		return hasAddress(packet.Source, value)
	case "daddr":
		return hasAddress(packet.Destination, value)
	case "iifname":
		return hasInterface(packet.In, value)
	case "oifname":
		return hasInterface(packet.Out, value)
	}
	return maybe
}

func when(sure bool) answer {
	if sure {
		return yes
	}
	return no
}

func bounds(value string) (first, last string) {
	if first, last, ranged := strings.Cut(value, "-"); ranged {
		return first, last
	}
	return value, value
}

func hasPort(port int, value string) answer {
	first, last := bounds(value)
	low, lowErr := strconv.Atoi(first)
	high, highErr := strconv.Atoi(last)
	if lowErr != nil || highErr != nil {
		return maybe
	}
	return when(low <= port && port <= high)
}

func hasAddress(addr netip.Addr, value string) answer {
	first, last := bounds(value)
	prefix, prefixErr := netip.ParsePrefix(value)
	low, lowErr := netip.ParseAddr(first)
	high, highErr := netip.ParseAddr(last)
	switch {
	case prefix.Addr().IsLoopback() || low.IsLoopback():
		return no
	case !addr.IsValid():
		return maybe
	case prefixErr == nil:
		return when(prefix.Contains(addr))
	case lowErr == nil && highErr == nil:
		return when(low.Compare(addr) <= 0 && addr.Compare(high) <= 0)
	}
	return maybe
}

func hasInterface(name, pattern string) answer {
	if name == "" && pattern != "lo" {
		return maybe
	}
	matched, _ := path.Match(pattern, name)
	return when(matched)
}
