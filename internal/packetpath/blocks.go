package packetpath

import (
	"net/netip"

	"kdoctor/internal/facts"
)

// kubeProxyMarks ask for masquerading and for dropping. kube-proxy sets them on Service traffic alone.
const kubeProxyMarks = 0x4000 | 0x8000

// Sample is the first packet of an IPv4 connection, on one hook. An address or a link that is left empty could be any.
type Sample struct {
	Hook, Protocol      string
	Port                int // the destination port
	Source, Destination netip.Addr
	In, Out             string
	DNAT                bool // it was sent to another address, such as a Service's
}

// Blocks returns the rule or policy of the host's own firewall that is certain to stop a packet, or nil.
// What kube-proxy and a NetworkPolicy stop is meant to be stopped, and does not count.
func (m *Model) Blocks(sample Sample) *Hop {
	search := &exploration{budget: blocksSteps}
	for i := range m.firewall.Value.Chains {
		base := &m.firewall.Value.Chains[i]
		if base.Hook != sample.Hook || base.Type != "" || !inFamily(base, false) || facts.IsClusterTable(base.Table) {
			continue
		}
		if cause := m.chainBlocks(search, base, sample); cause != nil {
			return cause
		}
	}
	return nil
}

func (m *Model) chainBlocks(search *exploration, base *facts.Chain, sample Sample) (cause *Hop) {
	always := search.explore(func(choices *choices) bool {
		end := m.vagueWalker(choices, sample).baseChain(base)
		if end == nil || !end.Stopped() || end.Cause.Owner == NetworkPolicy || end.Cause.Owner == KubeProxy {
			return false
		}
		if cause == nil {
			cause = end.Cause
		}
		return true
	})
	if !always {
		return nil
	}
	return cause
}

func (m *Model) vagueWalker(choices *choices, sample Sample) *walker {
	now := tuple{
		source:      endpoint{addr: sample.Source},
		destination: endpoint{addr: sample.Destination, port: sample.Port},
	}
	conn := &connection{original: now, translated: now, mark: mark{unknown: ^uint32(0)}}
	if sample.DNAT {
		conn.original.destination = endpoint{}
	}
	return &walker{
		Model:   m,
		choices: choices,
		given:   Packet{Protocol: sample.Protocol},
		conn:    conn,
		vague:   true,
		isInput: sample.Hook == Input,
		packet: packet{
			tuple:    now,
			flags:    flagSYN,
			mark:     mark{unknown: ^uint32(kubeProxyMarks)},
			tracking: tracked,
			in:       sample.In,
			out:      sample.Out,
		},
	}
}
