package systemd

import (
	"context"
	"strconv"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/logs"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// Journal returns the log of a unit's running process, and of the last one that exited since boot.
func Journal(ctx context.Context, fs rootfs.FS, state facts.Unit) (running, exited facts.Log) {
	journalctl := fs.Which("journalctl")
	if journalctl == "" || state.Name == "" {
		return running, exited
	}
	// --unit would add what systemd itself says about the unit.
	output, _ := proc.Output(ctx, journalctl,
		"--quiet", "--no-pager", "--all", "--lines=400", "--output=short-unix", "--no-hostname", "_SYSTEMD_UNIT="+state.Name)
	booted := proc.StartTime(fs, 1)
	runs := map[string][]facts.LogLine{} // by process ID
	lastExited := ""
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
			lastExited = pid
		}
	}
	source := "journalctl -u " + strings.TrimSuffix(state.Name, ".service")
	return logs.Notable(source, runs[strconv.Itoa(state.PID)]), logs.Notable(source, runs[lastExited])
}
