package remediate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdoctor/internal/finding"
	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/journal"
)

// attempt is one call of Fix.
type attempt struct {
	options  Options
	request  fix.Request
	outcome  *fix.Outcome
	executor *executor
	latest   observation
	tried    triedRemedies
}

// Fix plans, applies and verifies the fixes that the request selects, and then those of them that
// this uncovers. The outcome is never nil.
func Fix(ctx context.Context, options Options, request fix.Request) (*fix.Outcome, error) {
	options = options.withDefaults()
	a := &attempt{
		options:  options,
		request:  request,
		outcome:  options.newOutcome(),
		executor: newExecutor(options),
		tried:    triedRemedies{},
	}
	if a.mayChange() {
		unlock, err := journal.Lock(options.StateDir)
		if err != nil {
			return a.outcome, err
		}
		defer unlock()
	}
	a.latest = options.observe(ctx)
	err := ctx.Err()
	if err == nil {
		err = a.fixAll(ctx)
	}
	a.outcome.Snapshot = a.latest.snapshot
	a.outcome.Findings = a.latest.findings
	return a.outcome, err
}

func (a *attempt) mayChange() bool { return !a.options.DryRun && !a.request.Empty() }

func (a *attempt) fixAll(ctx context.Context) error {
	err := a.runRounds(ctx)
	if err == nil {
		err = a.finishRun()
	}
	if err != nil {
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
	return slices.DeleteFunc(selectFindings(a.request, now, firstRound), a.tried.has)
}

func (a *attempt) hasResult(result fix.Result) bool {
	return slices.ContainsFunc(a.outcome.Fixes, func(f fix.Fix) bool { return f.Result == result })
}

// finishRun marks the journal as complete, if there is one.
func (a *attempt) finishRun() error {
	run := a.executor.run
	if run == nil {
		return nil
	}
	run.Status = fix.Done
	if a.hasResult(fix.Failed) {
		run.Status = fix.Unverified
	}
	return run.Save()
}

// unfixable returns an error for a check that was asked for, does not pass, and has no fix.
func (a *attempt) unfixable() error {
	for _, f := range a.latest.findings {
		unknown := f.Status == finding.Unknown
		requested := a.request.All || f.ID.In(a.request.Names)
		if unknown && requested && !a.latest.snapshot.Privileged {
			return fmt.Errorf("%s could not be examined: run kdoctor with sudo", f.ID)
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
