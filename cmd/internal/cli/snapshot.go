package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kdoctor/checks"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/gather"
	"kdoctor/internal/snapshot"
	"kdoctor/internal/sys/safefile"
)

func (a *app) snapshotCommand() *cobra.Command {
	var options gather.Options
	var path, hostRoot string
	var anonymize bool
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Write everything that the checks need to one file, without secrets",
		Long: `Write everything that the checks need to one file, without keys, tokens or
passwords. "kdoctor check --from FILE" gives the same findings anywhere.`,
		Example: "  sudo kdoctor snapshot --anonymize --file node.json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if hostRoot != "" {
				if err := errors.Join(syscall.Chroot(hostRoot), os.Chdir("/")); err != nil {
					return err
				}
			}
			return a.snapshot(command.Context(), options, path, anonymize)
		},
	}
	collectionFlags(command, &options)
	flags := command.Flags()
	flags.StringVar(&path, "file", "", "the `file` to write, or - for standard output")
	flags.BoolVar(&anonymize, "anonymize", false, "replace names and addresses")
	// These two serve check --nodes.
	flags.StringSliceVar(&options.Peers, "peer", nil, "also connect to `NAME=HOST:PORT`")
	flags.StringVar(&hostRoot, "host-root", "", "in a container: the `directory` where the host is mounted")
	_ = errors.Join(flags.MarkHidden("peer"), flags.MarkHidden("host-root"))
	return command
}

func (a *app) snapshot(ctx context.Context, options gather.Options, path string, anonymize bool) error {
	if err := validate(&options); err != nil {
		return err
	}
	progress := &status{app: a}
	options.Waiting = progress.waitingFor
	taken := gather.Snapshot(ctx, options)
	progress.clear()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if anonymize {
		changed, err := anonymized(taken)
		if err != nil {
			return failure{err}
		}
		taken = changed
	}
	data, err := snapshot.Encode(taken, currentVersion())
	if err != nil {
		return failure{err}
	}
	if path == "-" {
		return a.print(string(data))
	}
	return a.writeSnapshot(cmp.Or(path, defaultSnapshotName(taken)), data)
}

func defaultSnapshotName(taken *facts.Snapshot) string {
	node := strings.ReplaceAll(taken.Node.Name, "/", "-")
	return fmt.Sprintf("kdoctor-%s-%s.json", node, taken.Taken.Format("20060102-150405"))
}

func (a *app) writeSnapshot(path string, data []byte) error {
	file, err := safefile.Create(path)
	if err != nil {
		return err
	}
	_, writeErr := file.Write(data)
	if err := errors.Join(writeErr, file.Close()); err != nil {
		return failure{err}
	}
	a.say(fmt.Sprintf("Wrote %s (%d KiB). It contains log lines: read it before you share it.",
		path, len(data)/1024))
	return nil
}

// anonymized replaces names and addresses. It fails if that changes the findings, since such a
// snapshot would mislead whoever it is sent to.
func anonymized(taken *facts.Snapshot) (*facts.Snapshot, error) {
	changed, err := snapshot.Anonymize(taken)
	if err != nil {
		return nil, err
	}
	before := checks.Run(taken, checks.Options{})
	after := checks.Run(changed, checks.Options{})
	sameVerdict := func(a, b finding.Finding) bool {
		return a.ID == b.ID && a.Status == b.Status && len(a.CausedBy) == len(b.CausedBy)
	}
	if !slices.EqualFunc(before, after, sameVerdict) {
		return nil, errors.New("replacing the names and addresses would change the findings; " +
			"take the snapshot without --anonymize")
	}
	return changed, nil
}
