package check

import "kdoctor/internal/finding"

func WithNodes(nodes []string, f finding.Finding) finding.Finding {
	f.Nodes = nodes
	return f
}
