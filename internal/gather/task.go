package gather

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// grace is how long after the deadline a reading may still hand in what it has.
const grace = 200 * time.Millisecond

// tasks runs readings side by side and never waits for one past the deadline: a hung disk or
// daemon cannot be interrupted, only left behind.
type tasks struct {
	overdue context.Context
	mutex   sync.Mutex
	running []string
	crashed []string
}

type future[T any] struct {
	overdue context.Context
	done    chan struct{}
	value   T
}

func start[T any](t *tasks, name string, read func() T) *future[T] {
	started := &future[T]{overdue: t.overdue, done: make(chan struct{})}
	t.mutex.Lock()
	t.running = append(t.running, name)
	t.mutex.Unlock()
	go func() {
		defer close(started.done)
		defer func() {
			t.mutex.Lock()
			defer t.mutex.Unlock()
			i := slices.Index(t.running, name)
			t.running = slices.Delete(t.running, i, i+1)
			if problem := recover(); problem != nil {
				t.crashed = append(t.crashed, fmt.Sprintf("%s: %v", name, problem))
			}
		}()
		started.value = read()
	}()
	return started
}

// or returns the reading's value, or the fallback if it is not there by the deadline.
func (t *future[T]) or(fallback T) T {
	select {
	case <-t.done:
	case <-t.overdue.Done():
	}
	return t.now(fallback)
}

func (t *future[T]) get() T {
	var none T
	return t.or(none)
}

// soon is like or, but gives up early, for a reading that merely refines another.
func (t *future[T]) soon(limit time.Time, fallback T) T {
	select {
	case <-t.done:
	case <-time.After(time.Until(limit)):
	}
	return t.now(fallback)
}

func (t *future[T]) now(fallback T) T {
	select {
	case <-t.done:
		return t.value
	default:
		return fallback
	}
}

func (t *tasks) waitingFor() []string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(t.running)))
}

func (t *tasks) unfinished() []string {
	var lost []string
	for _, name := range t.waitingFor() {
		lost = append(lost, name+": did not finish in time")
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return append(lost, t.crashed...)
}

// share returns when one of so many parts of the remaining time has passed.
func share(ctx context.Context, parts time.Duration) time.Time {
	deadline, _ := ctx.Deadline()
	return time.Now().Add(time.Until(deadline) / parts)
}
