package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kdoctor/checks"
	"kdoctor/cmd/internal/report"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "explain [ID|GROUP]",
		Short:             "Say what a check means, how it is proved, and how to mend by hand",
		Example:           "  kdoctor explain runtime.cgroup-driver",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeChecks,
		RunE: func(_ *cobra.Command, names []string) error {
			if err := known(names...); err != nil {
				return err
			}
			var parts []string
			for _, check := range checks.All() {
				if len(names) == 0 {
					parts = append(parts, fmt.Sprintf("%-25s %s", check.ID, check.Title))
				} else if check.ID.In(names) {
					parts = append(parts, report.Explanation(a.style(), string(check.ID), check.Title, check.Explanation()))
				}
			}
			return a.print(strings.TrimSuffix(strings.Join(parts, "\n"), "\n") + "\n")
		},
	}
}
