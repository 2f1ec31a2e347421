// Package plan turns the remedies that checks choose into ordered steps. It reads the node's files
// and the cluster, and changes nothing.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/remediate/internal/step"
)

// Input is what a plan is made from.
type Input struct {
	Request  fix.Request
	Snapshot *facts.Snapshot
	FS       rootfs.FS // files are read again, since a snapshot has no secrets
	StateDir string    // where a backup would go

	Dialer       probe.Dialer // tries a server before a fix points at it
	ProbeTimeout time.Duration
	Client       func(context.Context) (*apiserver.Client, error)
}

// Plan is one round of a fix.
type Plan struct {
	Fixes     []fix.Fix // one for each finding, in their order
	Steps     []*step.Step
	Notes     []string
	FollowUps []string // those of Notes that say what to do next
}

type planner struct {
	Input
	node  *facts.Node
	plan  Plan       // its steps lack the file edits until the end
	files step.Draft // several fixes may edit one file
}

// Make plans the remedies of the findings. One that cannot be planned is Refused, and has no steps.
func Make(ctx context.Context, input Input, findings []finding.Finding) *Plan {
	p := &planner{Input: input, node: &input.Snapshot.Node, files: step.NewDraft(input.FS.Root)}
	for _, f := range findings {
		planned := p.planFinding(ctx, f)
		p.plan.Fixes = append(p.plan.Fixes, planned)
	}
	p.plan.Steps = order(p.files.Changes(), p.plan.Steps)
	return &p.plan
}

// planFinding adds a remedy to the plan whole, or not at all.
func (p *planner) planFinding(ctx context.Context, f finding.Finding) fix.Fix {
	planBefore := p.plan // its lists only grow, so a shallow copy restores them
	filesBefore := p.files.Clone()
	result := fix.Fix{ID: f.ID, Subject: f.Subject, Title: redact.Printable(f.Remedy.Title), Result: fix.Planned}

	p.note("%s", f.Remedy.Note)
	if err := p.planRemedy(ctx, f.Remedy); err != nil {
		p.plan = planBefore
		p.files = filesBefore
		result.Result = fix.Refused
		result.Detail = redact.Printable(redact.Secrets(err.Error()))
		return result
	}
	// A problem stays Planned without steps of its own: an earlier fix may have added the same ones.
	addedNothing := len(p.plan.Steps) == len(planBefore.Steps) && p.files.Equal(filesBefore)
	if addedNothing && !f.IsProblem() {
		result.Result = fix.Unchanged
	}
	return result
}

// order sorts by phase. Within theirs, files come first and manifests last, since the kubelet acts
// on a manifest at once.
func order(edits []*step.FileEdit, others []*step.Step) []*step.Step {
	var files, manifests []*step.Step
	editedPods := map[string]bool{}
	for _, edit := range edits {
		if edit.Pod == "" {
			files = append(files, step.New(step.Editing, edit))
			continue
		}
		manifests = append(manifests, step.New(step.Editing, edit))
		editedPods[edit.Pod] = true
	}
	// The kubelet restarts a pod whose manifest has changed by itself.
	others = slices.DeleteFunc(others, func(s *step.Step) bool {
		return s.RestartPod != nil && editedPods[s.RestartPod.Component]
	})
	steps := slices.Concat(files, others, manifests)
	slices.SortStableFunc(steps, func(a, b *step.Step) int { return cmp.Compare(a.Phase, b.Phase) })
	return steps
}

// add takes a step only once, however many fixes need it.
func (p *planner) add(phase step.Phase, change step.Change) {
	if !slices.ContainsFunc(p.plan.Steps, func(s *step.Step) bool { return reflect.DeepEqual(s.Change(), change) }) {
		p.plan.Steps = append(p.plan.Steps, step.New(phase, change))
	}
}

// note adds something that the user should know before approving.
func (p *planner) note(format string, args ...any) {
	p.plan.Notes = appendNew(p.plan.Notes, fmt.Sprintf(format, args...))
}

// followUp adds a note that is shown again once the fix is applied.
func (p *planner) followUp(format string, args ...any) {
	p.note(format, args...)
	p.plan.FollowUps = appendNew(p.plan.FollowUps, fmt.Sprintf(format, args...))
}

func appendNew(notes []string, text string) []string {
	text = redact.Printable(text)
	if text == "" || slices.Contains(notes, text) {
		return notes
	}
	return append(notes, text)
}
