package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdoctor/checks"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/gather"
)

// UI is the person, or the script, at the other end.
type UI interface {
	// Approve shows a plan, and reports why it may not be applied.
	Approve(context.Context, *Plan) error
	Doing(step string)
	Waiting(what string)
}

// Engine mends one machine.
type Engine struct {
	Options   gather.Options
	Selection checks.Options
	StateDir  string
	Patience  time.Duration // how long a cure may take
	DryRun    bool
	UI        UI
}

// Outcome is what a fix or an undo did, also when it ends in an error.
type Outcome struct {
	Changed    bool          `json:"changed"`
	DryRun     bool          `json:"dryRun"`
	Run        string        `json:"run,omitempty"`
	RolledBack bool          `json:"rolledBack,omitempty"`
	Fixes      []Fix         `json:"fixes"`
	Steps      []Description `json:"steps"`
	Notes      []string      `json:"notes,omitempty"`

	Snapshot *facts.Snapshot   `json:"-"` // the last look
	Findings []finding.Finding `json:"-"`
}

func (e *Engine) look(ctx context.Context) sight {
	snapshot := gather.Snapshot(ctx, e.Options)
	return sight{snapshot, checks.Run(snapshot, e.Selection)}
}

// fixing is one call of Fix.
type fixing struct {
	*Engine
	*Outcome
	machine *machine
	request Request
	now     sight
	tried   map[string]bool
}

// Fix plans, applies and verifies what the request names, and then whatever of it that uncovers.
func (e *Engine) Fix(ctx context.Context, request Request) (*Outcome, error) {
	s := &fixing{Engine: e, Outcome: &Outcome{DryRun: e.DryRun, Fixes: []Fix{}, Steps: []Description{}}, machine: &machine{options: e.Options}, request: request, tried: map[string]bool{}}
	if !e.DryRun && !request.Empty() {
		unlock, err := lock(e.StateDir)
		if err != nil {
			return s.Outcome, err
		}
		defer unlock()
	}
	s.now = e.look(ctx)
	err := ctx.Err()
	if err == nil {
		err = s.rounds(ctx)
	}
	s.Snapshot, s.Findings = s.now.snapshot, s.now.findings
	return s.Outcome, err
}

func key(f finding.Finding) string { return string(f.ID) + " " + f.Subject + " " + f.Remedy.Title }

func (s *fixing) untried(now sight, first bool) []finding.Finding {
	return slices.DeleteFunc(s.request.choose(now.snapshot, now.findings, first), func(f finding.Finding) bool { return s.tried[key(f)] })
}

func (s *fixing) rounds(ctx context.Context) error {
	resumed, err := s.resume(ctx)
	for first := !resumed; err == nil; first = false {
		chosen := s.untried(s.now, first)
		if len(chosen) == 0 {
			break
		}
		for _, f := range chosen {
			s.tried[key(f)] = true
		}
		if err = s.round(ctx, chosen); s.Engine.DryRun {
			break
		}
	}
	if run := s.machine.run; err == nil && run != nil {
		err = s.finish(run)
	}
	if err == nil && !s.Engine.DryRun && !s.request.Empty() && !slices.ContainsFunc(s.Fixes, func(fix Fix) bool { return fix.Result == Refused || fix.Result == Failed }) {
		s.supersede()
	}
	if err == nil && slices.ContainsFunc(s.Fixes, func(fix Fix) bool { return fix.Result == Refused || fix.Result == Failed }) {
		return errors.New("not all that was chosen is mended")
	}
	return errors.Join(err, s.unmendable())
}

// unmendable reports a check that was named, fails, and has no fix.
func (s *fixing) unmendable() error {
	for _, f := range s.now.findings {
		if !s.now.snapshot.Privileged && f.Status == finding.Unknown && (s.request.All || f.ID.In(s.request.Names)) {
			return fmt.Errorf("%s could not be examined: run kdoctor with sudo", f.ID)
		}
		if slices.Contains(s.request.Names, string(f.ID)) && f.Remedy == nil && !f.Starting && (f.IsProblem() || f.Status == finding.Unknown) &&
			!slices.ContainsFunc(s.Fixes, func(fix Fix) bool { return fix.ID == f.ID }) {
			if causes := finding.Causes(s.now.findings, f); len(causes) > 0 {
				return fmt.Errorf("%s follows from %s: %s. %s", f.ID, causes[len(causes)-1].ID, causes[len(causes)-1].Summary, causes[len(causes)-1].Advice)
			}
			return fmt.Errorf("kdoctor has no safe fix for this: %s. %s", f.Summary, f.Advice)
		}
	}
	return nil
}

func (s *fixing) finish(run *Run) error {
	run.Status = Done
	if slices.ContainsFunc(s.Fixes, func(fix Fix) bool { return fix.Result == Failed }) {
		run.Status = Unverified
	}
	return run.save()
}

