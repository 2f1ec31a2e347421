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
		Short:             "Explain what a check means, how it works, and how to fix it by hand",
		Example:           "  kdoctor explain runtime.cgroup-driver",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeChecks,
		RunE: func(_ *cobra.Command, names []string) error {
			if err := known(names...); err != nil {
				return err
			}
			if len(names) == 0 {
				return a.print(listChecks())
			}
			return a.print(explainChecks(names, a.style()))
		},
	}
}

func listChecks() string {
	var list strings.Builder
	for _, check := range checks.All() {
		fmt.Fprintf(&list, "%-25s %s\n", check.ID, check.Title)
	}
	return list.String()
}

func explainChecks(names []string, style report.Style) string {
	var pages []string
	for _, check := range checks.All() {
		if check.ID.In(names) {
			pages = append(pages, report.Explanation(style, string(check.ID), check.Title, check.Explanation()))
		}
	}
	return strings.Join(pages, "\n")
}
