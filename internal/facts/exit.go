package facts

import (
	"slices"
	"strings"
	"time"
)

const (
	// lastMoments is how shortly before a program's exit an error must be logged to count as the reason for it.
	lastMoments = 2 * time.Second
	// longestRestartDelay is the kubelet's longest back-off, five minutes, with a margin.
	longestRestartDelay = 6 * time.Minute
	// longestFailedStart is how long a container may run before it exits over what it exited over before.
	longestFailedStart = 45 * time.Second
)

// FatalLine returns the line that says why a program exited: the last fatal one, or else an error
// or plain line at the very end of its run. If the time of the exit is not known, pass the zero time.
func (l Log) FatalLine(exited time.Time) LogLine {
	for i, line := range slices.Backward(l.Lines) {
		if line.Level != LogFatal {
			continue
		}
		// A logger writes the message with its error, and then panics with the message alone.
		if message, isPanic := strings.CutPrefix(line.Text, "panic: "); isPanic && i > 0 && strings.HasPrefix(l.Lines[i-1].Text, message) {
			return l.Lines[i-1]
		}
		return line
	}
	atExit := func(line LogLine) bool { return exited.IsZero() || exited.Sub(line.Time) < lastMoments }
	// A leader exits on losing its lease, and its canceled watches log errors of their own after that.
	for _, line := range slices.Backward(l.Lines) {
		lostLease := strings.Contains(strings.ToLower(line.Text), "election lost")
		if lostLease && !exited.IsZero() && atExit(line) {
			return line
		}
	}
	for _, line := range slices.Backward(l.Lines) {
		if atExit(line) && line.Level != LogWarning {
			return line
		}
	}
	return LogLine{}
}

// ExitedByItself tells a program that failed from one that was stopped, which did not log why.
// The reason is Unknown after a reboot.
func ExitedByItself(code int, reason string) bool {
	const (
		signalBase = 128 // signal N gives the exit code 128+N
		klogFatal  = 255
	)
	killedBySignal := code > signalBase && code != klogFatal
	return code != 0 && reason != "Unknown" && !killedBySignal
}

// FatalLine returns why a container exited, unless it was stopped.
func (e Exit) FatalLine() LogLine {
	// A container that could not start has no log, only the runtime's message.
	if e.Message != "" && len(e.Log.Lines) == 0 {
		return LogLine{Time: e.Finished, Text: e.Message}
	}
	if !ExitedByItself(e.Code, e.Reason) {
		return LogLine{}
	}
	return e.Log.FatalLine(e.Finished)
}

// CurrentExit returns the exit that explains a container's state, or nil. A container in a crash loop is often
// caught in the moment in which it runs, so its last exit counts if the current run is the kubelet's retry after it.
func (c Container) CurrentExit(now time.Time) *Exit {
	if c.LastExit == nil || !c.Running {
		return c.LastExit
	}
	if now.Sub(c.Started).Abs() < longestFailedStart && c.Started.Sub(c.LastExit.Finished) <= longestRestartDelay {
		return c.LastExit
	}
	return nil
}

// KubeletWorks reports whether the kubelet is healthy. If its health endpoint was not probed, a running unit counts.
func (n *Node) KubeletWorks() bool {
	if n.Kubelet.Health.Result != NotProbed {
		return n.Kubelet.Health.OK()
	}
	// Before init or join the kubelet crash-loops by design, so its unit is running every now and then.
	return n.Initialized() && n.Kubelet.Unit.Value.Running()
}

// KubeletFatalLine returns why the kubelet exited, unless that failure is in the past.
func (n *Node) KubeletFatalLine() LogLine {
	unit := n.Kubelet.Unit.Value
	stopped := unit.Active == "inactive"
	inFirstRun := unit.Running() && unit.Restarts == 0
	if n.KubeletWorks() || stopped || inFirstRun {
		return LogLine{}
	}
	return n.Kubelet.FailedRun.FatalLine(time.Time{})
}
