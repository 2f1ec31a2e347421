package checks

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// mergeClusterFindings merges what several nodes report about the same problem in the cluster into one finding.
func mergeClusterFindings(findings []finding.Finding, members []*check.Member) []finding.Finding {
	isMember := map[string]bool{}
	for _, member := range members {
		isMember[member.Name] = true
	}
	var merged []finding.Finding
	position := map[finding.Ref]int{}
	for _, f := range findings {
		if !f.Shared || !f.IsProblem() {
			merged = append(merged, f)
			continue
		}
		key := finding.Ref{ID: f.ID, Subject: f.Subject}
		i, seen := position[key]
		if seen {
			merged[i] = mergeReports(merged[i], f)
		} else {
			i = len(merged)
			position[key] = i
			merged = append(merged, f)
		}
		// A problem whose subject is one of the nodes is reported on that node.
		if isMember[f.Subject] {
			merged[i].Node = f.Subject
			merged[i].Nodes = []string{f.Subject}
		}
	}
	return merged
}

// mergeReports keeps the better of two reports of one problem, with the suspects of both.
func mergeReports(earlier, later finding.Finding) finding.Finding {
	// A node knows best why it is not Ready.
	aboutItself := later.ID == checkid.NodeReady && later.Subject == later.Node
	moreSevere := later.Status == finding.Fail && earlier.Status != finding.Fail
	if aboutItself || moreSevere {
		return later.ExplainedLike(earlier)
	}
	return earlier.ExplainedLike(later)
}

// foldIdentical turns linked findings that read the same on several nodes into one that lists those nodes.
func foldIdentical(findings []finding.Finding) []finding.Finding {
	type identity struct {
		id       checkid.ID
		subject  string
		summary  string
		status   finding.Status
		hasCause bool // a root cause on one node must not disappear into a symptom on another
	}
	var folded []finding.Finding
	position := map[identity]int{}
	foldedInto := map[finding.Ref]finding.Ref{}
	for _, f := range findings {
		key := identity{
			id:       f.ID,
			subject:  f.Subject,
			summary:  f.Summary,
			status:   f.Status,
			hasCause: len(f.CausedBy) > 0,
		}
		i, seen := position[key]
		if seen {
			folded[i].Nodes = append(folded[i].Nodes, f.Nodes...)
			folded[i].CausedBy = append(folded[i].CausedBy, f.CausedBy...)
		} else {
			i = len(folded)
			position[key] = i
			folded = append(folded, f)
		}
		foldedInto[f.Ref()] = folded[i].Ref()
	}
	for i := range folded {
		folded[i].CausedBy = redirectCauses(folded[i], foldedInto)
	}
	return folded
}

// redirectCauses returns a finding's causes as they are named after folding, each once, and never the finding itself.
func redirectCauses(f finding.Finding, foldedInto map[finding.Ref]finding.Ref) []finding.Ref {
	causes := []finding.Ref{}
	for _, original := range f.CausedBy {
		cause := foldedInto[original]
		if cause != f.Ref() && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	return causes
}
