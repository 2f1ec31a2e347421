package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/finding"
)

// supersede stops the mention of an unfinished run whose purpose has now been served.
func (s *fixing) supersede() {
	for _, earlier := range Runs(s.StateDir) {
		served := !slices.ContainsFunc(earlier.Fixes, func(old Fix) bool {
			return !slices.ContainsFunc(s.Fixes, func(fix Fix) bool { return fix.ID == old.ID })
		})
		if earlier.Status == Running && earlier.ID != s.Run && served {
			earlier.Status = Superseded
			_ = earlier.save() // at worst it is mentioned once more
		}
	}
}

// resume goes on with the same request where it was cut short. Half way, the findings no longer
// tell what is left to do. A run that only patches the API is planned afresh, since the cluster moves on.
func (s *fixing) resume(ctx context.Context) (bool, error) {
	runs := Runs(s.StateDir)
	i := slices.IndexFunc(runs, func(run *Run) bool {
		same := run.Request == s.request.String() && run.Credentials == s.Options.Credentials
		return run.Status == Running && (same || s.request.Address != "" && strings.Contains(run.Request, "--address")) &&
			slices.ContainsFunc(run.Steps, func(st *step) bool { return st.Phase < patching && st.State != planned })
	})
	if i < 0 {
		return false, nil
	}
	run := runs[i]
	plan := &Plan{Fixes: slices.Clone(run.Fixes), Notes: []string{"This goes on with the unfinished fix " + run.ID + "."},
		steps: slices.DeleteFunc(slices.Clone(run.Steps), func(s *step) bool { return s.State == applied })}
	err := conflicts(plan.steps)
	if s.request.Address != "" && !strings.HasSuffix(run.Request, "--address "+s.request.Address) {
		err = errors.New("it goes to another address")
	}
	if err != nil && s.request.Address != "" {
		return true, fmt.Errorf("the move %s is unfinished, and cannot go on: %w. Take it back first: kdoctor undo %[1]s", run.ID, err)
	} else if err != nil {
		return false, nil
	}
	var targets []finding.Finding
	for _, fix := range run.Fixes {
		targets = append(targets, finding.Finding{ID: fix.ID, Subject: fix.Subject})
	}
	s.Fixes, s.Steps, s.Notes = plan.Fixes, plan.Steps(), append(plan.Notes, run.Notes...)
	if err := s.UI.Approve(ctx, plan); err != nil || s.Engine.DryRun {
		return true, err
	}
	s.machine.run, s.Run = run, run.ID
	return true, s.carryOut(ctx, plan, watch{up: run.Up, before: s.now.findings, targets: targets, applied: run.Started})
}
