package report

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/finding"
)

func (r Report) text(style Style) string {
	p := &page{Style: style}
	p.paragraph("", bold, r.heading())
	if r.Access != nil {
		p.paragraph("", dim, "API: "+r.Access.String())
	}
	listing := false
	for _, f := range r.leading(style.Verbose) {
		quiet := f.Status == finding.Pass || f.Status == finding.Skip
		if !quiet || !listing {
			p.blank()
		}
		listing = quiet
		p.finding(f, r.Findings)
	}
	p.blank()
	totals := r.totals()
	if r.Took > 0 {
		totals += fmt.Sprintf(" (%.1fs)", r.Took.Seconds())
	}
	p.paragraph("", "", totals)
	return p.String()
}

// where starts a summary with the nodes that it is about, in a report on several.
func where(f finding.Finding) string {
	const shown = 3
	switch {
	case len(f.Nodes) == 0 || f.Shared:
		return f.Summary
	case len(f.Nodes) > shown:
		return fmt.Sprintf("%s and %d more: %s", strings.Join(f.Nodes[:shown], ", "), len(f.Nodes)-shown, f.Summary)
	}
	return strings.Join(f.Nodes, ", ") + ": " + f.Summary
}

func (p *page) finding(f finding.Finding, all []finding.Finding) {
	mark, color := look(f)
	p.headline(mark, color, where(f), string(f.ID))
	p.evidence(4, f.Evidence)
	following := finding.Symptoms(all, f)
	if slices.ContainsFunc(following, finding.Finding.IsProblem) {
		p.verbatim("  ", dim, "which is why")
		p.symptoms(f, following, 4, map[finding.Ref]bool{})
	}
	if blocked := slices.DeleteFunc(following, finding.Finding.IsProblem); len(blocked) > 0 {
		p.paragraph("  ", dim, fmt.Sprintf("%d more could not be examined%s", len(blocked), p.idsIfVerbose(blocked)))
	}
	if f.Advice != "" {
		p.paragraph("  ", "", f.Advice)
	}
	if f.Fix == nil {
		return
	}
	command := "sudo " + f.Fix.Command
	if len(f.Nodes) == 0 || f.Shared {
		p.verbatim("  fix: ", green, command)
	}
	for _, node := range f.Nodes {
		if !f.Shared {
			p.verbatim("  fix on "+p.paint("", node)+": ", green, command)
		}
	}
}

func (p *page) idsIfVerbose(findings []finding.Finding) string {
	var ids []string
	for _, f := range findings {
		ids = append(ids, string(f.ID))
	}
	if slices.Sort(ids); !p.Verbose {
		return ""
	}
	return ": " + strings.Join(slices.Compact(ids), ", ")
}

func (p *page) symptoms(cause finding.Finding, all []finding.Finding, indent int, shown map[finding.Ref]bool) {
	const most = 6
	written := 0
	for _, f := range all {
		if !f.IsProblem() || shown[f.Ref()] || !slices.Contains(f.CausedBy, cause.Ref()) {
			continue
		}
		if shown[f.Ref()], written = true, written+1; written > most && !p.Verbose {
			continue
		}
		p.paragraph(spaces(indent)+"└ ", "", where(f))
		if p.Verbose {
			p.evidence(indent+4, f.Evidence)
		}
		p.symptoms(f, all, indent+2, shown)
	}
	if written > most && !p.Verbose {
		p.paragraph(spaces(indent)+"└ ", dim, fmt.Sprintf("and %d more (-v lists them)", written-most))
	}
}
