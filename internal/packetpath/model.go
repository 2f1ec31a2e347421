package packetpath

import "kdoctor/internal/facts"

// Model is one network namespace.
type Model struct{}

// New returns the model of a namespace.
func New(_ facts.Fact[facts.Network], _ facts.Fact[facts.Firewall]) *Model { return &Model{} }

// Walk returns the ways that a connection can take: one, or one for each random branch.
func (m *Model) Walk(_ Packet) []Path {
	return []Path{{Request: Leg{Outcome: Outcome{Verdict: Unsure, Why: "the routing tables were not read"}}}}
}
