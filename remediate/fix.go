package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdoctor/internal/finding"
	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/plan"
)

// attempt is one call of Fix.
type attempt struct {
	options  Options
	request  fix.Request
	outcome  *fix.Outcome
	executor *executor
	latest   observation
	tried    triedRemedies

	verification verification
	awaited      *awaited    // the latest wait; nil until something is applied
	inOutcome    map[int]int // from the journal's index of a fix to the outcome's
	stepErrors   []error     // of the steps that failed, while the unrelated ones went on
	notResumed   error       // why an unfinished run of the same request had to be left
	stopped      bool        // a round was rolled back or broken off, and the journal says so
}

// Fix plans, applies and verifies the fixes that the request selects, and then those of them that
// this uncovers. The outcome is never nil.
func Fix(ctx context.Context, options Options, request fix.Request) (*fix.Outcome, error) {
	options = options.withDefaults()
	a := &attempt{
		options:   options,
		request:   request,
		outcome:   options.newOutcome(),
		executor:  newExecutor(options),
		tried:     triedRemedies{},
		inOutcome: map[int]int{},
	}
	if a.mayChange() {
		unlock, err := journal.Lock(options.StateDir)
		if err != nil {
			return a.outcome, err
		}
		defer unlock()
	}
	a.latest = options.observeFully(ctx)
	a.verification.before = a.latest.findings
	err := ctx.Err()
	if err == nil {
		err = a.fixAll(ctx)
	}
	a.outcome.Snapshot = a.latest.snapshot
	a.outcome.Findings = a.latest.findings
	a.outcome.Unrelated = a.unrelated()
	if run := a.executor.run; run != nil {
		a.outcome.UndoCommand = run.UndoCommand()
	}
	return a.outcome, err
}

func (a *attempt) mayChange() bool { return !a.options.DryRun && !a.request.Empty() }

func (a *attempt) fixAll(ctx context.Context) error {
	err := a.runRounds(ctx)
	// If the round for which a wait was cut short did not come about, the wait goes on.
	if err == nil && a.awaited != nil && a.awaited.cutShort {
		err = a.await(ctx, nothingMore)
	}
	a.conclude()
	if err == nil && len(a.stepErrors) > 0 {
		err = a.unfinished(errors.Join(a.stepErrors...))
	}
	if err = errors.Join(err, a.notResumed, a.saveResults(ctx)); err != nil {
		return errors.Join(err, a.unfixable())
	}
	if a.hasResult(fix.Refused) || a.hasResult(fix.Failed) {
		return errors.New("not every selected fix succeeded")
	}
	if a.mayChange() {
		a.supersedeUnfinished()
	}
	return a.unfixable()
}

func (a *attempt) runRounds(ctx context.Context) error {
	resumed, err := a.resume(ctx)
	if err != nil {
		return err
	}
	for firstRound := !resumed; ; firstRound = false {
		selected := a.untried(a.latest, firstRound)
		if len(selected) == 0 {
			return nil
		}
		a.tried.add(selected)
		if err := a.runRound(ctx, selected); err != nil {
			return err
		}
		if a.options.DryRun { // what a round uncovers shows only once it is applied
			return nil
		}
	}
}

func (a *attempt) untried(now observation, firstRound bool) []finding.Finding {
	return slices.DeleteFunc(selectFindings(a.request, now, firstRound), func(f finding.Finding) bool {
		// A fix that a failed step has left half applied is resumed, and not planned anew.
		return a.tried.has(f) || slices.ContainsFunc(a.outcome.Fixes, func(earlier fix.Fix) bool {
			return earlier.ID == f.ID && earlier.Subject == f.Subject && earlier.Result == fix.Failed
		})
	})
}

func (a *attempt) hasResult(result fix.Result) bool {
	return slices.ContainsFunc(a.outcome.Fixes, func(f fix.Fix) bool { return f.Result == result })
}

// unfixable returns an error for a check that was asked for, does not pass, and has no fix.
func (a *attempt) unfixable() error {
	unread := plan.CheckRead(a.latest.snapshot)
	for _, f := range a.latest.findings {
		unknown := f.Status == finding.Unknown
		requested := a.request.All || f.ID.In(a.request.Names)
		if unknown && requested && !a.latest.snapshot.Privileged {
			return fmt.Errorf("%s could not be examined: run kdoctor with sudo", f.ID)
		}
		if unknown && requested && unread != nil {
			return fmt.Errorf("%s could not be examined: %w", f.ID, unread)
		}
		if !a.isNamedWithoutFix(f) {
			continue
		}
		if causes := finding.Causes(a.latest.findings, f); len(causes) > 0 {
			root := causes[len(causes)-1]
			return fmt.Errorf("%s follows from %s: %s. %s", f.ID, root.ID, root.Summary, root.Advice)
		}
		return fmt.Errorf("kdoctor has no safe fix for this: %s. %s", f.Summary, f.Advice)
	}
	return nil
}

func (a *attempt) isNamedWithoutFix(f finding.Finding) bool {
	named := slices.Contains(a.request.Names, string(f.ID))
	open := !f.Starting && (f.IsProblem() || f.Status == finding.Unknown)
	hasFix := f.Remedy != nil || containsFix(a.outcome.Fixes, f.ID)
	return named && open && !hasFix
}
