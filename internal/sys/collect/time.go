package collect

import (
	"context"
	"time"
)

const (
	// minSilence lets a lost packet be sent again. With less, silence proves nothing about the peer.
	minSilence = 1200 * time.Millisecond

	tick = 10 * time.Millisecond
	// maxTickGap is more than a busy scheduler takes, and less than the 100 ms for which a CPU quota stops a process.
	maxTickGap = 60 * time.Millisecond
)

// Stopwatch measures how long kdoctor could have heard an answer. Time in which it was throttled, swapped out or
// stopped does not count: a request may then time out before it was even sent.
type Stopwatch struct {
	run   *Run
	start int64
}

// Stopwatch starts one. A collector that depends on others does so when it has their results.
func (r *Run) Stopwatch() Stopwatch { return Stopwatch{run: r, start: r.awake.Load()} }

// CutShort reports whether ctx expired too soon for a timeout to say anything about the peer.
func (w Stopwatch) CutShort(ctx context.Context) bool {
	return Expired(ctx) && time.Duration(w.run.awake.Load()-w.start) < minSilence
}

// countTimeAwake adds up the ticks that come on time, until the run is over.
func (r *Run) countTimeAwake() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	last := time.Now()
	for {
		select {
		case <-r.overdue:
			return
		case <-ticker.C:
		}
		now := time.Now()
		if gap := now.Sub(last); gap <= maxTickGap {
			r.awake.Add(int64(gap))
		}
		last = now
	}
}

// Expired reports whether ctx has ended. It also asks the clock, since a connection may notice the deadline first.
func Expired(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return ctx.Err() != nil || (limited && !time.Now().Before(deadline))
}

// FirstThird returns when a third of the time that ctx has left will have passed. That is how long a
// collector may wait for an input that it can do without.
func FirstThird(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	return time.Now().Add(time.Until(deadline) / 3)
}
