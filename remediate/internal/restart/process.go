package restart

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
)

// changesOfService compares a unit's running process with the one that systemd would start now.
// It names what differs, and never a value, which may be a secret.
func (g Guard) changesOfService(ctx context.Context, unit facts.Unit, program string) []string {
	running := proc.Arguments(g.fs(), unit.PID)
	if len(running) == 0 {
		return nil
	}
	next := systemd.ReadService(g.fs(), unit.Name)
	dropInDirs := systemd.Dirs("systemd/system/" + unit.Name + ".d")
	changes := g.changedBinary(unit.PID, program)

	// Behind a wrapper, or after this run's own edit, only the files' times can tell.
	startsItDirectly := len(next.Command) > 0 && filepath.Base(next.Command[0].Value) == filepath.Base(running[0].Value)
	hasOwnEdit := slices.ContainsFunc(next.Files, func(file facts.File) bool { return g.isOwn(file.Path) })
	if !startsItDirectly || hasOwnEdit {
		return append(changes, g.changedFilesOrDirs(unit.Started, next.Files, dropInDirs...)...)
	}

	changes = append(changes, g.changedFlags(running, next.Command)...)
	changes = append(changes, g.changedVariables(ctx, unit.PID, next.Environment)...)
	// Those two cover all that an environment file can do. A unit file can do much more.
	unitFiles := slices.DeleteFunc(next.Files, func(file facts.File) bool {
		return slices.Contains(next.EnvironmentFiles, file.Path)
	})
	return append(changes, g.changedFilesOrDirs(unit.Started, unitFiles, dropInDirs...)...)
}

// changedBinary finds an upgrade that was installed, but not started.
func (g Guard) changedBinary(pid int, program string) []string {
	running, err := os.Readlink(fmt.Sprintf("%s/proc/%d/exe", g.Target.Root, pid))
	if err != nil {
		return nil
	}
	if path, deleted := strings.CutSuffix(running, " (deleted)"); deleted {
		return []string{path + " was replaced after it started"}
	}
	installed, err := filepath.EvalSymlinks(g.Target.Root + program)
	isSameProgram := proc.IsNamed(running, filepath.Base(program)) // and not a wrapper that stays
	if err == nil && isSameProgram && installed != g.Target.Root+running {
		return []string{program + " is no longer " + running + ", which it runs"}
	}
	return nil
}

func (g Guard) changedFlags(running, next facts.Settings) []string {
	before := argumentsByFlag(running[1:])
	after := argumentsByFlag(next[1:])
	var changes []string
	for _, name := range allKeys(before, after) {
		if !slices.Equal(before[name], after[name]) && !g.isMeant(name) {
			changes = append(changes, "the flag --"+name+" differs from the running one")
		}
	}
	return changes
}

// argumentsByFlag gives each word to the flag before it. Unlike conf.Flags it masks nothing.
func argumentsByFlag(words facts.Settings) map[string][]string {
	byFlag := map[string][]string{}
	flag := ""
	for _, word := range words {
		if strings.HasPrefix(word.Value, "-") {
			flag, _, _ = strings.Cut(strings.TrimLeft(word.Value, "-"), "=")
			flag = strings.ReplaceAll(flag, "_", "-")
		}
		if word.Value != "" { // proc.Arguments drops empty words
			byFlag[flag] = append(byFlag[flag], word.Value)
		}
	}
	return byFlag
}

func allKeys[V any](a, b map[string]V) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.Sorted(maps.Keys(both))
}

func (g Guard) changedVariables(ctx context.Context, pid int, next facts.Settings) []string {
	running, file := proc.Environment(g.fs(), pid)
	if !file.OK() {
		return nil
	}
	var changes []string
	for _, variable := range slices.Concat(next, running) {
		name := variable.Name
		_, setByUnit := next.Get(name)
		// The kubelet's variables are only its flags, which are compared one by one.
		holdsFlags := strings.HasPrefix(name, "KUBELET_") && strings.HasSuffix(name, "_ARGS")
		if holdsFlags || g.isMeant(name) || running.Value(name) == next.Value(name) {
			continue
		}
		change := "the variable " + name + " differs from the running one"
		if (setByUnit || g.losesProxy(ctx, variable)) && !slices.Contains(changes, change) {
			changes = append(changes, change)
		}
	}
	return changes
}

// losesProxy takes a variable that the unit does not set. Most such come from systemd itself.
func (g Guard) losesProxy(ctx context.Context, variable facts.Setting) bool {
	if !strings.HasSuffix(strings.ToUpper(variable.Name), "_PROXY") {
		return false
	}
	defaults, _ := g.Target.Run(ctx, "systemctl", "show-environment") // without them it counts as lost
	return !strings.Contains("\n"+string(defaults), "\n"+variable.Name+"=")
}
