package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/plan"
	"kdoctor/remediate/internal/step"
)

// runRound plans the fixes of the selected findings, asks for approval, and applies and verifies them.
func (a *attempt) runRound(ctx context.Context, selected []finding.Finding) error {
	p := a.makePlan(ctx, selected)
	shown := &fix.Plan{
		Fixes:  p.Fixes,
		Steps:  describe(p.Steps, (*step.Step).Describe),
		Notes:  p.Notes,
		Access: a.latest.snapshot.Cluster.Access.Value,
	}
	a.outcome.Fixes = append(a.outcome.Fixes, p.Fixes...)
	a.outcome.Steps = append(a.outcome.Steps, shown.Steps...)
	a.outcome.Notes = append(a.outcome.Notes, p.Notes...)
	a.outcome.FollowUps = append(a.outcome.FollowUps, p.FollowUps...)

	// If this round does not start, the earlier ones are still complete.
	if err := a.options.UI.Approve(ctx, shown); err != nil {
		return errors.Join(err, a.finishRun())
	}
	if a.options.DryRun || len(p.Steps) == 0 {
		return nil
	}
	if err := a.executor.target.Conflicts(p.Steps); err != nil {
		return errors.Join(fmt.Errorf("%w since the plan was made, so the plan was not applied", err), a.finishRun())
	}
	if err := a.record(p); err != nil {
		return err
	}

	v := verification{up: a.latest.up(), before: a.latest.findings, applied: time.Now()}
	for i, f := range selected {
		if p.Fixes[i].Result == fix.Planned && f.IsProblem() {
			v.targets = append(v.targets, f)
		}
	}
	return a.applyAndVerify(ctx, p, v)
}

func (a *attempt) makePlan(ctx context.Context, selected []finding.Finding) *plan.Plan {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	input := plan.Input{
		Request:      a.request,
		Snapshot:     a.latest.snapshot,
		FS:           a.options.Gather.FS(),
		StateDir:     a.options.StateDir,
		Dialer:       a.options.Gather.Dialer(),
		ProbeTimeout: a.options.Gather.Timeout,
		Client:       a.executor.target.Client,
	}
	p := plan.Make(ctx, input, selected)
	if len(p.Steps) > 0 {
		return p
	}
	for i, f := range selected {
		planned := &p.Fixes[i]
		if planned.Result != fix.Planned {
			continue
		}
		planned.Result = fix.Unchanged
		if f.Status == finding.Fail { // it would pass for fixed
			planned.Result = fix.Refused
			planned.Detail = "kdoctor finds nothing that it may change. " + f.Advice
		}
	}
	return p
}

// record adds a round to the run, which it starts if this is the first. applyAll saves it.
func (a *attempt) record(p *plan.Plan) error {
	if a.executor.run == nil {
		run, err := journal.Create(a.options.StateDir, a.request, a.options.Gather.Credentials)
		if err != nil {
			return fmt.Errorf("the journal cannot be written, so nothing was changed: %w", err)
		}
		run.Up = a.latest.up()
		a.executor.setRun(run)
		a.outcome.Run = run.ID
	}
	run := a.executor.run
	run.Round = len(run.Steps)
	run.Steps = append(run.Steps, p.Steps...)
	run.Notes = append(run.Notes, p.Notes...)
	run.FollowUps = append(run.FollowUps, p.FollowUps...)
	for _, f := range p.Fixes {
		if f.Result == fix.Planned {
			run.Fixes = append(run.Fixes, f)
		}
	}
	return nil
}

