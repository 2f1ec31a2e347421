package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kdoctor/checks"
	"kdoctor/cmd/internal/report"
	"kdoctor/internal/finding"
	"kdoctor/internal/gather"
)

type checkOptions struct {
	gather.Options
	selection checks.Options
	nodes     nodeOptions
	from      string
	strict    bool
	wait      time.Duration
}

func (a *app) checkCommand() *cobra.Command {
	var options checkOptions
	command := &cobra.Command{
		Use:   "check [ID|GROUP...]",
		Short: "Examine this node and its cluster, and name the root cause",
		Long: `Examine this node and its cluster, and name the root cause. It changes nothing.

Exit status: 0 nothing fails, 1 something fails, 2 wrong usage or unreadable
input, 3 nothing fails but something could not be examined.`,
		Example: `  sudo kdoctor check
  sudo kdoctor check --wait 5m
  sudo kdoctor check --config kubeadm.yaml
  kdoctor check --from snapshot.json`,
		ValidArgsFunction: completeChecks,
		RunE: func(command *cobra.Command, names []string) error {
			options.selection.Only = names
			return a.check(command.Context(), options)
		},
	}
	a.outputFlag(command, report.Formats()...)
	readingFlags(command, &options.Options)
	flags := command.Flags()
	flags.StringSliceVar(&options.selection.Skip, "skip", nil, "switch off these `checks` or groups")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "also show passes, and the symptoms' evidence")
	flags.BoolVar(&options.strict, "strict", false, "exit with 1 on a warning too")
	flags.DurationVar(&options.wait, "wait", 0, "repeat until healthy, for at most this long")
	flags.StringVar(&options.from, "from", "", "judge a snapshot `file` instead of this machine")
	options.nodes.register(command)
	_ = command.RegisterFlagCompletionFunc("skip", completeChecks)
	for _, live := range []string{"root", "wait", "kubeconfig", "context", "config", "join"} {
		command.MarkFlagsMutuallyExclusive("from", live)
	}
	return command
}

func (a *app) check(ctx context.Context, options checkOptions) (err error) {
	if err := errors.Join(known(slices.Concat(options.selection.Only, options.selection.Skip)...), validate(&options.Options), options.nodes.validate()); err != nil {
		return err
	}
	if options.from == "" {
		if options.selection.Accepted, err = accepted(options.Root); err != nil {
			return err
		}
	}
	progress, started := &status{app: a}, time.Now()
	options.Waiting = progress.readings
	var result report.Report
	for {
		if result, err = a.examine(ctx, options, progress); err != nil {
			progress.clear()
			return err
		}
		a.exit = exitCode(result, options.strict)
		awaited := slices.IndexFunc(result.Findings, func(f finding.Finding) bool {
			return len(f.CausedBy) == 0 && (f.Status == finding.Fail || f.Starting || f.Status == finding.Unknown && f.Subject != "root" || f.IsProblem() && options.strict)
		})
		if awaited < 0 || time.Since(started) >= options.wait {
			if awaited >= 0 && options.wait > 0 && a.exit == exitOK { // it never finished starting
				a.exit = exitFailed
			}
			break
		}
		progress.show("Waiting: " + result.Findings[awaited].Summary)
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Second, options.wait-time.Since(started))):
		}
	}
	progress.clear()
	if result.Notices, a.printed = a.notices, true; options.from == "" {
		result.Took = time.Since(started)
	}
	return result.Write(a.out, a.output, a.style())
}

func (a *app) examine(ctx context.Context, options checkOptions, progress *status) (report.Report, error) {
	if options.nodes.wanted() {
		return a.examineNodes(ctx, options, progress)
	}
	if options.from != "" {
		loaded, err := loadSnapshot(options.from)
		if err != nil {
			return report.Report{}, err
		}
		return report.New(loaded, checks.Run(loaded, options.selection)), nil
	}
	taken := gather.Snapshot(ctx, options.Options)
	return report.New(taken, checks.Run(taken, options.selection)), ctx.Err()
}

func exitCode(result report.Report, strict bool) int {
	switch {
	case result.Has(finding.Fail) || strict && result.Has(finding.Warn):
		return exitFailed
	case result.Has(finding.Unknown):
		return exitUnknown
	}
	return exitOK
}
