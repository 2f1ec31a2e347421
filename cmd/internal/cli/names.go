package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kdoctor/checks"
)

// checkNames returns the IDs of all checks, and their groups.
func checkNames() []string {
	var names []string
	for _, check := range checks.All() {
		names = append(names, string(check.ID))
		if group := check.ID.Group(); !slices.Contains(names, group) {
			names = append(names, group)
		}
	}
	return names
}

func completeChecks(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return checkNames(), cobra.ShellCompDirectiveNoFileComp
}

// known refuses a name that is neither a check nor a group, and suggests the nearest.
func known(names ...string) error {
	all := checkNames()
	for _, name := range names {
		if slices.Contains(all, name) {
			continue
		}
		nearest := slices.MinFunc(all, func(a, b string) int { return distance(name, a) - distance(name, b) })
		return fmt.Errorf("there is no check or group %q. Did you mean %s? `kdoctor explain` lists them", name, nearest)
	}
	return nil
}

// distance is the Levenshtein distance between what was typed and a name. It is also 0 if only the
// group was left out.
func distance(typed, name string) int {
	if _, short, ok := strings.Cut(name, "."); ok && short == typed {
		return 0
	}
	// row[j] is the distance between the bytes of typed so far and name[:j].
	row := make([]int, len(name)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(typed) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(name) {
			substitution := diagonal
			if typed[i] != name[j] {
				substitution++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitution, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(name)]
}
