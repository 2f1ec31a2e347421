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
	"kdoctor/internal/sys/safefile"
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
}

// UnseenError says that a restart would load more than the plan's own change. That may well be wanted,
// so the operator can overrule it. Every other error of Check is final.
type UnseenError struct {
	Name    string
	Changes []string
}

func (e *UnseenError) Error() string {
	const shown = 4
	changes := e.Changes
	if len(changes) > shown {
		changes = append(changes[:shown:shown], fmt.Sprintf("and %d more", len(changes)-shown))
	}
	return fmt.Sprintf("restarting %s would also load changes that have never run: %s", e.Name, strings.Join(changes, "; "))
}

func unseen(name string, changes []string) error {
	if len(changes) == 0 {
		return nil
	}
	return &UnseenError{Name: name, Changes: changes}
}

// Check returns the reason why a step must not restart what it does, or nil. It changes nothing on the
// node, and notes in a unit's restart which other units that takes along.
func (g Guard) Check(ctx context.Context, s *step.Step) error {
	switch {
	case s.RestartUnit != nil:
		return g.checkUnits(ctx, s.RestartUnit)
	case s.RestartPod != nil:
		return g.checkPod(s.RestartPod.Component)
	case s.File != nil && s.File.Pod != "":
		return g.checkPod(s.File.Pod)
	}
	return nil
}

func (g Guard) checkUnits(ctx context.Context, restart *step.UnitRestart) error {
	units, err := g.affectedUnits(ctx, restart.Unit)
	if err != nil {
		return err
	}
	restart.With = nil
	var errs []error
	for _, unit := range units {
		if unit.name != restart.Unit {
			restart.With = append(restart.With, unit.name)
		}
		errs = append(errs, g.checkUnit(ctx, unit))
	}
	return worst(errs...)
}

func (g Guard) checkUnit(ctx context.Context, unit unitState) error {
	switch unit.name {
	case kubeletUnit:
		return g.checkKubelet(ctx)
	case g.node().Runtime.Kind + ".service":
		return g.checkRuntime(ctx)
	}
	return unseen(unit.name, g.changesOfOtherUnit(unit))
}

// worst returns an error that cannot be overruled if there is one, or else the first.
func worst(errs ...error) error {
	var first error
	for _, err := range errs {
		if _, canOverrule := errors.AsType[*UnseenError](err); err != nil && !canOverrule {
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

// editOf returns the step that writes a file, or nil.
func (g Guard) editOf(path string) *step.Step {
	files := safefile.FS{Root: g.Target.Root}
	resolve := func(path string) string {
		resolved, _ := files.Resolve(path) // a path that does not resolve is not written either
		return resolved
	}
	wanted := resolve(path)
	for _, s := range g.Steps {
		editsIt := s.File != nil && s.File.Path == wanted
		issuesIt := s.Issue != nil && (resolve(s.Issue.Cert) == wanted || resolve(s.Issue.Key) == wanted)
		if wanted != "" && (editsIt || issuesIt) {
			return s
		}
	}
	return nil
}

// isOwn reports whether the run itself has written a file. What it found there was judged then.
func (g Guard) isOwn(path string) bool {
	s := g.editOf(path)
	return s != nil && s.State != step.Planned
}

func changedSince(file facts.File, started time.Time) bool {
	return !started.IsZero() && file.Changed.After(started.Add(startTolerance))
}

// changedFiles describes the files that someone else has changed since a process started.
func (g Guard) changedFiles(started time.Time, files ...facts.File) []string {
	var changes []string
	for _, file := range files {
		if changedSince(file, started) && !g.isOwn(file.Path) {
			changes = append(changes, file.Path+" changed after it started")
		}
	}
	return changes
}
