package collect

import (
	"slices"
	"testing"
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
	if !slices.Equal(snapshot.Unfinished, []string{"disk: did not finish in time", "parser: out of range"}) {
		t.Errorf("unfinished: %q", snapshot.Unfinished)
	}
}

func TestAFallbackStandsInForALateResult(t *testing.T) {
	run := NewRun(Target{}, nil)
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
