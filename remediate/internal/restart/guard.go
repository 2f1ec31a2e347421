// Package restart keeps a fix from restarting anything into a state that nobody has seen. A daemon reads
// its files when it starts, so a restart also puts into effect whatever else was changed since, and a
// rollback cannot take that back.
package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/remediate/internal/step"
)

const kubeletUnit = "kubelet.service"

// startTolerance allows for the kernel's start times, which are rounded down to a clock tick.
const startTolerance = 20 * time.Millisecond

// Guard judges the steps of one plan.
type Guard struct {
	Target   *step.Target
	Snapshot *facts.Snapshot
	Diagnose func(*facts.Snapshot) []finding.Finding // runs every check, also the accepted ones

	Steps    []*step.Step // all of the plan, or of the run that is resumed or undone
	Fixes    []checkid.ID // the checks whose findings the steps repair
	Settings []string     // the flags, variables and keys of containerd that are meant to change
	UndoOf   time.Time    // when the run started, if it is being undone
}

// UnseenError says that a restart would load more than the plan's own change. That may well be wanted,
// so the operator can overrule it. Every other error of Check is final.
type UnseenError struct{ text string }

func (e *UnseenError) Error() string { return e.text }

func unseen(name string, changes []string) error {
	const shown = 4
	if len(changes) == 0 {
		return nil
	}
	if len(changes) > shown {
		changes = append(changes[:shown:shown], fmt.Sprintf("and %d more", len(changes)-shown))
	}
	return &UnseenError{"restarting " + name + " would also load changes that have never run: " + strings.Join(changes, "; ")}
}

// Check returns the reason why a step must not restart what it does, or nil. It changes nothing on the
// node, and notes in a unit's restart which other units that takes along.
func (g Guard) Check(ctx context.Context, s *step.Step) error {
	switch {
	case s.RestartUnit != nil:
		return g.checkUnits(ctx, s.RestartUnit)
	case s.RestartPod != nil:
		return worst(g.checkKubeletIsThere(s.RestartPod.Component), g.checkPod(s.RestartPod.Component))
	case s.File != nil && s.File.Pod != "":
		return worst(g.checkRestoredManifest(s.File), g.checkPod(s.File.Pod))
	}
	return nil
}

// CheckAll is Check for several steps. It returns an error that cannot be overruled if there is one.
func (g Guard) CheckAll(ctx context.Context, steps []*step.Step) error {
	var errs []error
	for _, s := range steps {
		errs = append(errs, g.Check(ctx, s))
	}
	return worst(errs...)
}

// CanOverrule reports whether --force sets an error of Check aside.
func CanOverrule(err error) bool {
	_, isUnseen := errors.AsType[*UnseenError](err)
	return isUnseen
}

// MarkPendingEdits notes in a restart that the files, as they are before the plan, are not what runs. The plan may
// repair that very edit, and then its undo must not put the edit into effect.
func (g Guard) MarkPendingEdits(ctx context.Context, s *step.Step) {
	withoutPlan := Guard{Target: g.Target, Snapshot: g.Snapshot, Diagnose: g.Diagnose, Fixes: g.Fixes}
	switch {
	case s.RestartPod != nil:
		s.RestartPod.NotOnUndo = s.RestartPod.NotOnUndo || CanOverrule(withoutPlan.checkPod(s.RestartPod.Component))
	case s.RestartUnit == nil:
	case s.RestartUnit.Unit == kubeletUnit && g.kubeletWorks():
		s.RestartUnit.NotOnUndo = CanOverrule(withoutPlan.checkKubelet(ctx))
	case s.RestartUnit.Unit == g.runtimeUnit() && g.node().Runtime.CRI.OK():
		s.RestartUnit.NotOnUndo = CanOverrule(withoutPlan.checkRuntime(ctx))
	}
}

func (g Guard) runtimeUnit() string { return g.node().Runtime.Kind + ".service" }

func (g Guard) isUndo() bool { return !g.UndoOf.IsZero() }

func (g Guard) checkUnits(ctx context.Context, restart *step.UnitRestart) error {
	units, err := g.affectedUnits(ctx, restart.Unit)
	if err != nil {
		return err
	}
	restart.With = nil
	for _, unit := range units {
		if unit.name != restart.Unit {
			restart.With = append(restart.With, unit.name)
		}
	}
	if g.isUndo() && restart.WasStopped {
		return g.checkStop(restart)
	}
	var errs []error
	for _, unit := range units {
		errs = append(errs, g.checkUnit(ctx, unit))
	}
	return worst(errs...)
}

// Foreign returns the units that a restart takes along, and that are not Kubernetes' own.
func (g Guard) Foreign(restart *step.UnitRestart) []string {
	return slices.DeleteFunc(slices.Clone(restart.With), func(unit string) bool {
		return unit == kubeletUnit || unit == g.runtimeUnit()
	})
}

// checkStop is for undoing a start. Other units may have come to depend on the unit since.
func (g Guard) checkStop(restart *step.UnitRestart) error {
	others := g.Foreign(restart)
	if len(others) == 0 {
		return nil
	}
	return &UnseenError{"stopping " + restart.Unit + " would also stop " + strings.Join(others, ", ")}
}

func (g Guard) checkUnit(ctx context.Context, unit unitState) error {
	switch unit.name {
	case kubeletUnit:
		return g.checkKubelet(ctx)
	case g.runtimeUnit():
		return g.checkRuntime(ctx)
	}
	return unseen(unit.name, g.changesOfOtherUnit(unit))
}

// worst returns an error that cannot be overruled if there is one, or else the first.
func worst(errs ...error) error {
	var first error
	for _, err := range errs {
		if err != nil && !CanOverrule(err) {
			return err
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func (g Guard) node() *facts.Node { return &g.Snapshot.Node }

func (g Guard) fs() rootfs.FS { return rootfs.FS{Root: g.Target.Root} }

// isMeant ignores case, as containerd does, and as Go does for the names of proxies.
func (g Guard) isMeant(setting string) bool {
	return slices.ContainsFunc(g.Settings, func(name string) bool { return strings.EqualFold(name, setting) })
}
