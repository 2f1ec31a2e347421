package check

import (
	"strings"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/remedy"
)

// CheckUnit judges all about a daemon's unit except why it ends. It returns crashed for that.
func (v *View) CheckUnit(name string, state facts.Fact[facts.Unit], wantRunning bool) (f finding.Finding, crashed bool) {
	unit := state.Value
	short := strings.TrimSuffix(unit.Name, ".service")
	status := finding.Evidence{Source: unit.Name, Detail: unit.Active + " (" + unit.Sub + "), " + unit.Enabled}
	start := remedy.Repair("Enable and start "+short, remedy.EnableUnit{Unit: unit}, remedy.RestartUnit{Name: unit.Name})
	if !wantRunning || unit.Running() {
		start = remedy.Repair("Enable "+short, remedy.EnableUnit{Unit: unit})
	}
	switch {
	case state.State == facts.Absent:
		return Skip("", "This machine does not run systemd"), false
	case !state.OK():
		return UnknownFile("systemd", state.Outcome), false
	case unit.Masked():
		start.Title = "Unmask " + short + ", and start it"
		return FailIf(!unit.Running(), unit.Name, "%s is masked", name).WithEvidence(status).
			Advise("Somebody forbade it to start. If that no longer holds: systemctl unmask %s", short).WithFix(start.OptInIf(true)), false
	case unit.Load == "not-found":
		return Fail(unit.Name, "%s has no systemd unit", name).Evidencef(unit.Name, "not found").Advise("Install its package."), false
	case unit.Load != "loaded":
		return FailIf(!unit.Running(), unit.Name, "systemd cannot load the unit of %s", short).Evidencef(unit.Name, "%s", unit.Load).Advise("Run: systemd-analyze verify %s", unit.Name), false
	case !wantRunning || unit.Running():
	case unit.Active == "failed" || strings.HasPrefix(unit.Sub, "auto-restart") || unit.Active == "activating" && unit.Restarts > 0:
		f = Fail(unit.Name, "%s keeps ending with status %d", name, unit.ExitStatus).WithEvidence(status)
		if unit.Active == "failed" { // systemd has given up, or was not to restart it
			f = f.WithFix(start)
		}
		return f, true
	case unit.Active != "inactive":
		return Fail(unit.Name, "%s is %s", name, unit.Active).WithEvidence(status).Advise("Run: systemctl status %s", short).StartingIf(v.JustBooted() || v.RecentByNodeClock(grace.DaemonStart, unit.Started)), false
	default:
		return Fail(unit.Name, "%s is not running", name).WithEvidence(status).Advise("Run: systemctl enable --now %s", short).WithFix(start), false
	}
	if unit.Enabled == "disabled" || unit.Enabled == "enabled-runtime" {
		return Warn(unit.Name, "%s does not start at boot", name).WithEvidence(status).Advise("Run: systemctl enable %s", short).WithFix(start), false
	}
	return Pass(unit.Name, "%s is %s and %s", name, unit.Active, unit.Enabled), false
}
