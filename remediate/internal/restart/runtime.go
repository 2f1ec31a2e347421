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
	"kdoctor/internal/sys/rootfs"
)

func (g Guard) checkRuntime(ctx context.Context) error {
	runtime := g.node().Runtime
	unit := runtime.Unit.Value
	name := g.runtimeUnit()
	var pending error
	if !runtime.CRI.OK() {
		pending = g.checkPendingManifests(name)
	}
	if unit.Running() {
		if err := g.wouldStart(name, stopRuntime, finding.Any(checkid.RuntimeUnit, checkid.RuntimeCRI)); err != nil {
			return err
		}
	}
	next, err := g.nextRuntimeConfig(ctx)
	if err != nil || !unit.Running() {
		return worst(err, pending)
	}
	inConfig, err := g.changesOfRuntimeConfig(ctx, next)
	changes := g.changesOfService(ctx, unit, runtime.Program.Path)
	return worst(err, pending, unseen(name, append(changes, inConfig...)))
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

// nextRuntimeConfig returns containerd's own reading of its files, or nil if there is none to be had.
func (g Guard) nextRuntimeConfig(ctx context.Context) (*conf.TOML, error) {
	validation := Validation(g.node(), g.runtimeUnit())
	if validation == nil {
		return nil, nil
	}
	next, err := g.dump(ctx, validation...)
	switch {
	case err == nil:
		return &next, nil
	case slices.Contains(g.Fixes, checkid.RuntimeConfig) && !g.isUndo(): // it is asked again after the repair
		return nil, nil
	}
	return nil, fmt.Errorf("containerd would not load its configuration: %w. Fix that first", err)
}

func (g Guard) changesOfRuntimeConfig(ctx context.Context, next *conf.TOML) ([]string, error) {
	runtime := g.node().Runtime
	unit := runtime.Unit.Value
	var files []facts.File
	for _, file := range runtime.Config.Files {
		files = append(files, file.File)
	}
	if next == nil {
		return g.changedFilesOrDirs(unit.Started, files, "/etc/"+runtime.Kind+"/"+runtime.Kind+".conf.d"), nil
	}
	if root, _ := next.Get("root").(string); g.usesOtherRoot(unit.PID, root) {
		return []string{"root is now " + root + ", so containerd would lose its images and containers"}, nil
	}

	changed := g.changedFiles(unit.Started, files...)
	untouched := len(changed) == 0 && len(g.changedDirs(unit.Started, g.containerdDirs(files)...)) == 0
	hasOwnEdit := slices.ContainsFunc(files, func(file facts.File) bool { return g.isOwn(file.Path) })
	switch {
	case untouched, hasOwnEdit && len(changed) == 0:
		return nil, nil
	case runtime.CRI.OK():
		return g.compareWithRunning(ctx, *next, len(changed) > 0)
	case slices.ContainsFunc(files, func(file facts.File) bool { return g.editOf(file.Path) != nil }):
		return changed, nil
	}
	return nil, nil // it serves no CRI, and the plan is to load the files that may bring that back
}

// containerdDirs returns where containerd looks for files. One that is gone has no time, but its directory has.
func (g Guard) containerdDirs(files []facts.File) []string {
	dirs := []string{"/etc/containerd/conf.d"} // the default import of containerd 2.2
	for _, file := range files {
		dir := filepath.Dir(file.Path)
		dirs = append(dirs, dir)
		data, _ := g.fs().Read(file.Path)
		doc, _ := conf.ParseTOML(data) // containerd has just accepted it
		for _, pattern := range doc.Strings("imports") {
			dirs = append(dirs, filepath.Dir(rootfs.Absolute(dir, pattern)))
		}
	}
	return dirs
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

	flags := conf.Flags(proc.Arguments(g.fs(), runtime.Unit.Value.PID))
	var changes []string
	for _, difference := range containerd.Compare(status.GetInfo()["config"], flags, next, defaults) {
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
