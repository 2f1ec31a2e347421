package host

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/unit"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/logs"
)

// Unit asks systemd about a unit. Without systemd the outcome is Absent.
func (r Reader) Unit(ctx context.Context, name string) facts.Fact[facts.Unit] {
	if !r.Live() {
		return facts.Fact[facts.Unit]{}
	}
	if !r.FS.Stat("/run/systemd/system").OK() {
		return facts.Missing[facts.Unit](facts.Outcome{State: facts.Absent, Error: "this machine does not run systemd"})
	}
	if r.Bus == nil {
		var hangUp context.CancelFunc
		ctx, hangUp = context.WithCancel(ctx)
		defer hangUp()
		r.Bus = OpenBus(ctx)
	}
	properties, err := r.Bus.unitProperties(ctx, name)
	if ctx.Err() != nil {
		return facts.Missing[facts.Unit](facts.Outcome{State: facts.TimedOut, Error: "systemd did not answer over D-Bus"})
	} else if err != nil {
		return facts.Missing[facts.Unit](facts.Outcome{State: facts.Failed, Error: "D-Bus: " + redact.Line(err.Error())})
	}
	state := facts.Unit{
		Name: name, Load: property[string](properties, "LoadState"), Active: property[string](properties, "ActiveState"),
		Sub: property[string](properties, "SubState"), Enabled: property[string](properties, "UnitFileState"),
		Restarts: int(property[uint32](properties, "NRestarts")), ExitStatus: int(property[int32](properties, "ExecMainStatus")),
		PID: int(property[uint32](properties, "MainPID")), NeedsReload: property[bool](properties, "NeedDaemonReload"),
	}
	if state.PID != 0 {
		state.Started = r.started(state.PID)
	}
	return facts.Known(state)
}

func property[T any](properties map[string]any, name string) T {
	value, _ := properties[name].(T)
	return value
}

func (r Reader) masked(name string) bool {
	return r.FS.Stat("/etc/systemd/system/"+name).Link == os.DevNull
}

// SwapUnitName returns the unit that systemd makes for a swap device as fstab names it.
func SwapUnitName(device string) string {
	if tag, value, ok := strings.Cut(device, "="); ok {
		device = "/dev/disk/by-" + strings.ToLower(tag) + "/" + strings.Trim(value, `"`)
	}
	return unit.UnitNamePathEscape(device) + ".swap"
}

// Service is a service as its files define it.
type Service struct {
	conf.Service
	Files            []facts.File
	EnvironmentFiles []string
}

// Service reads a unit, its drop-ins and its environment files.
func (r Reader) Service(name string) Service {
	var service Service
	var settings facts.Settings
	var paths, dropInDirs, forAllServices []string
	for _, dir := range systemdDirs("systemd/system") {
		if path := dir + "/" + name; len(paths) == 0 && r.FS.Stat(path).Exists() && r.FS.Stat(path).Link != os.DevNull {
			paths = append(paths, path)
		}
		dropInDirs = append(dropInDirs, dir+"/"+name+".d")
		forAllServices = append(forAllServices, dir+"/service.d")
	}
	if len(paths) == 0 {
		return service
	}
	batch := r.FS.Batch(1)
	for _, path := range append(paths, r.FS.Layered(append(dropInDirs, forAllServices...)...)...) {
		data, file := batch.Read(path)
		service.Files = append(service.Files, file)
		settings = append(settings, conf.UnitSettings(path, data)...)
	}
	short := strings.TrimSuffix(name, ".service")
	hostname, _ := r.FS.Read("/proc/sys/kernel/hostname")
	specifiers := map[byte]string{'n': name, 'N': short, 'p': short, 't': "/run", 'E': "/etc", 'S': "/var/lib", 'h': "/root", 'H': strings.TrimSpace(string(hostname))}
	service.Service = conf.ResolveService(settings, specifiers, func(pattern string, optional bool) (variables facts.Settings) {
		paths := []string{pattern}
		if strings.ContainsAny(pattern, "*?[") {
			paths = r.FS.Glob(pattern)
		}
		for _, path := range paths {
			data, file := batch.Read(path)
			service.EnvironmentFiles = append(service.EnvironmentFiles, path)
			if file.Exists() || !optional {
				service.Files = append(service.Files, file)
			}
			variables = append(variables, conf.EnvSettings(path, data)...)
		}
		return variables
	})
	return service
}

// Journal returns the log of a unit's running process, and of the last one that ended since boot.
func (r Reader) Journal(ctx context.Context, state facts.Unit) (current, ended facts.Log) {
	journalctl := r.FS.Which("journalctl")
	if journalctl == "" || state.Name == "" {
		return current, ended
	}
	output, _ := Output(ctx, journalctl, "--quiet", "--no-pager", "--all", "--lines=400", "--output=short-unix", "--no-hostname", "_SYSTEMD_UNIT="+state.Name)
	booted := r.started(1)
	runs, lastEnded := map[string][]facts.LogLine{}, ""
	for line := range strings.Lines(string(output)) { // SECONDS.MICROS NAME[PID]: MESSAGE
		head, message, _ := strings.Cut(line, "]: ")
		stamp, process, _ := strings.Cut(head, " ")
		pid := process[strings.LastIndexByte(process, '[')+1:]
		micros, err := strconv.ParseInt(strings.Replace(stamp, ".", "", 1), 10, 64)
		if err != nil || time.UnixMicro(micros).Before(booted) {
			continue
		}
		runs[pid] = append(runs[pid], facts.LogLine{Time: time.UnixMicro(micros).UTC(), Text: message})
		if pid != strconv.Itoa(state.PID) {
			lastEnded = pid
		}
	}
	source := "journalctl -u " + strings.TrimSuffix(state.Name, ".service")
	return logs.Notable(source, runs[strconv.Itoa(state.PID)]), logs.Notable(source, runs[lastEnded])
}
