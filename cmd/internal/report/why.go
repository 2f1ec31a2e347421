package report

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/scheduler"
)

// Why is the result of why.
type Why struct {
	SchemaVersion int              `json:"schemaVersion"`
	Access        *Access          `json:"access,omitempty"`
	Cases         []pods.Diagnosis `json:"cases"`
}

// Text keeps to about a screen, unless it is verbose.
func (w Why) Text(style Style) string {
	const detailedLines, listed = 36, 8
	p := &page{Style: style}
	if len(w.Cases) == 0 {
		p.headline("✓", green, "No pod is stuck", "")
	}
	rest := w.Cases
	for ; len(rest) > 0; rest = rest[1:] {
		one := &page{Style: style}
		if one.stuck(rest[0]); len(rest) > 1 {
			one.blank()
		}
		if !style.Verbose && p.Len() > 0 && strings.Count(p.String()+one.String(), "\n") > detailedLines {
			break
		}
		p.WriteString(one.String())
	}
	for _, c := range rest[:min(listed, len(rest))] {
		p.headline("✗", red, title(c), "")
	}
	if len(rest) > listed {
		p.paragraph("", dim, fmt.Sprintf("and %d more; -v shows all", len(rest)-listed))
	} else if len(rest) > 0 {
		p.paragraph("", dim, "-v explains these too")
	}
	return p.String()
}

func title(c pods.Diagnosis) string {
	name := c.Owner.String()
	if len(c.Pods) > 1 {
		name += fmt.Sprintf(" (%d pods)", len(c.Pods))
	} else if c.Owner.Kind != "Pod" {
		name = "Pod " + c.Owner.Namespace + "/" + c.Pods[0]
	}
	return name + " " + c.Summary
}

func (p *page) stuck(c pods.Diagnosis) {
	if c.Reason == pods.Running || c.Reason == pods.Finished && c.Pod.Status.Phase == corev1.PodSucceeded {
		p.headline("✓", green, title(c), "")
		return
	}
	p.headline("✗", red, title(c), string(c.Reason))
	if len(c.Nodes) > 0 {
		c.Evidence = append([]finding.Evidence{{Source: "node", Detail: finding.JoinTruncated(c.Nodes)}}, c.Evidence...)
	}
	if c.Example != "" {
		p.paragraph("    ", dim, "shown for "+c.Example+"; the others are stuck in the same way")
	}
	p.evidence(4, c.Evidence)
	if c.Scheduling != nil {
		p.verdict(c.Scheduling, len(c.CausedBy) == 0)
	}
	for _, cause := range c.CausedBy {
		p.paragraph("  cause: ", "", cause.Summary+" ("+string(cause.ID)+")")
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

func (p *page) verdict(verdict *scheduler.Verdict, offer bool) {
	const groups = 4
	for _, blocker := range verdict.Everywhere {
		p.paragraph("    - ", "", blocker.Detail)
	}
	for i, group := range verdict.Groups {
		if i == groups && !p.Verbose {
			p.paragraph("    ", dim, fmt.Sprintf("and %d more groups of nodes; -v shows all", len(verdict.Groups)-groups))
			break
		}
		p.paragraph("    ", cyan, finding.JoinTruncated(group.Nodes))
		for _, blocker := range group.Blockers {
			p.paragraph("      - ", "", blocker.Detail)
		}
	}
	if len(verdict.Fits) > 0 {
		detail := "would fit"
		if len(verdict.Unknown) > 0 {
			detail = "might fit"
		}
		p.evidence(4, []finding.Evidence{{Source: finding.JoinTruncated(verdict.Fits), Detail: detail}})
	}
	for _, unseen := range verdict.Unknown {
		p.paragraph("    ? ", "", unseen)
	}
	changes := slices.DeleteFunc(slices.Clone(verdict.Changes), func(c scheduler.Change) bool { return !offer && len(c.Commands)+len(c.Partial) == 0 })
	for i, change := range changes {
		if i > 0 {
			change.Title = "Or " + strings.ToLower(change.Title[:1]) + change.Title[1:]
		}
		p.paragraph("  ", "", change.Title)
		for _, command := range slices.Concat(change.Commands, change.Partial) {
			p.verbatim("    ", green, command)
		}
	}
}
