package remediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/redact"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/step"
)

const (
	// stepTimeout covers a daemon's restart, and the API server's return after a move.
	stepTimeout   = 4 * time.Minute
	retryInterval = time.Second
)

// executor applies and undoes the steps of one run, and keeps its journal up to date.
type executor struct {
	target   step.Target
	run      *journal.Run // nil until the first plan is approved
	ui       fix.UI
	retryAPI bool // something was restarted, so the API server is worth waiting for
}

func newExecutor(options Options) *executor {
	target := step.Target{
		Root:        options.Gather.Root,
		Run:         options.Run,
		Env:         options.Env,
		Credentials: options.Gather.Credentials,
	}
	return &executor{target: target, ui: options.UI}
}

func (e *executor) setRun(run *journal.Run) {
	e.run = run
	e.target.Journal = run
}

// stepError is the failure of one step, after which the steps of unrelated fixes went on.
type stepError struct {
	step *step.Step
	err  error
}

func (e stepError) Error() string { return e.step.Describe().Text + ": " + e.err.Error() }

// applyAll applies the steps that are left, and records each before it begins. A step that fails holds back the
// later steps of its fixes, and of every fix that shares one of those. The error is for what must stop all.
func (e *executor) applyAll(ctx context.Context, steps []*step.Step) ([]stepError, error) {
	var failures []stepError
	var heldBack []int
	for _, s := range steps {
		e.retryAPI = e.retryAPI || s.Phase.Restarts()
		if s.State.Finished() {
			continue
		}
		if slices.ContainsFunc(s.Fixes, func(index int) bool { return slices.Contains(heldBack, index) }) {
			heldBack = append(heldBack, s.Fixes...)
			continue
		}
		if err := ctx.Err(); err != nil {
			return failures, err
		}
		err := e.apply(ctx, s)
		if err == nil {
			continue
		}
		if stopsEverything(s, err) || ctx.Err() != nil {
			return failures, fmt.Errorf("%s: %w", s.Describe().Text, err)
		}
		failures = append(failures, stepError{step: s, err: err})
		heldBack = append(heldBack, s.Fixes...)
	}
	return failures, nil
}

func stopsEverything(s *step.Step, err error) bool {
	relationsUnknown := len(s.Fixes) == 0 // in a journal of version 1
	mayBeHarm := errors.Is(err, step.ErrUnitFailed) || errors.Is(err, step.ErrRejected)
	return relationsUnknown || mayBeHarm || errors.Is(err, journal.ErrWrite) || s.Phase.NeedsCluster() && step.IsTransient(err)
}

func (e *executor) apply(ctx context.Context, s *step.Step) error {
	// Once a step has begun, what is in effect may be its own work.
	if s.State == step.Planned {
		needed := true
		err := e.execute(ctx, s.Phase, func(ctx context.Context, target *step.Target) (err error) {
			needed, err = s.Narrow(ctx, target)
			return err
		})
		if err != nil {
			return err
		}
		if !needed {
			return e.setState(s, step.Unneeded)
		}
	}
	if err := e.setState(s, step.Begun); err != nil {
		return err
	}
	e.ui.Doing(s.Describe().Text)
	err := e.execute(ctx, s.Phase, s.Apply)
	if errors.Is(err, step.ErrRejected) { // the daemon was not touched, so a rollback need not restart it
		s.State = step.Planned
	}
	if err != nil {
		return err
	}
	return e.setState(s, step.Applied)
}

func (e *executor) setState(s *step.Step, state step.State) error {
	s.State = state
	return e.run.Save()
}

// execute runs one direction of a step. A step on the node is finished whatever interrupts. One on
// the cluster may wait long for a server, and so can be interrupted.
func (e *executor) execute(ctx context.Context, phase step.Phase, do func(context.Context, *step.Target) error) error {
	if !phase.NeedsCluster() {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	mayRetry := phase.NeedsCluster() && e.retryAPI
	for {
		err := do(ctx, &e.target)
		if !mayRetry || !step.IsTransient(err) {
			return err
		}
		e.target.Disconnect()
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return err
		}
	}
}

// undoOrder returns the steps that may have had an effect, in the order in which they are undone:
// the changes last to first, and then the restarts that make that count.
func undoOrder(steps []*step.Step) []*step.Step {
	var changes, restarts []*step.Step
	for _, s := range steps {
		if s.State != step.Begun && s.State != step.Applied {
			continue
		}
		if s.Phase.Restarts() {
			restarts = append(restarts, s)
		} else {
			changes = append(changes, s)
		}
	}
	slices.Reverse(changes)
	slices.SortStableFunc(restarts, func(a, b *step.Step) int { return cmp.Compare(a.Phase, b.Phase) })
	return append(changes, restarts...)
}

// undoAll goes on past a step that fails. One that needs the API server gets a second try once the
// restored files may have brought that back, and pods are recreated only after that.
func (e *executor) undoAll(ctx context.Context, steps []*step.Step, final fix.Status) error {
	e.run.Status = fix.Undoing
	_ = e.run.Save() // with a full disk, reverting the changes matters more than the record

	var errs []error
	var retries, recreations []*step.Step
	e.retryAPI = false
	for _, s := range undoOrder(steps) {
		if s.Phase == step.Recreating {
			recreations = append(recreations, s)
			continue
		}
		err := e.undoStep(ctx, s, len(errs) > 0)
		if s.Phase == step.Patching && step.IsTransient(err) {
			retries = append(retries, s)
		} else if err != nil {
			errs = append(errs, err)
		}
	}

	e.target.Disconnect()
	e.retryAPI = slices.ContainsFunc(steps, func(s *step.Step) bool { return s.Phase.Restarts() })
	for _, s := range slices.Concat(retries, recreations) {
		if err := e.undoStep(ctx, s, len(errs) > 0); err != nil {
			errs = append(errs, err)
		}
		if len(errs) > 0 { // do not sit out the timeout once more for each step
			e.retryAPI = false
		}
	}

	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		return err
	}
	return e.run.SaveReverted(final)
}

// undoStep does nothing once the context has ended, which undoAll then reports.
func (e *executor) undoStep(ctx context.Context, s *step.Step, afterFailure bool) error {
	if ctx.Err() != nil {
		return nil
	}
	text := s.DescribeUndo().Text
	e.ui.Doing(text)
	if err := e.execute(ctx, s.Phase, s.Undo); err != nil {
		return fmt.Errorf("%s: %w", text, err)
	}
	// The next undo retries the step that failed, and must then restart again.
	if afterFailure && s.Phase.Restarts() {
		return nil
	}
	_ = e.setState(s, step.Undone) // as in undoAll, a failure to record it stops nothing
	return nil
}

// describe returns the steps as the user sees them. It takes Step.Describe or Step.DescribeUndo.
func describe(steps []*step.Step, direction func(*step.Step) fix.Description) []fix.Description {
	descriptions := []fix.Description{}
	for _, s := range steps {
		description := direction(s)
		description.Text = redact.Printable(redact.Secrets(description.Text))
		descriptions = append(descriptions, description)
	}
	return descriptions
}
