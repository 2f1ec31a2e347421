package finding

import (
	"slices"

	"kdoctor/internal/finding/checkid"
)

// Ref names a finding. As a suspect, an empty Subject means any subject,
// and an empty Node means the symptom's own node.
type Ref struct {
	ID      checkid.ID `json:"id"`
	Subject string     `json:"subject"`
	Node    string     `json:"node,omitempty"`
}

// Any refers to every finding of those checks.
func Any(ids ...checkid.ID) []Ref { return About("", ids...) }

// About refers to the findings of those checks that have a subject or an alias.
func About(subject string, ids ...checkid.ID) []Ref {
	refs := make([]Ref, len(ids))
	for i, id := range ids {
		refs[i] = Ref{ID: id, Subject: subject}
	}
	return refs
}

// On returns copies of references that refer to the findings of another node.
func On(node string, refs ...[]Ref) []Ref {
	moved := slices.Concat(refs...)
	for i := range moved {
		moved[i].Node = node
	}
	return moved
}
