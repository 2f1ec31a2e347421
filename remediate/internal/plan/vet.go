package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/finding/fix"
	"kdoctor/remediate/internal/restart"
	"kdoctor/remediate/internal/step"
)

// vet returns, by index, why fixes must be refused. It looks at the finished steps, whichever planner made them.
func (p *planner) vet(ctx context.Context) map[int]error {
	guard := restart.Guard{
		Target:   p.Target,
		Snapshot: p.Snapshot,
		Diagnose: p.Diagnose,
		Steps:    p.plan.Steps,
		Settings: p.settings,
	}
	for _, f := range p.plan.Fixes {
		if f.Result == fix.Planned {
			guard.Fixes = append(guard.Fixes, f.ID)
		}
	}
	refused := map[int]error{}
	for _, s := range p.plan.Steps {
		err := s.Check(p.Target)
		if err == nil {
			err = guard.Check(ctx, s)
		}
		guard.MarkPendingEdits(ctx, s)
		for _, i := range s.Fixes {
			if reason := p.refusal(i, s, guard, err); reason != nil && refused[i] == nil {
				refused[i] = reason
			}
		}
	}
	return refused
}

// refusal decides what an objection to a step, if there is one, means for one of its fixes.
func (p *planner) refusal(i int, s *step.Step, guard restart.Guard, objection error) error {
	canOverrule := restart.CanOverrule(objection)
	switch {
	case canOverrule && p.isForced(i):
		p.note("Forced: %v.", objection)
	case canOverrule:
		return fmt.Errorf("%w. Revert those or put them into effect yourself, or accept them with: %s --force",
			objection, p.commandFor(i))
	case objection != nil:
		return objection
	}
	if s.RestartUnit == nil {
		return nil
	}
	if others := guard.Foreign(s.RestartUnit); len(others) > 0 && !p.isNamed(i) {
		return fmt.Errorf("systemd restarts %s together with %s. If that is acceptable, run: %s",
			strings.Join(others, ", "), s.RestartUnit.Unit, p.commandFor(i))
	}
	return nil
}

// isNamed reports whether a fix was asked for by its own ID or flag, rather than by --all or a group.
func (p *planner) isNamed(i int) bool {
	f := p.findings[i]
	return f.Remedy.OptIn || slices.Contains(p.Request.Names, string(f.ID))
}

func (p *planner) isForced(i int) bool { return p.Request.Force && p.isNamed(i) }

// commandFor returns the command that names a fix.
func (p *planner) commandFor(i int) string {
	if p.isNamed(i) {
		return "sudo kdoctor fix " + p.Request.String()
	}
	return "sudo kdoctor fix " + string(p.findings[i].ID)
}
