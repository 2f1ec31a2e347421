// Package follow takes the second look: it examines the things that the errors in a snapshot name.
package follow

import (
	"context"
	"slices"
	"strings"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/lead"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/task"
)

// The bounds of a second look, on a node where everything fails.
const (
	maxPrograms     = 16
	maxLeadsOfEach  = 8
	forbiddenMarker = "is forbidden"
)

// Follower knows the node and, unless Client is nil, the cluster.
type Follower struct {
	Run      *collect.Run
	Client   *apiserver.Client
	Snapshot *facts.Snapshot
}

// WorthFollowing returns the reports of the programs that are unhealthy. Of the others it keeps only what blocks
// them, and the requests that were forbidden: a controller that cannot do its work passes its probes all the same.
func WorthFollowing(snapshot *facts.Snapshot) []lead.Report {
	var reports []lead.Report
	for _, report := range lead.Reports(lead.WithNodeLogs(snapshot)) {
		if report.Healthy {
			report.Errors = slices.DeleteFunc(report.Errors, func(e facts.ProgramError) bool {
				return !e.Blocking && !strings.Contains(e.Text, forbiddenMarker)
			})
		}
		if len(report.Errors) > 0 && len(reports) < maxPrograms {
			reports = append(reports, report)
		}
	}
	return reports
}

// Leads examines what the reports name. The leads of each program are in the order of its errors.
func (f Follower) Leads(ctx context.Context, reports []lead.Report) []facts.Lead {
	found := make([][]facts.Lead, len(reports))
	var group task.Group
	for i, report := range reports {
		group.Go(func() { found[i] = f.leadsOf(ctx, report) })
	}
	group.Wait()
	return slices.Concat(found...)
}

func (f Follower) leadsOf(ctx context.Context, report lead.Report) []facts.Lead {
	var p program
	isBlocked := slices.ContainsFunc(report.Errors, func(e facts.ProgramError) bool { return e.Blocking })
	if !report.Healthy || isBlocked {
		p = f.describe(ctx, report)
	}
	var leads []facts.Lead
	for _, e := range report.Errors {
		for _, found := range lead.Find(e, p.entriesFor(e)) {
			isRepeat := slices.ContainsFunc(leads, func(other facts.Lead) bool {
				return other.Kind == found.Kind && other.Name == found.Name
			})
			if isWorthExamining(found, report) && !isRepeat && len(leads) < maxLeadsOfEach {
				found.Program = report.Program
				leads = append(leads, found)
			}
		}
	}
	var group task.Group
	for i := range leads {
		group.Go(func() { f.examine(ctx, &leads[i], p) })
	}
	group.Wait()
	return leads
}

// isWorthExamining leaves out what a program merely mentions on its way. Programs log many errors that they live with.
func isWorthExamining(found facts.Lead, report lead.Report) bool {
	switch {
	case found.Kind == facts.LeadPermission:
		return true
	case report.Healthy && !found.Error.Blocking:
		return false
	case found.Kind == facts.LeadFile && found.Problem == "":
		return found.Error.Fatal && len(found.SetIn) > 0
	}
	return found.Error.Fatal || len(found.SetIn) > 0
}
