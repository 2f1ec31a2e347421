package checks

import (
	"strings"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

func hostUnitLines() Check {
	return Check{
		ID: checkid.HostUnitLines, Title: "systemd ignores no line that sets up the kubelet or the runtime", run: judgeUnitLines,
		Means: `systemd skips a line that it cannot read and starts the service all the same, so a flag or a proxy that is plainly
			in the file never takes effect. Environment files are not shell scripts, and keys in a unit are case-sensitive.`,
		Proof:  `Both units, their drop-ins and their environment files, read by systemd's rules.`,
		ByHand: `Correct the line, run systemctl daemon-reload, and restart the service.`,
	}
}

func judgeUnitLines(v *view) (findings []finding.Finding) {
	for i, lines := range []facts.Settings{v.Node.Kubelet.IgnoredLines, v.Node.Runtime.IgnoredLines} {
		if len(lines) == 0 {
			continue
		}
		unit := pick(i == 0, facts.KubeletUser, v.Node.Runtime.Kind)
		f := warn(unit, "systemd ignores %s meant for %s", count(len(lines), "setting"), called(unit))
		for _, line := range lines {
			f = f.At(line, "%s", line.Value)
		}
		findings = append(findings, f.Advise("Correct or remove that, then run: systemctl daemon-reload && systemctl restart %s", unit))
	}
	return findings
}

// judgeUnit judges all about a daemon's unit except why it ends. It returns crashed for that.
func (v *view) judgeUnit(name string, state facts.Fact[facts.Unit], wantRunning bool) (f finding.Finding, crashed bool) {
	unit := state.Value
	short := strings.TrimSuffix(unit.Name, ".service")
	status := finding.Evidence{Source: unit.Name, Detail: unit.Active + " (" + unit.Sub + "), " + unit.Enabled}
	start := remedy.Repair("Enable and start "+short, remedy.EnableUnit{Unit: unit}, remedy.RestartUnit{Name: unit.Name})
	if !wantRunning || unit.Running() {
		start = remedy.Repair("Enable "+short, remedy.EnableUnit{Unit: unit})
	}
	switch {
	case state.State == facts.Absent:
		return skip("", "This machine does not run systemd"), false
	case !state.OK():
		return unread("systemd", state.Outcome), false
	case unit.Masked():
		start.Title = "Unmask " + short + ", and start it"
		return failIf(!unit.Running(), unit.Name, "%s is masked", name).With(status).
			Advise("Somebody forbade it to start. If that no longer holds: systemctl unmask %s", short).Mend(start.ChoiceIf(true)), false
	case unit.Load == "not-found":
		return fail(unit.Name, "%s has no systemd unit", name).See(unit.Name, "not found").Advise("Install its package."), false
	case unit.Load != "loaded":
		return failIf(!unit.Running(), unit.Name, "systemd cannot load the unit of %s", short).See(unit.Name, "%s", unit.Load).Advise("Run: systemd-analyze verify %s", unit.Name), false
	case !wantRunning || unit.Running():
	case unit.Active == "failed" || strings.HasPrefix(unit.Sub, "auto-restart") || unit.Active == "activating" && unit.Restarts > 0:
		f = fail(unit.Name, "%s keeps ending with status %d", name, unit.ExitStatus).With(status)
		if unit.Active == "failed" { // systemd has given up, or was not to restart it
			f = f.Mend(start)
		}
		return f, true
	case unit.Active != "inactive":
		return fail(unit.Name, "%s is %s", name, unit.Active).With(status).Advise("Run: systemctl status %s", short).StartingIf(v.justBooted() || v.within(grace.DaemonStart, unit.Started)), false
	default:
		return fail(unit.Name, "%s is not running", name).With(status).Advise("Run: systemctl enable --now %s", short).Mend(start), false
	}
	if unit.Enabled == "disabled" || unit.Enabled == "enabled-runtime" {
		return warn(unit.Name, "%s does not start at boot", name).With(status).Advise("Run: systemctl enable %s", short).Mend(start), false
	}
	return pass(unit.Name, "%s is %s and %s", name, unit.Active, unit.Enabled), false
}
