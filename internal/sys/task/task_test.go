package task

import (
	"slices"
	"testing"
)

func TestMapKeepsTheOrderAndPassesOnAPanic(t *testing.T) {
	share := func(n int) int { return 60 / n }
	if got := Map([]int{1, 2, 3, 4, 5}, share); !slices.Equal(got, []int{60, 30, 20, 15, 12}) {
		t.Errorf("got %v", got)
	}
	defer func() {
		if recover() == nil {
			t.Error("the panic was lost")
		}
	}()
	Map([]int{1, 0}, share)
}
