// Package task runs work side by side such that a panic reaches the caller, which can
// report it, and does not end the process.
package task

import (
	"sync"
	"sync/atomic"
)

// Group is a sync.WaitGroup whose Wait passes on the first panic.
type Group struct {
	group   sync.WaitGroup
	problem atomic.Pointer[any]
}

// Go runs work in a goroutine.
func (g *Group) Go(work func()) {
	g.group.Go(func() {
		defer func() {
			if problem := recover(); problem != nil {
				g.problem.CompareAndSwap(nil, &problem)
			}
		}()
		work()
	})
}

// Wait returns when all work has ended.
func (g *Group) Wait() {
	g.group.Wait()
	if problem := g.problem.Load(); problem != nil {
		panic(*problem)
	}
}

// Map converts items on a few cores. It takes no more, since each may hold a large file.
func Map[T, R any](items []T, convert func(T) R) []R {
	const workers = 3
	results := make([]R, len(items))
	var group Group
	for worker := range workers {
		group.Go(func() {
			for i := worker; i < len(items); i += workers {
				results[i] = convert(items[i])
			}
		})
	}
	group.Wait()
	return results
}
