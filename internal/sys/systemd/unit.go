// Package systemd reads units: their state over D-Bus, their files as systemd does, and their journal.
package systemd

import (
	"context"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// UnitState asks systemd about a unit. Without systemd the outcome is Absent.
func UnitState(ctx context.Context, fs rootfs.FS, bus *Bus, name string) facts.Fact[facts.Unit] {
	if !fs.Live() {
		return facts.Fact[facts.Unit]{}
	}
	if !fs.Stat("/run/systemd/system").OK() {
		return facts.Missing[facts.Unit](facts.Outcome{State: facts.Absent, Error: "this machine does not run systemd"})
	}
	if bus == nil {
		connected, hangUp := context.WithCancel(ctx)
		defer hangUp()
		bus = OpenBus(connected)
	}
	properties, err := bus.unitProperties(ctx, name)
	if ctx.Err() != nil {
		return facts.Missing[facts.Unit](facts.Outcome{State: facts.TimedOut, Error: "systemd did not answer over D-Bus"})
	}
	if err != nil {
		return facts.Missing[facts.Unit](facts.Outcome{State: facts.Failed, Error: "D-Bus: " + redact.Line(err.Error())})
	}
	state := facts.Unit{
		Name:        name,
		Load:        property[string](properties, "LoadState"),
		Active:      property[string](properties, "ActiveState"),
		Sub:         property[string](properties, "SubState"),
		Enabled:     property[string](properties, "UnitFileState"),
		Restarts:    int(property[uint32](properties, "NRestarts")),
		ExitStatus:  int(property[int32](properties, "ExecMainStatus")),
		PID:         int(property[uint32](properties, "MainPID")),
		NeedsReload: property[bool](properties, "NeedDaemonReload"),
	}
	if state.PID != 0 {
		state.Started = proc.StartTime(fs, state.PID)
	}
	if state.SkippedAtBoot() {
		state.PulledInBy = enabledDependent(ctx, bus, properties)
	}
	if !state.Running() {
		state.StoppedSocket = stoppedSocket(ctx, bus, properties)
	}
	return facts.Known(state)
}

// stoppedSocket returns a socket that a unit requires, and that somebody has stopped, or "".
func stoppedSocket(ctx context.Context, bus *Bus, properties map[string]any) string {
	for _, name := range property[[]string](properties, "Requires") {
		if !slices.Contains(property[[]string](properties, "TriggeredBy"), name) {
			continue
		}
		socket, _ := bus.unitProperties(ctx, name) // one that cannot be read is not known to be stopped
		if property[string](socket, "ActiveState") == "inactive" {
			return name
		}
	}
	return ""
}

// enabledDependent returns an enabled service that wants or requires a unit, an enabled socket that activates it, or "".
func enabledDependent(ctx context.Context, bus *Bus, properties map[string]any) string {
	triggers := property[[]string](properties, "TriggeredBy")
	for _, name := range slices.Concat(property[[]string](properties, "WantedBy"), property[[]string](properties, "RequiredBy"), triggers) {
		activates := strings.HasSuffix(name, ".socket") && slices.Contains(triggers, name)
		dependent, _ := bus.unitProperties(ctx, name) // one that cannot be read is not known to be enabled
		if (activates || strings.HasSuffix(name, ".service")) && property[string](dependent, "UnitFileState") == "enabled" {
			return name
		}
	}
	return ""
}

func property[T any](properties map[string]any, name string) T {
	value, _ := properties[name].(T)
	return value
}
