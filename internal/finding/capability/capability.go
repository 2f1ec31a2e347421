// Package capability is the graph that joins symptoms to causes. A fault says which capability it breaks, and a
// symptom which it requires. Neither names the other, so a new cause links itself from its own file.
package capability

import (
	"slices"
	"strings"
)

// Kind is something that must work for a cluster to work. On its own it stands for any instance of the kind.
type Kind string

// Capability is one instance of a kind, such as the manifest of one component.
type Capability struct {
	Kind Kind
	Name string // empty means any
	Node string // empty means the node of the finding
}

// Spec is a Kind or a Capability.
type Spec interface {
	Capability() Capability
}

// Of returns one instance of the kind.
func (k Kind) Of(name string) Capability { return Capability{Kind: k, Name: name} }

// Capability returns any instance of the kind.
func (k Kind) Capability() Capability { return Capability{Kind: k} }

// Capability returns c.
func (c Capability) Capability() Capability { return c }

// Definition is one row of the table.
type Definition struct {
	Kind    Kind
	Meaning string       // the healthy condition; NAME stands for the instance
	Needs   []Capability // only kinds that come earlier in the table, which keeps it free of cycles
	Signs   []string     // in lower case, what the error of a program that lacks it says
}

// Graph is the table, by kind.
type Graph map[Kind]Definition

// NewGraph indexes the table.
func NewGraph() Graph {
	graph := Graph{}
	for _, definition := range Table() {
		graph[definition.Kind] = definition
	}
	return graph
}

// Walk visits a capability and all that it needs, directly or not. It tells for each whether an error points to it,
// or to one on the way there.
func (g Graph) Walk(start Capability, errorText string, visit func(c Capability, pointedTo bool)) {
	g.walk(start, errorText, false, visit)
}

func (g Graph) walk(c Capability, errorText string, pointedTo bool, visit func(Capability, bool)) {
	definition := g[c.Kind]
	pointedTo = pointedTo || Mentions(errorText, definition.Signs...)
	visit(c, pointedTo)
	for _, need := range definition.Needs {
		if need.Name == Same {
			need.Name = c.Name
		}
		need.Node = c.Node
		g.walk(need, errorText, pointedTo, visit)
	}
}

// Mentions reports whether a text, in any case, contains one of the signs, which must be in lower case.
func Mentions(text string, signs ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}
