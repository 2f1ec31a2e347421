// Package plan turns the remedies that checks choose into ordered steps. It reads the node's files
// and the cluster, and changes nothing.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/advice"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/kubeadm"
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

	// Store reads the cluster's objects, also without the API server. KubeadmConfig recovers the node's configuration.
	Store         func() *kubeadm.Store
	KubeadmConfig func() (*kubeadm.Config, error)

	Target   *step.Target                            // is only asked, never changed
	Diagnose func(*facts.Snapshot) []finding.Finding // runs every check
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
	node     *facts.Node
	findings []finding.Finding
	plan     Plan             // its steps lack the file edits until the end
	files    step.Draft       // several fixes may edit one file
	editors  map[string][]int // for each edited file, the fixes that need it
	settings []string         // the names of those that the fixes mean to change
}

// Make plans the remedies of the findings. One that cannot be planned or is not safe is Refused, and has no steps.
func Make(ctx context.Context, input Input, findings []finding.Finding) *Plan {
	// Fixes share steps, and one may be safe only thanks to another. So each refusal starts the plan over.
	refused := map[int]error{}
	for {
		p := &planner{
			Input:    input,
			node:     &input.Snapshot.Node,
			findings: findings,
			files:    step.NewDraft(input.FS.Root),
			editors:  map[string][]int{},
		}
		for i, f := range findings {
			planned := p.planFinding(ctx, f, refused[i])
			p.plan.Fixes = append(p.plan.Fixes, planned)
		}
		p.plan.Steps = p.order()
		unsafe := p.vet(ctx)
		if len(unsafe) == 0 {
			return &p.plan
		}
		maps.Copy(refused, unsafe)
	}
}

// current returns the index of the fix that is being planned.
func (p *planner) current() int { return len(p.plan.Fixes) }

// planFinding adds a remedy to the plan whole, or not at all.
func (p *planner) planFinding(ctx context.Context, f finding.Finding, refusal error) fix.Fix {
	result := fix.Fix{ID: f.ID, Subject: f.Subject, Title: redact.Printable(f.Remedy.Title), Result: fix.Planned}
	before := *p // its lists only grow, so a shallow copy restores them
	before.files = p.files.Clone()
	if refusal == nil {
		p.note("%s", f.Remedy.Note)
		refusal = p.planRemedy(ctx, f.Remedy)
	}
	if refusal != nil {
		*p = before
		for _, s := range p.plan.Steps {
			s.Fixes = slices.DeleteFunc(s.Fixes, func(index int) bool { return index == p.current() })
		}
		result.Result = fix.Refused
		result.Detail = redact.Printable(redact.Secrets(p.pasteable(refusal.Error())))
		return result
	}

	edited := p.files.EditedSince(before.files)
	for _, path := range edited {
		p.editors[path] = append(p.editors[path], p.current())
	}
	// A problem stays Planned without steps of its own: an earlier fix may have made the same edit.
	hasSteps := slices.ContainsFunc(p.plan.Steps, func(s *step.Step) bool { return slices.Contains(s.Fixes, p.current()) })
	if !hasSteps && len(edited) == 0 && !f.IsProblem() {
		result.Result = fix.Unchanged
	}
	return result
}

// order sorts by phase. Within theirs, files come first and manifests last, since the kubelet acts
// on a manifest at once.
func (p *planner) order() []*step.Step {
	var files, manifests []*step.Step
	others := p.plan.Steps
	for _, edit := range p.files.Changes() {
		s := step.New(step.Editing, edit)
		s.Fixes = p.editors[edit.Path]
		if edit.Pod == "" {
			files = append(files, s)
			continue
		}
		manifests = append(manifests, s)
		// The kubelet restarts a pod whose manifest has changed by itself.
		i := slices.IndexFunc(others, func(other *step.Step) bool {
			return other.RestartPod != nil && other.RestartPod.Component == edit.Pod
		})
		if i >= 0 {
			s.AddFixes(others[i].Fixes...)
			others = slices.Delete(others, i, i+1)
		}
	}
	steps := slices.Concat(files, others, manifests)
	slices.SortStableFunc(steps, func(a, b *step.Step) int { return cmp.Compare(a.Phase, b.Phase) })
	return steps
}

// add takes a step only once, however many fixes need it.
func (p *planner) add(phase step.Phase, change step.Change) {
	i := slices.IndexFunc(p.plan.Steps, func(s *step.Step) bool { return reflect.DeepEqual(s.Change(), change) })
	if i < 0 {
		i = len(p.plan.Steps)
		p.plan.Steps = append(p.plan.Steps, step.New(phase, change))
	}
	p.plan.Steps[i].AddFixes(p.current())
}

// means notes a setting that the plan changes, so that a restart may load it.
func (p *planner) means(settings ...string) { p.settings = append(p.settings, settings...) }

// note adds something that the user should know before approving.
func (p *planner) note(format string, args ...any) {
	p.plan.Notes = appendNew(p.plan.Notes, p.pasteable(fmt.Sprintf(format, args...)))
}

// pasteable completes the commands in a text.
func (p *planner) pasteable(text string) string { return advice.ShellOf(p.Snapshot).Complete(text) }

// followUp adds a note about other machines, which is shown again once the fix is applied.
func (p *planner) followUp(format string, args ...any) {
	p.plan.Notes = appendNew(p.plan.Notes, fmt.Sprintf(format, args...))
	p.plan.FollowUps = appendNew(p.plan.FollowUps, fmt.Sprintf(format, args...))
}

func appendNew(notes []string, text string) []string {
	text = redact.Printable(text)
	if text == "" || slices.Contains(notes, text) {
		return notes
	}
	return append(notes, text)
}
