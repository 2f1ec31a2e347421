package packetfilter

import (
	"net/netip"
	"slices"

	"kdoctor/internal/facts"
)

// The hooks and protocols of a Packet.
const (
	Input   = "input"
	Forward = "forward"

	TCP = "tcp"
	UDP = "udp"
)

// The verdicts of a facts.Rule, as nftables names them.
const (
	verdictNone   = "" // go on with the next rule
	verdictAccept = "accept"
	verdictDrop   = "drop"
	verdictReject = "reject"
	verdictReturn = "return"
	verdictJump   = "jump"
	verdictGoto   = "goto"
)

// maxDepth is the kernel's limit on nested jumps. It also ends a loop between chains.
const maxDepth = 16

// Packet is the first packet of an IPv4 connection. An address or interface that is left empty could be anything.
type Packet struct {
	Hook, Protocol      string
	Port                int // the destination port
	Source, Destination netip.Addr
	In, Out             string // interface names
	DNAT                bool   // it was sent to another address, such as a Service's
}

// Block is the rule or policy that stops a packet, and the base chain that leads there.
type Block struct {
	Base facts.Chain // without its rules
	Rule string
}

// Blocks returns what is certain to stop the packet, or nil.
func Blocks(chains []facts.Chain, packet Packet) *Block {
	w := walker{chains: chains, packet: packet, cache: map[visit]outcome{}}
	// An accept ends only its own base chain, so the packet has to get through each one on the hook.
	for _, base := range chains {
		if base.Hook != packet.Hook {
			continue
		}
		result := w.walk(base, 0)
		if result.verdict == verdictNone {
			result = outcome{verdict: base.Policy, rule: "no rule accepts it, and the policy is " + base.Policy}
		}
		if result.verdict == verdictDrop || result.verdict == verdictReject {
			base.Rules = nil
			return &Block{Base: base, Rule: result.rule}
		}
	}
	return nil
}

// walker takes one packet through a rule set.
type walker struct {
	chains []facts.Chain
	packet Packet
	cache  map[visit]outcome // without it, the paths through the chains multiply at each level
}

// visit is a chain, by its index, entered at some depth of jumps.
type visit struct{ chain, depth int }

// outcome is a verdict, and the text of the rule that gave it.
type outcome struct{ verdict, rule string }

// walk takes the packet through one chain. It gives no verdict if the packet returns to the calling chain.
func (w walker) walk(chain facts.Chain, depth int) outcome {
	if depth > maxDepth {
		return outcome{}
	}
	mayHaveReturned := false
	for _, rule := range chain.Rules {
		applies := matchRule(rule, w.packet)
		if applies == no {
			continue
		}
		result := w.apply(rule, chain, depth)
		if result.verdict == verdictAccept {
			return result // also if the rule only may apply
		}
		if result.verdict == verdictReturn && applies == maybe {
			mayHaveReturned = true
		}
		if result.verdict == verdictNone || applies == maybe {
			continue
		}
		// After a return that may have applied, no drop in this chain is certain.
		if result.verdict == verdictReturn || mayHaveReturned {
			return outcome{}
		}
		return result
	}
	return outcome{}
}

// apply returns what a rule of a chain does to the packet, following a jump or goto.
func (w walker) apply(rule facts.Rule, chain facts.Chain, depth int) outcome {
	if rule.Verdict != verdictJump && rule.Verdict != verdictGoto {
		return outcome{verdict: rule.Verdict, rule: rule.Text}
	}
	target := slices.IndexFunc(w.chains, func(other facts.Chain) bool {
		return other.Name == rule.Target && sameTable(other, chain)
	})
	if target < 0 { // a chain that is not known might accept the packet
		return outcome{verdict: verdictAccept, rule: rule.Text}
	}
	result := w.enter(visit{chain: target, depth: depth + 1})
	// Unlike a jump, a goto does not come back to the next rule.
	if result.verdict == verdictNone && rule.Verdict == verdictGoto {
		result.verdict = verdictReturn
	}
	return result
}

// enter is walk, through the cache.
func (w walker) enter(to visit) outcome {
	result, cached := w.cache[to]
	if !cached {
		result = w.walk(w.chains[to.chain], to.depth)
		w.cache[to] = result
	}
	return result
}

func sameTable(a, b facts.Chain) bool {
	return a.Table == b.Table && a.Family == b.Family && a.Backend == b.Backend
}
