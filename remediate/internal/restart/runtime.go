package restart

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/conf"
	"kdoctor/internal/conf/containerd"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/sys/proc"
)

func (g Guard) checkRuntime(ctx context.Context) error {
	runtime := g.node().Runtime
	unit := runtime.Unit.Value
	name := runtime.Kind + ".service"
	var pending error
	if !runtime.CRI.OK() {
		pending = g.checkPendingManifests(name)
	}
	if !unit.Running() {
		return pending
	}
	if err := g.wouldStart(name, stopRuntime, finding.Any(checkid.RuntimeUnit, checkid.RuntimeCRI)); err != nil {
		return err
	}
	inConfig, err := g.changesOfRuntimeConfig(ctx)
	if err != nil {
		return err
	}
	changes := g.changesOfService(ctx, unit, runtime.Program.Path)
	return worst(pending, unseen(name, append(changes, inConfig...)))
}

// Validation returns the command with which a unit's program loads its configuration and exits, or nil.
func Validation(node *facts.Node, unit string) []string {
	runtime := node.Runtime
	// A wrapper might drop the arguments, and start a second daemon.
	if unit != facts.Containerd+".service" || !proc.IsNamed(runtime.Program.Path, facts.Containerd) {
		return nil
	}
	command := []string{runtime.Program.Path}
	if files := runtime.Config.Files; len(files) > 0 && files[0].Exists() {
		command = append(command, "--config", files[0].Path)
	}
	return append(command, "config", "dump")
}

func (g Guard) changesOfRuntimeConfig(ctx context.Context) ([]string, error) {
	runtime := g.node().Runtime
	var files []facts.File
	for _, file := range runtime.Config.Files {
		files = append(files, file.File)
	}
	changed := g.changedFiles(runtime.Unit.Value.Started, files...)
	validation := Validation(g.node(), runtime.Kind+".service")
	if validation == nil {
		return changed, nil
	}
	next, err := g.dump(ctx, validation...)
	if err != nil {
		return nil, fmt.Errorf("containerd would not load its configuration: %w. Fix that first", err)
	}
	if root, _ := next.Get("root").(string); g.usesOtherRoot(runtime.Unit.Value.PID, root) {
		return []string{"root is now " + root + ", so containerd would lose its images and containers"}, nil
	}
	// A file that is gone has no time, but its directory has.
	directoryChanged := len(files) > 0 && changedSince(g.fs().Stat(filepath.Dir(files[0].Path)), runtime.Unit.Value.Started)
	hasOwnEdit := slices.ContainsFunc(files, func(file facts.File) bool { return g.isOwn(file.Path) })
	switch {
	case hasOwnEdit && len(changed) == 0, !directoryChanged && len(changed) == 0:
		return nil, nil
	case runtime.CRI.OK():
		return g.compareWithRunning(ctx, next, len(changed) > 0)
	case slices.ContainsFunc(files, func(file facts.File) bool { return g.editOf(file.Path) != nil }):
		return changed, nil
	}
	return nil, nil // it serves no CRI, and the plan is to load the files that may bring that back
}

func (g Guard) dump(ctx context.Context, command ...string) (conf.TOML, error) {
	output, err := g.Target.Run(ctx, command...)
	if err != nil {
		return conf.TOML{}, err
	}
	return conf.ParseTOML(output)
}

// usesOtherRoot goes by the database that containerd has open, which also works without CRI.
func (g Guard) usesOtherRoot(pid int, root string) bool {
	const database = "/io.containerd.metadata.v1.bolt/meta.db"
	if _, overridden := conf.Flags(proc.Arguments(g.fs(), pid)).Get("root"); overridden {
		return false
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("%s/proc/%d/fd/*", g.Target.Root, pid))
	for _, descriptor := range descriptors {
		if path, _ := os.Readlink(descriptor); strings.HasSuffix(path, database) {
			open, _ := os.Stat(g.Target.Root + path)
			next, _ := os.Stat(g.Target.Root + root + database)
			return !os.SameFile(open, next)
		}
	}
	return false
}

// compareWithRunning names the keys in which containerd's own reading of its files differs from what it reports
// over CRI. If a file has changed, it also names those that are set, and that containerd does not report.
func (g Guard) compareWithRunning(ctx context.Context, next conf.TOML, fileChanged bool) ([]string, error) {
	runtime := g.node().Runtime
	defaults, err := g.dump(ctx, runtime.Program.Path, "config", "default")
	if err != nil {
		return nil, err
	}
	client, err := g.Target.Env.Runtime(runtime.Socket)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	status, err := client.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return nil, fmt.Errorf("containerd does not say which configuration it runs on: %w", err)
	}

	var changes []string
	for _, difference := range containerd.Compare(status.GetInfo()["config"], next, defaults) {
		switch {
		case slices.ContainsFunc(g.Settings, difference.Is):
		case difference.Reported:
			changes = append(changes, difference.Key+" differs from the running one")
		case fileChanged:
			changes = append(changes, difference.Key+" may differ, since its file changed and containerd does not report it")
		}
	}
	return changes, nil
}
