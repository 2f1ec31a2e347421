package kube

import "sync"

// inParallel maps items on a few cores. It takes no more, since each may hold a large file, and a
// panic reaches the caller.
func inParallel[T, R any](items []T, read func(T) R) []R {
	const workers = 3
	results, problems := make([]R, len(items)), make([]any, workers)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			defer func() { problems[worker] = recover() }()
			for i := worker; i < len(items); i += workers {
				results[i] = read(items[i])
			}
		})
	}
	group.Wait()
	for _, problem := range problems {
		if problem != nil {
			panic(problem)
		}
	}
	return results
}
