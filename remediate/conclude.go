package remediate

import (
	"context"
	"slices"

	"kdoctor/internal/finding"
	"kdoctor/internal/finding/fix"
)

// conclude gives each applied fix its result. Only the last look counts: a later round may have completed an
// earlier fix, or undone its effect.
func (a *attempt) conclude() {
	if a.awaited == nil {
		return
	}
	result := a.verification.evaluate(a.latest)
	for _, expected := range a.verification.expectations {
		f := &a.outcome.Fixes[expected.fix]
		if f.Result != fix.Planned {
			continue
		}
		f.Result = fix.Verified
		for _, missing := range result.shortfalls {
			if missing.fix == expected.fix || missing.fix == everyFix {
				addShortfall(f, missing)
			}
		}
	}
}

func addShortfall(f *fix.Fix, missing shortfall) {
	if missing.finding != nil {
		if slices.Contains(f.Remains, *missing.finding) {
			return
		}
		f.Remains = append(f.Remains, *missing.finding)
	}
	if f.Result == fix.Verified {
		f.Result = fix.Failed
		f.Detail = "applied, but " + missing.text
	} else {
		f.Detail += "; and " + missing.text
	}
}

// saveResults writes the results to the journal, if there is one, and marks it as complete if it is.
func (a *attempt) saveResults(ctx context.Context) error {
	run := a.executor.run
	if run == nil {
		return nil
	}
	for inJournal, inOutcome := range a.inOutcome {
		run.Fixes[inJournal] = a.outcome.Fixes[inOutcome]
	}
	// The status then stays as it is, and a failure to write adds nothing to the error that there is.
	if a.stopped || ctx.Err() != nil {
		_ = run.Save()
		return nil
	}
	run.Status = statusOf(run.Steps, fix.Done)
	if run.Status == fix.Done && a.hasResult(fix.Failed) {
		run.Status = fix.Unverified
	}
	return run.Save()
}

// unrelated returns the root causes that no selected fix was for, and that keep none from being verified.
func (a *attempt) unrelated() []finding.Ref {
	if a.request.Empty() {
		return nil
	}
	var refs []finding.Ref
	for _, f := range a.latest.findings {
		isRelated := slices.ContainsFunc(a.outcome.Fixes, func(selected fix.Fix) bool {
			return selected.ID == f.ID && selected.Subject == f.Subject || slices.Contains(selected.Remains, f.Ref())
		})
		named := slices.Contains(a.request.Names, string(f.ID))
		if f.IsRootCause() && !isRelated && !named && !a.stopped {
			refs = append(refs, f.Ref())
		}
	}
	return refs
}
