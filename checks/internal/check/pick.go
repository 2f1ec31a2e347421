package check

// Pick returns a if first is true, and otherwise b. Prefer a plain if.
func Pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