func (a *attempt) applyAndVerify(ctx context.Context, p *plan.Plan, v verification) error {
	v.restarted = a.latest.staticPodsIn(describe(p.Steps, (*step.Step).Describe))
	a.executor.target.Disconnect()
	err := a.executor.applyAll(ctx)
	if slices.ContainsFunc(p.Steps, func(s *step.Step) bool { return s.State == step.Applied }) {
		a.outcome.Changed = true
	}
	if err != nil {
		return a.handleFailedStep(ctx, p, v, err)
	}

	hasMore := func(now observation) bool { return len(a.untried(now, false)) > 0 }
	now, result, err := a.options.await(ctx, v, hasMore)
	if err != nil {
		return fmt.Errorf("the fix was applied but not verified: %w", err)
	}
	a.latest = now
	if len(result.lost) > 0 {
		return a.rollBack(ctx, p, v, displayNames(result.lost)+" worked before and did not come back")
	}
	for _, f := range a.pendingFixes(p) {
		remaining, open := now.unresolved(f.ID, f.Subject)
		switch {
		case open && v.isTarget(f):
			f.Result = fix.Failed
			f.Detail = "applied, but: " + remaining.Summary
		case result.restartPending && !hasMore(now): // otherwise the next round may be what the pod needs
			f.Result = fix.Failed
			f.Detail = "applied, but kdoctor timed out waiting for " + result.waitingFor
		default:
			f.Result = fix.Verified
		}
	}
	return nil
}

// handleFailedStep rolls back if the round itself took a daemon or the API server down. After any
// other failure, such as a full disk, the run stays unfinished and can be resumed.
func (a *attempt) handleFailedStep(ctx context.Context, p *plan.Plan, v verification, err error) error {
	daemonIsDown := errors.Is(err, step.ErrUnitFailed) || step.IsTransient(err)
	if daemonIsDown && ctx.Err() == nil {
		if result := v.evaluate(a.options.observe(ctx)); len(result.lost) > 0 {
			return a.rollBack(ctx, p, v, err.Error())
		}
	}
	a.failPending(p, "")
	return fmt.Errorf("%w\nThe fix is unfinished. Run it again to resume, or revert it with: kdoctor undo %s",
		err, a.outcome.Run)
}

// pendingFixes returns the outcome's entries for the latest round that have no result yet.
func (a *attempt) pendingFixes(p *plan.Plan) []*fix.Fix {
	all := a.outcome.Fixes
	var pending []*fix.Fix
	for i := len(all) - len(p.Fixes); i < len(all); i++ {
		if all[i].Result == fix.Planned {
			pending = append(pending, &all[i])
		}
	}
	return pending
}

func (a *attempt) failPending(p *plan.Plan, detail string) {
	for _, f := range a.pendingFixes(p) {
		f.Result = fix.Failed
		f.Detail = detail
	}
}

// rollBack reverts the latest round, and always returns an error. Earlier rounds were verified, and stay.
func (a *attempt) rollBack(ctx context.Context, p *plan.Plan, v verification, reason string) error {
	a.failPending(p, "rolled back")
	a.options.UI.Doing("That made things worse: " + reason + ". Rolling back.")
	run := a.executor.run
	start := min(run.Round, len(run.Steps))
	earlierRoundsStay := start > 0
	final := fix.RolledBack
	if earlierRoundsStay {
		final = fix.Done
	}
	a.executor.target.Disconnect()
	if err := a.executor.undoAll(context.WithoutCancel(ctx), run.Steps[start:], final); err != nil {
		return fmt.Errorf("%s, and rolling back failed too: %w", reason, err)
	}
	a.outcome.RolledBack = true
	a.outcome.Changed = earlierRoundsStay

	now, result, _ := a.options.await(ctx, verification{up: v.up}, nothingMore) // an interrupt ends only the wait
	a.latest = now
	if len(result.lost) > 0 {
		return fmt.Errorf("%s. The fix was rolled back, but %s is still down", reason, displayNames(result.lost))
	}
	return fmt.Errorf("%s, so the fix was rolled back", reason)
}

func containsFix(fixes []fix.Fix, id checkid.ID) bool {
	return slices.ContainsFunc(fixes, func(f fix.Fix) bool { return f.ID == id })
}
