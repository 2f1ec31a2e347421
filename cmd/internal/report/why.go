package report

import (
	"fmt"
	"strings"

	"kdoctor/internal/finding"
	"kdoctor/internal/schedule"
	"kdoctor/internal/stuck"
)

// Why is the result of why.
type Why struct {
	SchemaVersion int          `json:"schemaVersion"`
	Access        *Access      `json:"access,omitempty"`
	Cases         []stuck.Case `json:"cases"`
}

// Text keeps to about a screen, unless it is verbose.
func (w Why) Text(style Style) string {
	const detailed, listed = 4, 12
	p := &page{Style: style}
	if len(w.Cases) == 0 {
		p.headline("✓", green, "No pod is stuck", "")
	}
	for i, c := range w.Cases {
		switch {
		case i < detailed || style.Verbose:
			p.stuck(c)
			if i < len(w.Cases)-1 {
				p.blank()
			}
		case i < listed:
			p.headline("✗", red, title(c), "")
		case i == listed:
			p.paragraph("", dim, fmt.Sprintf("and %d more; -v shows all", len(w.Cases)-listed))
		}
	}
	return p.String()
}

func few(names []string) string {
	const shown = 3
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func title(c stuck.Case) string {
	name := c.Owner.String()
	if len(c.Pods) > 1 {
		name += fmt.Sprintf(" (%d pods)", len(c.Pods))
	} else if c.Owner.Kind != "Pod" {
		name = "Pod " + c.Owner.Namespace + "/" + c.Pods[0]
	}
	return name + " " + c.Summary
}

func (p *page) stuck(c stuck.Case) {
	if c.Reason == stuck.Running {
		p.headline("✓", green, title(c), "")
		return
	}
	p.headline("✗", red, title(c), string(c.Reason))
	if len(c.Nodes) > 0 {
		c.Evidence = append([]finding.Evidence{{Source: "node", Detail: few(c.Nodes)}}, c.Evidence...)
	}
	p.evidence(4, c.Evidence)
	if c.Scheduling != nil {
		p.verdict(c.Scheduling, len(c.CausedBy) == 0)
	}
	for _, cause := range c.CausedBy {
		p.paragraph("  cause: ", "", cause.Summary+" ("+cause.ID+")")
		if cause.Fix != nil {
			p.verbatim("  fix: ", green, "sudo "+cause.Fix.Command)
		} else {
			p.paragraph("  ", "", cause.Advice)
		}
	}
	if c.Advice != "" && len(c.CausedBy) == 0 {
		p.paragraph("  ", "", c.Advice)
	}
}

func (p *page) verdict(verdict *schedule.Verdict, offer bool) {
	const groups = 4
	for _, blocker := range verdict.Everywhere {
		p.paragraph("    - ", "", blocker.Detail)
	}
	for i, group := range verdict.Groups {
		if i == groups && !p.Verbose {
			p.paragraph("    ", dim, fmt.Sprintf("and %d more groups of nodes; -v shows all", len(verdict.Groups)-groups))
			break
		}
		p.paragraph("    ", cyan, few(group.Nodes))
		for _, blocker := range group.Blockers {
			p.paragraph("      - ", "", blocker.Detail)
		}
	}
	if len(verdict.Fits) > 0 {
		p.evidence(4, []finding.Evidence{{Source: few(verdict.Fits), Detail: "would fit"}})
	}
	for _, unseen := range verdict.Unseen {
		p.paragraph("    ? ", "", unseen)
	}
	for i, change := range verdict.Changes {
		if !offer && len(change.Commands) == 0 {
			continue
		}
		if i > 0 {
			change.Title = "Or " + strings.ToLower(change.Title[:1]) + change.Title[1:]
		}
		p.paragraph("  ", "", change.Title)
		for _, command := range change.Commands {
			p.verbatim("    ", green, command)
		}
	}
}
