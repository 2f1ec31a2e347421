package cli

import (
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
		Short: "Write all that the checks need into one file, without secrets",
		Long: `Write all that the checks need into one file, without keys, tokens or passwords.
"kdoctor check --from FILE" gives the same findings on any machine.`,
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
	readingFlags(command, &options)
	command.Flags().StringVar(&path, "file", "", "the `file` to write, or - for standard output")
	command.Flags().BoolVar(&anonymize, "anonymize", false, "replace host names and addresses")
	// These two serve check --nodes.
	command.Flags().StringSliceVar(&options.Peers, "peer", nil, "also connect to `NAME=HOST:PORT`")
	command.Flags().StringVar(&hostRoot, "host-root", "", "in a container: the `folder` where the host is mounted")
	_ = errors.Join(command.Flags().MarkHidden("peer"), command.Flags().MarkHidden("host-root"))
	return command
}

func (a *app) snapshot(ctx context.Context, options gather.Options, path string, anonymize bool) (err error) {
	if err := validate(&options); err != nil {
		return err
	}
	progress := &status{app: a}
	options.Waiting = progress.readings
	taken := gather.Snapshot(ctx, options)
	if progress.clear(); ctx.Err() != nil {
		return ctx.Err()
	}
	if anonymize {
		if taken, err = anonymous(taken); err != nil {
			return failure{err}
		}
	}
	data, err := snapshot.Encode(taken, currentVersion())
	if err != nil {
		return failure{err}
	} else if path == "-" {
		return a.print(string(data))
	} else if path == "" {
		path = fmt.Sprintf("kdoctor-%s-%s.json", strings.ReplaceAll(taken.Node.Name, "/", "-"), taken.Taken.Format("20060102-150405"))
	}
	file, err := safefile.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return failure{err}
	}
	a.say(fmt.Sprintf("Wrote %s (%d KiB). It holds log lines and pod names: read it before you share it.", path, len(data)>>10))
	return nil
}

// anonymous refuses to hand out a snapshot that would mislead whoever it is sent to.
func anonymous(taken *facts.Snapshot) (*facts.Snapshot, error) {
	changed, err := snapshot.Anonymize(taken)
	if err == nil && !slices.EqualFunc(checks.Run(taken, checks.Options{}), checks.Run(changed, checks.Options{}), func(a, b finding.Finding) bool { return a.ID == b.ID && a.Status == b.Status }) {
		err = errors.New("a host name here is also a word of Kubernetes' own, and replacing it would change the findings; take the snapshot without --anonymize")
	}
	return changed, err
}
