package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kdoctor/checks"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/gather"
	"kdoctor/internal/snapshot"
	"kdoctor/internal/sys/rootfs"
)

func (a *app) outputFlag(command *cobra.Command, formats ...string) {
	command.Flags().StringVarP(&a.output, "output", "o", "text", strings.Join(formats, ", "))
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	command.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(formats, a.output) {
			return fmt.Errorf("--output is one of %s, not %q", strings.Join(formats, ", "), a.output)
		}
		return nil
	}
}

func clusterFlags(command *cobra.Command, options *gather.Options) {
	flags := command.Flags()
	flags.StringVar(&options.Credentials.Kubeconfig, "kubeconfig", "", "use this `file`, whichever cluster it is for")
	flags.StringVar(&options.Credentials.Context, "context", "", "use this `context` of the kubeconfig")
	flags.DurationVar(&options.Timeout, "timeout", gather.DefaultTimeout, "how long to wait for answers")
}

func nodeFlags(command *cobra.Command, options *gather.Options) {
	clusterFlags(command, options)
	flags := command.Flags()
	flags.BoolVar(&options.NoNetwork, "no-network", false, "connect only to this machine's own sockets")
	flags.StringVar(&options.KubeadmConfig, "config", "", "the kubeadm `file` that you are about to use")
}

func readingFlags(command *cobra.Command, options *gather.Options) {
	nodeFlags(command, options)
	flags := command.Flags()
	flags.StringVar(&options.Root, "root", "", "read only files, below this `folder`")
	flags.StringVar(&options.Join.Endpoint, "join", "", "the `HOST:PORT` that you are about to join")
	flags.StringVar(&options.Join.Token, "token", "", "with --join: the `token` to verify")
	flags.StringSliceVar(&options.Join.CAHashes, "discovery-token-ca-cert-hash", nil, "with --join: the CA's `hash`")
}

// validate refuses input that cannot be read, before any work is done.
func validate(options *gather.Options) error {
	if options.Timeout <= 0 {
		return errors.New("--timeout must be more than zero")
	}
	if join := options.Join; join.Endpoint != "" && kubeconfig.WithScheme(join.Endpoint) == "" {
		return fmt.Errorf("--join %q is not HOST:PORT", join.Endpoint)
	} else if join.Endpoint == "" && (join.Token != "" || len(join.CAHashes) > 0) {
		return errors.New("--token and --discovery-token-ca-cert-hash need --join")
	}
	for flag, path := range map[string]*string{"--root": &options.Root, "--config": &options.KubeadmConfig} {
		if *path == "" {
			continue
		}
		info, err := os.Stat(*path)
		if err == nil {
			*path, err = filepath.Abs(*path)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		} else if info.IsDir() != (flag == "--root") {
			return fmt.Errorf("%s: %s is %s folder", flag, *path, map[bool]string{true: "a", false: "not a"}[info.IsDir()])
		}
	}
	if choice := options.Credentials; choice.Explicit() {
		if k := kubeconfig.Load(rootfs.FS{}, kubeconfig.Source{Paths: choice.Paths(), Context: choice.Context}); !k.Facts.OK() {
			return fmt.Errorf("%s: %s", k.Facts.Path, k.Facts.Error)
		}
	}
	return nil
}

func loadSnapshot(path string) (*facts.Snapshot, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	loaded, err := snapshot.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return loaded, nil
}

func checkNames() []string {
	var names []string
	for _, check := range checks.All() {
		if names = append(names, string(check.ID)); !slices.Contains(names, check.ID.Group()) {
			names = append(names, check.ID.Group())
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
		if !slices.Contains(all, name) {
			nearest := slices.MinFunc(all, func(a, b string) int { return distance(name, a) - distance(name, b) })
			return fmt.Errorf("there is no check or group %q. Did you mean %s? `kdoctor explain` lists them", name, nearest)
		}
	}
	return nil
}

// distance counts the edits between what was typed and a name, or the part after its dot.
func distance(typed, name string) int {
	if _, short, ok := strings.Cut(name, "."); ok && short == typed {
		return 0
	}
	row := make([]int, len(name)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(typed) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(name) {
			swap := diagonal + 1
			if typed[i] == name[j] {
				swap = diagonal
			}
			diagonal, row[j+1] = row[j+1], min(swap, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(name)]
}
