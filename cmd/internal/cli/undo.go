package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kdoctor/cmd/internal/report"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/redact"
	"kdoctor/remediate"
)

const undoHelp = `Revert the latest fix, or a named one: files, settings and API objects.
It refuses to overwrite an edit made since, unless --force is given.`

func (a *app) undoCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "undo [RUN]",
		Short:   "Revert a fix",
		Long:    undoHelp,
		Example: "  sudo kdoctor undo --list\n  sudo kdoctor undo",
		Args:    cobra.MaximumNArgs(1),
	}
	options, ui := a.remediateFlags(command)
	clusterFlags(command, &options.Gather)
	var list, force bool
	command.Flags().BoolVar(&list, "list", false, "list the runs")
	command.Flags().BoolVar(&force, "force", false, "overwrite later edits")

	command.RunE = func(command *cobra.Command, args []string) error {
		if err := validate(&options.Gather); err != nil {
			return err
		}
		if list {
			return a.listRuns(remediate.History(*options))
		}
		name := ""
		if len(args) > 0 {
			name = args[0]
		}
		outcome, err := remediate.Undo(command.Context(), *options, name, force)
		ui.clear()
		return a.printOutcome(outcome, err, func(result report.Fix) string {
			switch {
			case err != nil:
				return ""
			case result.Run == "":
				return "There is nothing to undo in " + remediate.History(*options).Dir + ".\n"
			case result.DryRun:
				return "This was a dry run: nothing was changed.\n"
			}
			return "Fix " + result.Run + " is undone.\n"
		})
	}
	return command
}

func (a *app) listRuns(history fix.History) error {
	if a.output == "json" {
		return a.printData(map[string]any{"schemaVersion": report.SchemaVersion, "runs": history.Runs})
	}
	if len(history.Runs) == 0 {
		return a.print("There are no runs in " + history.Dir + ".\n")
	}
	var text strings.Builder
	for _, run := range history.Runs {
		line := fmt.Sprintf("%-21s %-12s %s", run.ID, run.Status, cmp.Or(run.Error, "fix "+run.Request))
		text.WriteString(redact.Printable(line) + "\n")
	}
	return a.print(text.String())
}

// unfinishedNotice returns what every command says about an interrupted fix or undo, or "".
func unfinishedNotice() string {
	run := remediate.History(remediate.Options{}).Interrupted()
	if run == nil {
		return ""
	}
	if run.Status == fix.Undoing {
		return fmt.Sprintf("the undo of fix %s is unfinished; `%s` resumes it", run.ID, run.UndoCommand)
	}
	return fmt.Sprintf("fix %s is unfinished; `%s` resumes it, and `%s` reverts it", run.ID, run.ResumeCommand, run.UndoCommand)
}
