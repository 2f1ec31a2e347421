package check

import (
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// Member is one of several machines that are checked together. It keeps only what is compared between them,
// so that the snapshots of a large cluster need not all stay in memory.
type Member struct {
	Target  string // how the user named it
	Name    string // its node name
	Failure string // why it could not be checked; if set, the fields below are empty

	SystemUUID string
	MachineID  string
	BootID     string

	SourceAddress   facts.Address     // the node's address, with its subnet and MTU
	DuplicateNodeIP []finding.Finding // what to report if another node turns out to have the same InternalIP

	Reaches   map[string]bool // for each other node that was tried, whether its pods answer
	LostNodes []string        // those of them for which network.pods fails

	// These are set only for a control plane node.
	Servers []string       // URLs that lead to its API server, the direct one first
	Shared  facts.Settings // what all control plane nodes must agree on

	KubeletUsesOwnAPIServer bool
}
