package plan

import (
	"cmp"
	"fmt"

	"kdoctor/internal/facts"
	"kdoctor/remediate/internal/restart"
	"kdoctor/remediate/internal/step"
)

const (
	kubeletUnit    = "kubelet.service"
	containerdUnit = "containerd.service"
	resolvedUnit   = facts.Resolved + ".service"
)

func (p *planner) enableUnit(unit facts.Unit) {
	if unit.Masked() || unit.SkippedAtBoot() {
		p.add(step.Enabling, &step.UnitEnabling{Unit: unit.Name, Before: cmp.Or(unit.Enabled, "masked")})
	}
}

// restartUnit takes the unit of the kubelet, the runtime, Docker or systemd-resolved.
func (p *planner) restartUnit(name string) error {
	unit := p.node.Runtime.Unit
	phase := step.RestartingRuntime
	switch name {
	case kubeletUnit:
		unit = p.node.Kubelet.Unit
		phase = step.RestartingKubelet
	case facts.DockerUnit:
		unit = p.node.Runtime.Docker.Unit
	case resolvedUnit:
		unit = p.node.Daemons.Resolved
	}
	if !unit.OK() {
		return fmt.Errorf("%s cannot be restarted: %s", name, cmp.Or(unit.Error, "systemd did not answer"))
	}
	p.add(phase, &step.UnitRestart{
		Unit:       name,
		WasStopped: unit.Value.Active == "inactive",
		Socket:     unit.Value.StoppedSocket,
		Validation: restart.Validation(p.node, name),
	})
	return nil
}

// reload restarts a unit for a change to its files. One that someone has stopped stays stopped.
func (p *planner) reload(unit facts.Fact[facts.Unit], name string) error {
	if unit.OK() && (unit.Value.Active == "inactive" || unit.Value.Masked()) {
		return nil
	}
	return p.restartUnit(name)
}

func (p *planner) reloadKubelet() error { return p.reload(p.node.Kubelet.Unit, kubeletUnit) }
