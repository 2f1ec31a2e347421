// Package collect runs collectors side by side under one deadline, and puts their results into a snapshot.
//
// A hung disk or daemon cannot be interrupted, only left behind. So a collector never writes to the
// snapshot: it returns a value, and Finish stores the values that are there in time.
package collect

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
)

// Target is the machine to read, or its files below a directory.
type Target struct {
	FS     rootfs.FS
	Dialer probe.Dialer
	Bus    *systemd.Bus // without one, each question to systemd opens its own
}

// Run is one collection.
type Run struct {
	Target
	overdue <-chan struct{}

	mutex   sync.Mutex
	running []string
	crashed []string
	stores  []func(*facts.Snapshot)
}

// NewRun returns a run that waits for no collector once overdue is closed.
func NewRun(target Target, overdue <-chan struct{}) *Run {
	return &Run{Target: target, overdue: overdue}
}

// Result is the value of a collector that may still be running.
type Result[T any] struct {
	run      *Run
	done     chan struct{}
	value    T
	returned bool // as opposed to a panic
	fallback *Result[T]
}

// Start runs a collector. Its name is shown to the user while it is awaited, and if it never returns.
func Start[T any](run *Run, name string, read func() T) *Result[T] {
	result := &Result[T]{run: run, done: make(chan struct{})}
	run.begin(name)
	go func() {
		defer close(result.done)
		defer func() { run.end(name, recover()) }()
		result.value = read()
		result.returned = true
	}()
	return result
}

func (r *Run) begin(name string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.running = append(r.running, name)
}

func (r *Run) end(name string, panicked any) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	i := slices.Index(r.running, name)
	r.running = slices.Delete(r.running, i, i+1)
	if panicked != nil {
		r.crashed = append(r.crashed, fmt.Sprintf("%s: %v", name, panicked))
	}
}

// OrElse returns a result that stands for the fallback's value if this one's is not there in time.
func (r *Result[T]) OrElse(fallback *Result[T]) *Result[T] {
	r.fallback = fallback
	return r
}

// Store says where Finish puts the value. Stores happen in the order of these calls.
func (r *Result[T]) Store(store func(*facts.Snapshot, T)) *Result[T] {
	r.run.mutex.Lock()
	defer r.run.mutex.Unlock()
	r.run.stores = append(r.run.stores, func(snapshot *facts.Snapshot) {
		if value, ok := r.await(nil); ok {
			store(snapshot, value)
		}
	})
	return r
}

// Wait returns the value, or the zero value if it is not there by the run's deadline.
func (r *Result[T]) Wait() T {
	value, _ := r.await(nil)
	return value
}

// WaitUntil gives up earlier than Wait, for a collector that has other work to do with the time.
func (r *Result[T]) WaitUntil(limit time.Time) T {
	value, _ := r.await(time.After(time.Until(limit)))
	return value
}

func (r *Result[T]) await(limit <-chan time.Time) (value T, ok bool) {
	select {
	case <-r.done:
	case <-r.run.overdue:
	case <-limit:
	}
	// Past the deadline all cases above are ready, and select picks any.
	select {
	case <-r.done:
		if r.returned {
			return r.value, true
		}
	default:
	}
	if r.fallback != nil {
		return r.fallback.await(nil)
	}
	return value, false
}

// Running names the collectors that have not returned yet.
func (r *Run) Running() []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(r.running)))
}

// Finish waits for the results, stores them, and notes the collectors that hung or crashed.
func (r *Run) Finish(snapshot *facts.Snapshot) {
	r.mutex.Lock()
	stores := slices.Clone(r.stores)
	r.mutex.Unlock()
	for _, store := range stores {
		store(snapshot)
	}
	for _, name := range r.Running() {
		snapshot.Unfinished = append(snapshot.Unfinished, TimedOut(name))
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	snapshot.Unfinished = append(snapshot.Unfinished, r.crashed...)
}

// TimedOut is the entry in Snapshot.Unfinished for a collector that ran out of time.
func TimedOut(name string) string { return name + ": did not finish in time" }

// FirstThird returns when a third of the time that ctx has left will have passed. That is how long a
// collector may wait for an input that it can do without.
func FirstThird(ctx context.Context) time.Time {
	deadline, _ := ctx.Deadline()
	return time.Now().Add(time.Until(deadline) / 3)
}
