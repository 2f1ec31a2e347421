package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrNoSuchRun is the user's slip rather than a failure.
var ErrNoSuchRun = errors.New("there is no such run; kdoctor undo --list shows them")

// Undo takes back a run, or with no name the latest that is in effect.
func (e *Engine) Undo(ctx context.Context, name string, force bool) (*Outcome, error) {
	outcome := &Outcome{DryRun: e.DryRun, Fixes: []Fix{}, Steps: []Description{}}
	if !e.DryRun && len(Runs(e.StateDir)) > 0 {
		unlock, err := lock(e.StateDir)
		if err != nil {
			return outcome, err
		}
		defer unlock()
	}
	runs := Runs(e.StateDir)
	i := slices.IndexFunc(runs, func(run *Run) bool {
		number, _, _ := strings.Cut(run.ID, "-")
		return run.ID == name || name != "" && strings.TrimLeft(number, "0") == strings.TrimLeft(name, "0") || name == "" && run.Status != Undone && run.Status != RolledBack
	})
	switch {
	case i < 0 && name != "":
		return outcome, fmt.Errorf("%q: %w", name, ErrNoSuchRun)
	case i < 0 || runs[i].Status == Undone || runs[i].Status == RolledBack:
		return outcome, nil
	case runs[i].Unreadable != "":
		return outcome, fmt.Errorf("run %s cannot be undone: %s", runs[i].ID, runs[i].Unreadable)
	}
	run := runs[i]
	m := &machine{options: e.Options, run: run, force: force}
	if !m.options.Credentials.Explicit() {
		m.options.Credentials = run.Credentials
	}
	plan := &Plan{Fixes: run.Fixes, steps: toUndo(run.Steps), Back: true}
	outcome.Run, outcome.Fixes, outcome.Steps = run.ID, run.Fixes, plan.Steps()
	if err := conflicts(plan.steps); err != nil && !force {
		return outcome, fmt.Errorf("%w since the fix, so nothing was undone. --force overwrites that, and keeps a copy", err)
	}
	if err := e.UI.Approve(ctx, plan); err != nil || e.DryRun {
		return outcome, err
	}
	outcome.Changed = len(plan.steps) > 0
	var w watch
	if slices.ContainsFunc(plan.Steps(), func(d Description) bool { return d.Restarts != "" }) {
		// What worked both before the fix and after it must work again.
		now := e.look(ctx)
		w.up = slices.DeleteFunc(now.up(), func(name string) bool { return !slices.Contains(run.Up, name) })
		w.restarted, w.applied = slices.DeleteFunc(restartedPods(plan, now), func(name string) bool { return !slices.Contains(w.up, name) }), time.Now()
	}
	if err := m.undoAll(ctx, run.Steps, Undone, e.UI.Doing); err != nil || len(w.up) == 0 {
		return outcome, err
	}
	_, result, err := e.await(ctx, w, func(sight) bool { return false })
	if err == nil && len(result.lost) > 0 {
		err = fmt.Errorf("the fix is undone, but %s did not come back; run kdoctor check", strings.Join(result.lost, " and "))
	}
	return outcome, err
}

// reversed describes the taking back of a step.
func reversed(s *step) Description {
	description := s.change().describe()
	switch edit := s.File; {
	case s.RestartUnit != nil && s.RestartUnit.WasStopped:
		description.Text = "Stop " + s.RestartUnit.Unit
	case s.Phase.restarts():
	case edit != nil && edit.Before == nil:
		return Description{Text: "Remove " + edit.Path}
	case edit != nil && edit.After == nil:
		description.Text = "Put " + edit.Path + " back"
	case edit != nil:
		return (&fileEdit{Path: edit.Path, Before: edit.After, After: edit.Before, Pod: edit.Pod}).describe()
	default:
		description.Text, description.Diff = "Take back: "+description.Text, ""
	}
	return description
}
