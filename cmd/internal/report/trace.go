package report

import (
	"fmt"
	"strings"

	"kdoctor/internal/finding"
	"kdoctor/internal/trace"
)

// Trace is the result of trace.
type Trace struct {
	SchemaVersion int     `json:"schemaVersion"`
	Access        *Access `json:"access,omitempty"`
	trace.Report
}

// Text lists the hops, one to a line. Below them is the result, with the evidence and the change for the hop that
// decides it, and then whatever else needs attention.
func (t Trace) Text(style Style) string {
	p := &page{Style: style}
	from := t.Pod.Namespace + "/" + t.Pod.Name
	if t.Pod.Node != "" {
		from += " on " + t.Pod.Node
	}
	p.paragraph("", bold, fmt.Sprintf("%s → %s (%s)", from, t.Target, strings.ToUpper(string(t.Protocol))))
	p.blank()
	if len(t.Hops) > 1 {
		for _, hop := range t.Hops {
			p.hop(hop)
		}
		p.blank()
	}

	switch t.Result {
	case trace.Reached:
		p.headline("✓", green, "Reached", "")
	case trace.NotReached:
		p.headline("✗", red, "Not reached. "+t.Summary, string(t.Reason))
	case trace.Unknown:
		p.headline("?", yellow, t.Summary, string(t.Reason))
	}
	deciding := t.Deciding()
	if deciding >= 0 {
		p.hopDetails(t.Hops[deciding])
	}
	for i, hop := range t.Hops {
		hasDetails := len(hop.Evidence) > 0 || hop.Advice != ""
		// What could not be examined matters only while no cause is known.
		isMoot := hop.Status == finding.Unknown && deciding >= 0 && t.Hops[deciding].Status == finding.Fail
		if i != deciding && hasDetails && hop.Status != finding.Pass && !isMoot {
			mark, color := look(finding.Finding{Status: hop.Status})
			p.blank()
			p.headline(mark, color, hop.Summary, string(hop.Reason))
			p.hopDetails(hop)
		}
	}
	return p.String()
}

func (p *page) hop(hop trace.Hop) {
	const indent = len("  " + trace.KindListener + "  ") // behind the mark and the longest kind
	mark, color := look(finding.Finding{Status: hop.Status})
	prefix := p.paint(color, mark) + " " + p.paint(cyan, string(hop.Kind)) + spaces(indent-len("  "+hop.Kind))
	for _, line := range p.wrap(hop.Summary, indent) {
		p.verbatim(prefix, "", line)
		prefix = spaces(indent)
	}
}

func (p *page) hopDetails(hop trace.Hop) {
	p.evidence(4, hop.Evidence)
	if hop.Advice != "" {
		p.paragraph("  ", "", hop.Advice)
	}
	for _, command := range hop.Commands {
		p.verbatim("    ", green, command)
	}
}
