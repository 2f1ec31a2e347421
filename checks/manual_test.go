package checks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/fixtures"
)

func TestTheManualComesFromTheChecks(t *testing.T) {
	t.Parallel()
	all := All()
	slices.SortFunc(all, func(a, b Check) int { return strings.Compare(string(a.ID), string(b.ID)) })

	var manual strings.Builder
	manual.WriteString("# The checks\n\n")
	manual.WriteString("`kdoctor explain ID` prints the same text. ")
	manual.WriteString("It is kept beside each check in `checks`; do not edit it here.\n")
	for _, c := range all {
		fmt.Fprintf(&manual, "\n## %s\n\n%s.\n\n", c.ID, c.Title)
		for _, section := range c.Explanation() {
			fmt.Fprintf(&manual, "- **%s:** %s\n", section[0], section[1])
		}
	}
	fixtures.Golden(t, "docs/checks.md", manual.String())
}
