package packetpath

import (
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
)

// kubeProxyMarks ask for masquerading and for dropping. kube-proxy sets them on Service traffic alone.
const kubeProxyMarks = 0x4000 | 0x8000

// Sample is the first packet of a connection, on one hook. An address or a link that is left empty could be any.
type Sample struct {
	Hook, Protocol      string
	Port                int // the destination port
	Source, Destination netip.Addr
	In, Out             string
	DNAT                bool // it was sent to another address, such as a Service's
	IPv6                bool
	// PluginAccepts says that the CNI plugin has rules for it in iptables, so that only other tables count.
	PluginAccepts bool
	// Of a packet from another machine: an empty Source is in none of these ranges, and an empty In is no such link.
	ClusterRanges []netip.Prefix
	IsPodLink     func(name string) bool
}

// Blocks returns the rule or policy of the host's own firewall that is certain to stop a packet, or nil.
// What kube-proxy, a NetworkPolicy or the CNI plugin's guard of its tunnel stops is meant to be stopped, and does not count.
func (m *Model) Blocks(sample Sample) *Hop {
	search := &exploration{budget: blocksSteps}
	for i := range m.firewall.Value.Chains {
		base := &m.firewall.Value.Chains[i]
		isFilter := base.Hook == sample.Hook && base.Type == "" && inFamily(base, sample.IPv6)
		if !isFilter || facts.IsClusterTable(base.Table) || (sample.PluginAccepts && base.Backend == "iptables") {
			continue
		}
		if cause := m.chainBlocks(search, base, sample); cause != nil {
			return cause
		}
	}
	return nil
}

func (m *Model) chainBlocks(search *exploration, base *facts.Chain, sample Sample) (cause *Hop) {
	unset := m.unsetMarks(sample)
	always := search.explore(func(choices *choices) bool {
		end := m.vagueWalker(choices, sample, unset).baseChain(base)
		if end == nil || !end.Stopped() || isMeant(end.Cause) {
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

func isMeant(cause *Hop) bool {
	return cause.Owner == NetworkPolicy || cause.Owner == KubeProxy || cni.IsInputChain(cause.Chain.Name)
}

func (m *Model) vagueWalker(choices *choices, sample Sample, unsetMarks uint32) *walker {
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
		sample:  sample,
		isInput: sample.Hook == Input,
		packet: packet{
			tuple:    now,
			ipv6:     sample.IPv6,
			flags:    flagSYN,
			mark:     mark{unknown: ^unsetMarks},
			tracking: tracked,
			in:       sample.In,
			out:      sample.Out,
		},
	}
}

// unsetMarks returns the bits that are known to be 0. An earlier hook or an eBPF program may have set any other.
func (m *Model) unsetMarks(sample Sample) uint32 {
	unset := uint32(kubeProxyMarks)
	if sample.Hook != Input {
		return unset
	}
	for _, plugin := range cni.All() {
		mark := plugin.InputMark
		maySet := mark.SetBy != "" && m.hasChain(mark.SetBy)
		if mark.Bits != 0 && m.hasChain(plugin.InputChain) && !maySet {
			unset |= mark.Bits
		}
	}
	return unset
}

func (m *Model) hasChain(prefix string) bool {
	return slices.ContainsFunc(m.firewall.Value.Chains, func(chain facts.Chain) bool { return strings.HasPrefix(chain.Name, prefix) })
}

// isNoSource reports whether a rule's CIDR is known not to hold the source, which is itself not known.
func (s Sample) isNoSource(value string) bool {
	if s.Source.IsValid() || len(s.ClusterRanges) == 0 {
		return false
	}
	prefix, err := netip.ParsePrefix(value)
	return err == nil && slices.ContainsFunc(s.ClusterRanges, func(cluster netip.Prefix) bool {
		return cluster.Bits() <= prefix.Bits() && cluster.Contains(prefix.Addr())
	})
}

// isNoWayIn is the same for a rule's link.
func (s Sample) isNoWayIn(pattern string) bool {
	return s.In == "" && s.IsPodLink != nil && s.IsPodLink(strings.TrimSuffix(pattern, "*"))
}