func (s *fixing) round(ctx context.Context, chosen []finding.Finding) error {
	limited, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	plan := makePlan(limited, s.machine, s.request, s.now.snapshot, chosen)
	var targets []finding.Finding
	for i, fix := range plan.Fixes {
		if fix.Result == Planned && len(plan.steps) == 0 {
			plan.Fixes[i].Result = Unchanged
			if chosen[i].Status == finding.Fail {
				plan.Fixes[i].Result, plan.Fixes[i].Detail = Refused, "kdoctor finds nothing that it may change. "+chosen[i].Advice
			}
		} else if fix.Result == Planned && chosen[i].IsProblem() {
			targets = append(targets, chosen[i])
		}
	}
	s.Fixes, s.Steps, s.Notes = append(s.Fixes, plan.Fixes...), append(s.Steps, plan.Steps()...), append(s.Notes, plan.Notes...)
	plan.Access = s.now.snapshot.Cluster.Access.Value
	if err := s.UI.Approve(ctx, plan); err != nil || s.Engine.DryRun || len(plan.steps) == 0 {
		return errors.Join(err, s.closeRun(err))
	}
	if err := conflicts(plan.steps); err != nil {
		return errors.Join(fmt.Errorf("%w since the plan was made, so the plan was not applied", err), s.closeRun(err))
	}
	if s.machine.run == nil {
		run, err := newRun(s.StateDir, s.request.String(), s.Options.Credentials)
		if err == nil {
			err = run.save()
		}
		if err != nil {
			return fmt.Errorf("the journal cannot be kept, so nothing was changed: %w", err)
		}
		s.machine.run, s.Run, run.Up = run, run.ID, s.now.up()
	}
	run := s.machine.run
	run.Round = len(run.Steps)
	run.Steps, run.Notes = append(run.Steps, plan.steps...), append(run.Notes, plan.Notes...)
	run.Fixes = append(run.Fixes, slices.DeleteFunc(slices.Clone(plan.Fixes), func(fix Fix) bool { return fix.Result != Planned })...)
	return s.carryOut(ctx, plan, watch{up: s.now.up(), before: s.now.findings, targets: targets, applied: time.Now()})
}

// closeRun marks the earlier rounds as complete when a later one does not start.
func (s *fixing) closeRun(err error) error {
	if err == nil || s.machine.run == nil {
		return nil
	}
	return s.finish(s.machine.run)
}

func (s *fixing) carryOut(ctx context.Context, plan *Plan, w watch) error {
	w.restarted, s.machine.client = restartedPods(plan, s.now), nil
	err := s.machine.applyAll(ctx, s.UI.Doing)
	s.Changed = s.Changed || slices.ContainsFunc(plan.steps, func(st *step) bool { return st.State == applied })
	if err != nil && ctx.Err() == nil && (errors.Is(err, errUnitFailed) || passing(err)) {
		if result := w.judge(s.look(ctx)); len(result.lost) > 0 {
			return s.rollBack(ctx, plan, w, err.Error())
		}
	}
	if err != nil {
		s.settle(plan, func(*Fix) (Result, string) { return Failed, "" })
		return fmt.Errorf("%w\nThe fix is unfinished. Run it again to go on, or take it back with: kdoctor undo %s", err, s.Run)
	}
	now, result, err := s.await(ctx, w, func(now sight) bool { return len(s.untried(now, false)) > 0 })
	if err != nil {
		return fmt.Errorf("the fix was applied but not verified: %w", err)
	} else if s.now = now; len(result.lost) > 0 {
		return s.rollBack(ctx, plan, w, strings.Join(result.lost, " and ")+" worked before and did not come back")
	}
	s.settle(plan, func(fix *Fix) (Result, string) {
		if f, open := now.open(fix.ID, fix.Subject); open && slices.ContainsFunc(w.targets, func(t finding.Finding) bool { return t.ID == fix.ID && t.Subject == fix.Subject }) {
			return Failed, "applied, but: " + f.Summary
		} else if strings.HasSuffix(result.waiting, " to restart") && len(s.untried(now, false)) == 0 {
			return Failed, "applied, but kdoctor waited in vain for " + result.waiting
		}
		return Verified, ""
	})
	return nil
}

// settle records what became of the fixes of the latest round.
func (s *fixing) settle(plan *Plan, result func(*Fix) (Result, string)) {
	for i := len(s.Fixes) - len(plan.Fixes); i < len(s.Fixes); i++ {
		if fix := &s.Fixes[i]; fix.Result == Planned {
			fix.Result, fix.Detail = result(fix)
		}
	}
}

// rollBack takes back the latest round. Earlier ones were verified, and stay.
func (s *fixing) rollBack(ctx context.Context, plan *Plan, w watch, why string) error {
	s.settle(plan, func(*Fix) (Result, string) { return Failed, "rolled back" })
	s.UI.Doing("That made things worse: " + why + ". Rolling back.")
	run, final := s.machine.run, RolledBack
	steps := run.Steps[min(run.Round, len(run.Steps)):]
	if len(steps) < len(run.Steps) {
		final = Done
	}
	s.machine.client = nil
	if err := s.machine.undoAll(context.WithoutCancel(ctx), steps, final, s.UI.Doing); err != nil {
		return fmt.Errorf("%s, and rolling back failed too: %w", why, err)
	}
	s.RolledBack, s.Changed = true, final == Done
	var result verdict
	if s.now, result, _ = s.await(ctx, watch{up: w.up}, func(sight) bool { return false }); len(result.lost) > 0 {
		return fmt.Errorf("%s. The fix was rolled back, but %s is still down", why, strings.Join(result.lost, " and "))
	}
	return fmt.Errorf("%s, so the fix was rolled back", why)
}
