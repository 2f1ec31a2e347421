package report

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/finding"
	"kdoctor/remediate"
)

// Fix is the result of fix or undo.
type Fix struct {
	SchemaVersion int `json:"schemaVersion"`
	*remediate.Outcome
	Access    *Access           `json:"access,omitempty"`
	Notices   []string          `json:"notices,omitempty"`
	Remaining []finding.Finding `json:"remaining"` // root causes, and warnings that have a fix
	Error     string            `json:"error,omitempty"`
}

// NewFix adds what is still wrong to an outcome.
func NewFix(outcome *remediate.Outcome) Fix {
	fix := Fix{SchemaVersion: SchemaVersion, Outcome: outcome, Remaining: []finding.Finding{}}
	for _, f := range outcome.Findings {
		if f.IsRootCause() || f.Fix != nil && len(f.CausedBy) == 0 {
			fix.Remaining = append(fix.Remaining, f)
		}
	}
	if outcome.Snapshot != nil {
		fix.Access = AccessOf(outcome.Snapshot.Cluster.Access.Value)
	}
	return fix
}

// Plan renders what a round will do.
func Plan(plan *remediate.Plan, style Style) string {
	p := &page{Style: style}
	if access := AccessOf(plan.Access); access != nil {
		p.paragraph("", dim, "API: "+access.String())
	}
	for _, fix := range plan.Fixes {
		switch {
		case plan.Back:
			p.headline("←", cyan, "Undo: "+fix.Title, string(fix.ID))
		case fix.Result == remediate.Refused:
			p.headline("✗", red, "Refused: "+fix.Title, string(fix.ID))
			p.paragraph("    ", "", fix.Detail)
		case fix.Result == remediate.Unchanged:
			p.headline("✓", green, fix.Title+": nothing to change", string(fix.ID))
		default:
			p.headline("→", cyan, fix.Title, string(fix.ID))
		}
	}
	var restarts []string
	for i, step := range plan.Steps() {
		if i == 0 {
			p.blank()
		}
		p.paragraph(fmt.Sprintf("  %d. ", i+1), "", step.Text)
		for line := range strings.Lines(step.Diff) {
			p.verbatim("     ", map[byte]string{'+': green, '-': red, '@': dim}[line[0]], strings.TrimSuffix(line, "\n"))
		}
		if step.Restarts != "" && !slices.Contains(restarts, step.Restarts) {
			restarts = append(restarts, step.Restarts)
		}
	}
	p.blank()
	if len(restarts) > 0 {
		p.paragraph("Restarts: ", "", strings.Join(restarts, ", "))
	}
	for _, note := range plan.Notes {
		p.paragraph("Note: ", "", note)
	}
	return strings.TrimRight(p.String(), "\n") + "\n\n"
}

// Text renders the end of a fix.
func (f Fix) Text(style Style, listing bool) string {
	p := &page{Style: style}
	for _, fix := range f.Fixes {
		if fix.Result == remediate.Verified {
			p.headline("✓", green, fix.Title+": verified", string(fix.ID))
		} else if fix.Result == remediate.Failed && fix.Detail != "" {
			p.headline("✗", red, fix.Title+": "+fix.Detail, string(fix.ID))
		}
	}
	for _, note := range f.Notes {
		if strings.HasPrefix(note, "Then") && f.Changed {
			p.verbatim("", "", note)
		}
	}
	switch {
	case listing && len(f.Remaining) == 0:
		p.paragraph("", "", "There is nothing to fix.")
	case listing:
		p.paragraph("", "", "Nothing was chosen, so nothing was changed. --all takes the repairs; a choice must be named.")
	case f.Changed:
		p.paragraph("", "", "To take it back: kdoctor undo "+f.Run)
	case f.DryRun && len(f.Steps) > 0:
		p.paragraph("", "", "This was a dry run: nothing was changed.")
		return p.String()
	case f.Error == "":
		p.paragraph("", "", "There was nothing to change.")
	}
	for _, left := range f.Remaining {
		if !listing && (!left.IsRootCause() || f.Error != "" && !f.Changed) {
			continue
		}
		mark, color := look(left)
		p.blank()
		p.headline(mark, color, left.Summary, string(left.ID))
		if left.Fix == nil {
			p.paragraph("  ", "", left.Advice)
			continue
		}
		p.paragraph(map[bool]string{true: "  choice: ", false: "  repair: "}[left.Remedy.OptIn], "", left.Remedy.Title)
		p.verbatim("  fix: ", green, "sudo "+left.Fix.Command)
	}
	return p.String()
}
