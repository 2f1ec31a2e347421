package finding

import (
	"strings"
	"testing"
)

func TestJoin(t *testing.T) {
	t.Parallel()
	for names, want := range map[string]string{
		"":        "",
		"a":       "a",
		"a b":     "a and b",
		"a b c":   "a, b and c",
		"a b c d": "a, b and 2 more",
	} {
		if got := Join(strings.Fields(names), 2); got != want {
			t.Errorf("Join(%q) = %q, want %q", names, got, want)
		}
	}
}
