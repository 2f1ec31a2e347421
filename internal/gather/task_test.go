package gather

import (
	"context"
	"slices"
	"testing"
)

func TestAReadingThatPanicsOrHangsCostsOnlyItself(t *testing.T) {
	overdue, expire := context.WithCancel(t.Context())
	all := &tasks{overdue: overdue}
	hung := start(all, "disk", func() int { <-t.Context().Done(); return 1 })
	crashed := start(all, "parser", func() int { panic("out of range") })
	sound := start(all, "clock", func() int { return 3 })
	got := []int{crashed.get(), sound.get()}
	expire()
	if got = append(got, hung.or(-1)); !slices.Equal(got, []int{0, 3, -1}) {
		t.Errorf("got %v", got)
	}
	if lost := all.unfinished(); !slices.Equal(lost, []string{"disk: did not finish in time", "parser: out of range"}) {
		t.Errorf("lost %q", lost)
	}
}
