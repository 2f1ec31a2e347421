package remediate

import (
	"context"

	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/plan"
	"kdoctor/remediate/internal/restart"
	"kdoctor/remediate/internal/step"
)

// guardOf holds the steps of a stored run to the rules of a new plan, since time has passed.
func (e *executor) guardOf(now observation, run *journal.Run) restart.Guard {
	guard := restart.Guard{Target: &e.target, Snapshot: now.snapshot, Diagnose: diagnose, Steps: run.Steps}
	for _, f := range run.Fixes {
		guard.Fixes = append(guard.Fixes, f.ID)
	}
	return guard
}

func checkRestarts(ctx context.Context, guard restart.Guard, steps []*step.Step, force bool) error {
	if err := plan.CheckRead(guard.Snapshot); err != nil {
		return err
	}
	err := guard.CheckAll(ctx, steps)
	if force && restart.CanOverrule(err) {
		return nil
	}
	return err
}
