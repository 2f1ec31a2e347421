package check

import (
	"strings"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/remedy"
)

const subjectSystemd = "systemd"

// CheckUnit checks the systemd unit of a daemon, which summaries call by name. Unless wantRunning is set, the unit
// need only be enabled. If crashed is true, the daemon exits by itself, and the caller should add why.
func (v *View) CheckUnit(name string, state facts.Fact[facts.Unit], wantRunning bool) (f finding.Finding, crashed bool) {
	if state.State == facts.Absent {
		return Skip("", "This machine does not run systemd"), false
	}
	if !state.OK() {
		return UnknownFile(subjectSystemd, state.Outcome), false
	}
	d := daemon{Unit: state.Value, displayName: name, needsStart: wantRunning && !state.Value.Running()}
	switch {
	case d.Masked():
		return d.masked(), false
	case d.Load != "loaded":
		return d.notLoaded(), false
	case !d.needsStart:
		return d.checkEnabled(), false
	case d.hasCrashed():
		return d.crashed(), true
	case d.Active == "inactive":
		return d.stopped(), false
	case d.Active == "deactivating": // as in a restart; systemd kills a process that takes too long
		return d.inTransition().StartingIf(true), false
	default:
		return d.inTransition().StartingIf(v.JustBooted() || v.RecentByNodeClock(grace.DaemonStart, d.Started)), false
	}
}

// daemon is a unit under check.
type daemon struct {
	facts.Unit
	displayName string
	needsStart  bool // it should be running, and is not
}

func (d daemon) shortName() string { return strings.TrimSuffix(d.Name, ".service") }

// status reads like the Active line of systemctl status.
func (d daemon) status() finding.Evidence {
	return finding.Evidence{Source: d.Name, Detail: d.Active + " (" + d.Sub + "), " + d.Enabled}
}

// enableFix enables the unit, and starts it only if it should be running and is not.
func (d daemon) enableFix() remedy.Remedy {
	enable := remedy.EnableUnit{Unit: d.Unit}
	if d.needsStart {
		return remedy.Repair("Enable and start "+d.shortName(), enable, remedy.RestartUnit{Name: d.Name})
	}
	return remedy.Repair("Enable "+d.shortName(), enable)
}

// hasCrashed covers a unit that systemd has given up on, is waiting to restart, or is restarting.
func (d daemon) hasCrashed() bool {
	restarting := d.Active == "activating" && d.Restarts > 0
	return d.Active == "failed" || strings.HasPrefix(d.Sub, "auto-restart") || restarting
}

func (d daemon) masked() finding.Finding {
	// Masking is deliberate, so reverting it is opt-in.
	fix := d.enableFix().OptInIf(true)
	fix.Title = "Unmask " + d.shortName() + " and start it"
	return FailIf(!d.Running(), d.Name, "%s is masked", d.displayName).
		WithEvidence(d.status()).
		Advise("A masked unit cannot start. If that is not intended, run: systemctl unmask %s", d.shortName()).
		WithFix(fix)
}

func (d daemon) notLoaded() finding.Finding {
	if d.Load == "not-found" {
		return Fail(d.Name, "%s has no systemd unit", d.displayName).
			Evidencef(d.Name, "not found").
			Advise("Install its package.")
	}
	return FailIf(!d.Running(), d.Name, "systemd cannot load the unit file of %s", d.shortName()).
		Evidencef(d.Name, "%s", d.Load).
		Advise("Run: systemd-analyze verify %s", d.Name)
}

func (d daemon) checkEnabled() finding.Finding {
	if d.PulledInBy != "" {
		return Pass(d.Name, "%s is %s, and %s starts it at boot", d.displayName, d.Active, d.PulledInBy)
	}
	if d.SkippedAtBoot() {
		return Warn(d.Name, "%s does not start at boot", d.displayName).
			WithEvidence(d.status()).
			Advise("Run: systemctl enable %s", d.shortName()).
			WithFix(d.enableFix())
	}
	return Pass(d.Name, "%s is %s and %s", d.displayName, d.Active, d.Enabled)
}

func (d daemon) crashed() finding.Finding {
	f := Fail(d.Name, "%s exits with status %d", d.displayName, d.ExitStatus).WithEvidence(d.status())
	// Starting it helps only if systemd will not do so by itself.
	if d.Active == "failed" {
		return f.WithFix(d.enableFix())
	}
	return f
}

func (d daemon) stopped() finding.Finding {
	return Fail(d.Name, "%s is not running", d.displayName).
		WithEvidence(d.status()).
		Advise("Run: systemctl enable --now %s", d.shortName()).
		WithFix(d.enableFix())
}

// inTransition is for a unit that is activating, deactivating or reloading.
func (d daemon) inTransition() finding.Finding {
	return Fail(d.Name, "%s is %s", d.displayName, d.Active).
		WithEvidence(d.status()).
		Advise("Run: systemctl status %s", d.shortName())
}
