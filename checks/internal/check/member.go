package check

import (
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// Member is one machine of a Fleet.
type Member struct {
	Target, Name, Failure string
	Uuid, MachineID       string
	BootID                string
	DuplicateNodeIP       []finding.Finding // if another node has its address
	SourceAddress         facts.Address
	Servers               []string       // that lead to its API server
	Shared                facts.Settings // what all control planes must agree on
}
