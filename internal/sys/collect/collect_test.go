package collect

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"kdoctor/internal/facts"
)

func TestACollectorThatPanicsOrHangsCostsOnlyItself(t *testing.T) {
	overdue := make(chan struct{})
	run := NewRun(Target{}, overdue)
	var stored []int
	store := func(_ *facts.Snapshot, value int) { stored = append(stored, value) }
	Start(run, "disk", func() int { <-t.Context().Done(); return 1 }).Store(store)
	crashed := Start(run, "parser", func() int { panic("out of range") }).Store(store)
	sound := Start(run, "clock", func() int { return 3 }).Store(store)
	if got := []int{crashed.Wait(), sound.Wait()}; !slices.Equal(got, []int{0, 3}) {
		t.Errorf("got %v", got)
	}
	close(overdue)

	var snapshot facts.Snapshot
	run.Finish(&snapshot)
	if !slices.Equal(stored, []int{3}) {
		t.Errorf("stored %v", stored)
	}
	if !slices.Equal(snapshot.Unfinished, []string{"disk: did not finish in time", "parser: crashed: out of range"}) {
		t.Errorf("unfinished: %q", snapshot.Unfinished)
	}
}

func TestAFallbackStandsInForALateResult(t *testing.T) {
	run := NewRun(Target{}, t.Context().Done())
	answer := make(chan string)
	files := Start(run, "files", func() string { return "as configured" })
	daemon := Start(run, "daemon", func() string { return <-answer }).OrElse(files)
	if got := daemon.WaitUntil(time.Now()); got != "as configured" {
		t.Errorf("before the answer: %q", got)
	}
	answer <- "as running"
	if got := daemon.Wait(); got != "as running" {
		t.Errorf("after the answer: %q", got)
	}
}

func TestAResultThatComesAfterItWasGivenUpStaysMissing(t *testing.T) {
	overdue := make(chan struct{})
	close(overdue)
	run := NewRun(Target{}, overdue)
	release := make(chan struct{})
	late := Start(run, "files", func() int { <-release; return 1 })
	late.Store(func(*facts.Snapshot, int) { t.Error("stored, though others have gone on without it") })
	late.Wait()
	close(release)

	var snapshot facts.Snapshot
	run.Finish(&snapshot)
	if !slices.Equal(snapshot.LostCollectors(), []facts.Collector{"files"}) {
		t.Errorf("unfinished: %q", snapshot.Unfinished)
	}
}

func TestSilenceCountsOnlyAfterAFairTime(t *testing.T) {
	for name, test := range map[string]struct {
		awake time.Duration
		want  []facts.Collector
	}{
		"starved, or given no time": {awake: minSilence / 10, want: []facts.Collector{"peer", "program"}},
		"waited":                    {awake: minSilence, want: []facts.Collector{"program"}},
	} {
		t.Run(name, func(t *testing.T) {
			run := &Run{} // without its ticks, so that the test decides how long it was awake
			ctx, expire := context.WithCancel(t.Context())
			defer expire()
			Ask(ctx, run, "quick peer", func() string { return "answer" }).Wait()
			Ask(ctx, run, "peer", func() string {
				run.awake.Add(int64(test.awake))
				expire()
				return "timed out"
			})
			Exec(ctx, run, "program", func() string { <-ctx.Done(); return "half of its output" })

			var snapshot facts.Snapshot
			run.Finish(&snapshot)
			if got := snapshot.LostCollectors(); !slices.Equal(got, test.want) {
				t.Errorf("lost %q, want %q", got, test.want)
			}
		})
	}
}

func TestTimeSpentWaitingCountsAsAwake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*minSilence)
		defer cancel()
		watch := NewRun(Target{}, ctx.Done()).Stopwatch()
		<-ctx.Done()
		if watch.CutShort(ctx) {
			t.Error("a peer that was silent all the time is excused")
		}
	})
}
