package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kdoctor/cmd/internal/report"
	"kdoctor/internal/redact"
	"kdoctor/remediate"
)

func (a *app) undoCommand() *cobra.Command {
	var list, force bool
	command := &cobra.Command{
		Use:   "undo [RUN]",
		Short: "Take a fix back",
		Long: `Take back the latest fix, or a named one: files, settings and API objects.
It refuses to overwrite an edit made since, unless --force is given.`,
		Example: "  sudo kdoctor undo --list\n  sudo kdoctor undo",
		Args:    cobra.MaximumNArgs(1),
	}
	engine, talk := a.engineFlags(command)
	clusterFlags(command, &engine.Options)
	command.Flags().BoolVar(&list, "list", false, "list the runs")
	command.Flags().BoolVar(&force, "force", false, "overwrite later edits")
	command.RunE = func(command *cobra.Command, names []string) error {
		if err := validate(&engine.Options); err != nil {
			return err
		} else if list {
			return a.listRuns(engine.StateDir)
		}
		engine.DryRun = talk.dryRun
		outcome, err := engine.Undo(command.Context(), strings.Join(names, ""), force)
		talk.clear()
		return a.conclude(outcome, err, func(result report.Fix) string {
			switch {
			case err != nil:
				return ""
			case result.Run == "":
				return "There is nothing to undo in " + engine.StateDir + ".\n"
			case result.DryRun:
				return "This was a dry run: nothing was changed.\n"
			}
			return "Fix " + result.Run + " is undone.\n"
		})
	}
	return command
}

func (a *app) listRuns(dir string) error {
	type entry struct {
		ID      string           `json:"id"`
		Started time.Time        `json:"started,omitzero"`
		Status  remediate.Status `json:"status"`
		Request string           `json:"request"`
	}
	entries, text := []entry{}, ""
	for _, run := range remediate.Runs(dir) {
		entries = append(entries, entry{run.ID, run.Started, cmp.Or(run.Status, "unreadable"), run.Request})
		text += redact.Printable(fmt.Sprintf("%-21s %-12s %s", run.ID, cmp.Or(run.Status, "unreadable"), cmp.Or(run.Unreadable, "fix "+run.Request))) + "\n"
	}
	if a.output == "json" {
		return a.printData(map[string]any{"schemaVersion": report.SchemaVersion, "runs": entries})
	}
	return a.print(cmp.Or(text, "There are no runs in "+dir+".\n"))
}
