package check

import (
	"slices"
	"time"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
)

// RecentByNodeClock reports whether any of the times, read on this machine, is within the limit of the snapshot's.
// The zero time is never recent.
func (v *View) RecentByNodeClock(limit time.Duration, times ...time.Time) bool {
	return slices.ContainsFunc(times, func(t time.Time) bool { return isWithin(limit, t, v.Taken) })
}

// RecentByServerClock is RecentByNodeClock for a time from the API, whose clock may differ from this machine's.
func (v *View) RecentByServerClock(limit time.Duration, t time.Time) bool {
	return isWithin(limit, t, v.Cluster.ServerTime)
}

// isWithin also accepts a time after now: something may start while the snapshot is being taken.
func isWithin(limit time.Duration, t, now time.Time) bool {
	return !t.IsZero() && now.Sub(t).Abs() < limit
}

// Ago says how long before the snapshot something happened.
func (v *View) Ago(t time.Time) string { return FormatDuration(v.Taken.Sub(t)) + " ago" }

// JustBooted reports whether the machine is still within its grace period after boot.
func (v *View) JustBooted() bool { return v.RecentByNodeClock(grace.Boot, v.Node.Machine.Booted) }

// JustStarted reports whether the machine, or a daemon that all pods depend on, has only just come up.
func (v *View) JustStarted() bool {
	return v.JustBooted() || v.RecentByNodeClock(grace.DaemonStart,
		v.Node.Kubelet.Unit.Value.Started,
		v.Node.Runtime.Unit.Value.Started,
		v.StartedAt(facts.APIServer),
	)
}
