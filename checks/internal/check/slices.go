package check

import "slices"

// Distinct returns the names in order, without repeats and without the empty one.
func Distinct(names []string) []string {
	var kept []string
	for _, name := range names {
		if name != "" && !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// Filter returns the items for which keep is true, in a new slice.
func Filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// firstN returns at most n items.
func firstN[T any](items []T, n int) []T { return items[:min(n, len(items))] }
