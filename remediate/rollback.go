package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/step"
)

// handleStop rolls back if the round itself took a daemon or the API server down, or was about to. After any
// other failure, such as a full disk, the run stays unfinished and can be resumed.
func (a *attempt) handleStop(ctx context.Context, r round, err error) error {
	if errors.Is(err, step.ErrRejected) {
		return a.rollBack(ctx, r, err.Error())
	}
	daemonIsDown := errors.Is(err, step.ErrUnitFailed) || step.IsTransient(err)
	if daemonIsDown && ctx.Err() == nil {
		a.latest = a.options.observeFully(ctx)
		if result := a.verification.evaluate(a.latest); len(result.lost) > 0 {
			return a.rollBack(ctx, r, err.Error())
		}
	}
	for _, index := range r.fixes {
		a.fail(index, "")
	}
	a.stopped = true
	return a.unfinished(err)
}

func (a *attempt) unfinished(cause error) error {
	return fmt.Errorf("%w\nThe fix is unfinished. Run it again to resume, or revert it with: %s",
		cause, a.executor.run.UndoCommand())
}

// rollBack reverts the latest round, and always returns an error. Earlier rounds did no harm, and stay.
func (a *attempt) rollBack(ctx context.Context, r round, reason string) error {
	a.stopped = true
	for _, index := range r.fixes {
		a.fail(index, "rolled back")
	}
	a.options.UI.Doing("That made things worse: " + reason + ". Rolling back.")
	run := a.executor.run
	earlier, steps := run.Steps[:run.Round], run.Steps[run.Round:]
	final := fix.RolledBack
	if len(earlier) > 0 {
		final = statusOf(earlier, fix.Unverified)
	}
	for _, s := range steps {
		if s.State == step.Planned { // so that no later run resumes it
			s.State = step.Undone
		}
	}
	a.executor.target.Disconnect()
	if err := a.executor.undoAll(context.WithoutCancel(ctx), steps, final); err != nil {
		return fmt.Errorf("%s, and rolling back failed too: %w", reason, err)
	}
	a.outcome.RolledBack = true
	a.outcome.Changed = len(earlier) > 0

	result, _ := a.options.await(ctx, verification{up: a.verification.up}, nothingMore) // an interrupt ends only the wait
	a.latest = result.now
	if len(result.lost) > 0 {
		return fmt.Errorf("%s. The fix was rolled back, but %s is still down", reason, displayNames(result.lost))
	}
	return fmt.Errorf("%s, so the fix was rolled back", reason)
}

// statusOf returns the status of a run that has these steps, which is the given one if none is left to apply.
func statusOf(steps []*step.Step, ifComplete fix.Status) fix.Status {
	if slices.ContainsFunc(steps, isPending) {
		return fix.Running
	}
	return ifComplete
}

func isPending(s *step.Step) bool { return s.State == step.Planned || s.State == step.Begun }
