package remediate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/kubeadm"
	"kdoctor/internal/redact"
	"kdoctor/remediate/internal/journal"
	"kdoctor/remediate/internal/plan"
	"kdoctor/remediate/internal/step"
)

// round is one plan that is being applied.
type round struct {
	steps   []*step.Step
	fixes   map[int]int // from the journal's index of each fix, which its steps have, to the outcome's
	started time.Time
}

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

	if err := a.options.UI.Approve(ctx, shown); err != nil {
		return err
	}
	if a.options.DryRun || len(p.Steps) == 0 {
		return nil
	}
	if err := a.executor.target.Conflicts(p.Steps); err != nil {
		return fmt.Errorf("%w since the plan was made, so the plan was not applied", err)
	}
	r, err := a.record(p)
	if err != nil {
		return err
	}
	return a.applyAndVerify(ctx, r)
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
		Target:       &a.executor.target,
		Diagnose:     diagnose,
	}
	input.Store = sync.OnceValue(func() *kubeadm.Store {
		client, _ := a.options.Env.APIServer(ctx, a.options.Gather.Credentials) // the store has other ways
		return kubeadm.NewStore(input.FS, input.Dialer, &input.Snapshot.Node, client)
	})
	input.KubeadmConfig = sync.OnceValues(func() (*kubeadm.Config, error) {
		return kubeadm.Recover(ctx, input.FS, &input.Snapshot.Node, input.Store(), a.options.Gather.KubeadmConfig)
	})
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

// record adds a plan to the run, which it starts if this is the first. applyAll saves it.
func (a *attempt) record(p *plan.Plan) (round, error) {
	if a.executor.run == nil {
		run, err := journal.Create(a.options.StateDir, a.request, a.options.Gather.Credentials)
		if err != nil {
			return round{}, fmt.Errorf("the journal cannot be written, so nothing was changed: %w", err)
		}
		run.Up = a.latest.up()
		a.executor.setRun(run)
		a.outcome.Run = run.ID
	}
	run := a.executor.run
	r := round{steps: p.Steps, fixes: map[int]int{}, started: time.Now()}
	inJournal := make([]int, len(p.Fixes))
	for i, f := range p.Fixes {
		if f.Result == fix.Planned {
			inJournal[i] = len(run.Fixes)
			r.fixes[len(run.Fixes)] = len(a.outcome.Fixes) - len(p.Fixes) + i
			run.Fixes = append(run.Fixes, f)
		}
	}
	for _, s := range p.Steps {
		for i, inPlan := range s.Fixes {
			s.Fixes[i] = inJournal[inPlan]
		}
	}
	run.Round = len(run.Steps)
	run.Steps = append(run.Steps, p.Steps...)
	run.Notes = append(run.Notes, p.Notes...)
	run.FollowUps = append(run.FollowUps, p.FollowUps...)
	return r, nil
}

// stepsOf returns the round's steps that a fix needs, by the journal's index. Version 1 does not say which.
func (r round) stepsOf(index int) []*step.Step {
	return slices.DeleteFunc(slices.Clone(r.steps), func(s *step.Step) bool {
		return len(s.Fixes) > 0 && !slices.Contains(s.Fixes, index)
	})
}

func (a *attempt) applyAndVerify(ctx context.Context, r round) error {
	maps.Copy(a.inOutcome, r.fixes)
	hadFailure := slices.ContainsFunc(a.latest.findings, func(f finding.Finding) bool {
		return f.Status == finding.Fail || f.Starting
	})
	a.verification.up = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.verification.up, a.latest.up()))))
	a.executor.target.Disconnect()
	failures, err := a.executor.applyAll(ctx, r.steps)
	if slices.ContainsFunc(r.steps, func(s *step.Step) bool { return s.State == step.Applied }) {
		a.outcome.Changed = true
	}
	if err != nil {
		return a.handleStop(ctx, r, err)
	}
	a.expect(r, failures)

	hasMore := func(now observation) bool { return len(a.untried(now, false)) > 0 }
	if err := a.await(ctx, hasMore); err != nil {
		return err
	}
	switch result := a.awaited; {
	case a.onlyRebuilds(r): // to take a lost file away again would help nothing
		return nil
	case len(result.lost) > 0:
		return a.rollBack(ctx, r, displayNames(result.lost)+" worked before and did not come back")
	case len(result.broken) > 0 && !hadFailure: // nothing could have hidden it
		return a.rollBack(ctx, r, "the node had no failure before, and now has one: "+result.broken[0].Summary)
	}
	return nil
}

func (a *attempt) onlyRebuilds(r round) bool {
	rebuilds := []checkid.ID{checkid.ManifestMissing, checkid.KubeconfigFile, checkid.PKIFiles, checkid.KubeletConfig}
	for _, index := range r.fixes {
		if !slices.Contains(rebuilds, a.outcome.Fixes[index].ID) {
			return false
		}
	}
	return true
}

// expect adds the round's fixes to the verification, or marks them as failed if a step is missing.
func (a *attempt) expect(r round, failures []stepError) {
	for _, failure := range failures {
		a.stepErrors = append(a.stepErrors, failure)
		for _, index := range failure.step.Fixes {
			a.fail(r.fixes[index], failure.Error())
		}
	}
	for _, index := range slices.Sorted(maps.Keys(r.fixes)) {
		steps := r.stepsOf(index)
		if slices.ContainsFunc(steps, func(s *step.Step) bool { return !s.State.Finished() }) {
			a.fail(r.fixes[index], "not finished, since it shares a step with a fix that failed")
			continue
		}
		f := a.outcome.Fixes[r.fixes[index]]
		expected := expectation{fix: r.fixes[index], pods: a.latest.staticPodsIn(steps, r.started)}
		ref := finding.Ref{ID: f.ID, Subject: f.Subject}
		isTarget := func(other finding.Finding) bool { return other.Ref() == ref && other.IsProblem() }
		if slices.ContainsFunc(a.latest.findings, isTarget) {
			expected.target = &ref
			expected.symptoms = finding.Symptoms(a.latest.findings, finding.Finding{ID: f.ID, Subject: f.Subject})
		}
		a.verification.expectations = append(a.verification.expectations, expected)
	}
	for _, s := range r.steps {
		if s.State == step.Applied && (s.Phase.Restarts() || s.Describe().Restarts != "") {
			a.verification.restarted = true
		}
	}
}

// fail keeps the first reason.
func (a *attempt) fail(index int, detail string) {
	if f := &a.outcome.Fixes[index]; f.Result == fix.Planned {
		f.Result = fix.Failed
		f.Detail = redact.Printable(redact.Secrets(detail))
	}
}

func (a *attempt) await(ctx context.Context, hasMore func(observation) bool) error {
	result, err := a.options.await(ctx, a.verification, hasMore)
	if err != nil {
		return fmt.Errorf("the fix was applied but not verified: %w", err)
	}
	a.awaited = &result
	a.latest = result.now
	return nil
}

func containsFix(fixes []fix.Fix, id checkid.ID) bool {
	return slices.ContainsFunc(fixes, func(f fix.Fix) bool { return f.ID == id })
}
