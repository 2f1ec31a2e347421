package restart

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
)

// process is a control plane component as /proc shows it, which needs no runtime.
type process struct {
	pid       int
	started   time.Time
	arguments facts.Settings
}

func (p process) flag(name string) string { return conf.Flags(p.arguments).Value(name) }

// findProcess looks only at pods on the host's network. Other pods and systemd may run the same programs.
func (g Guard) findProcess(program string) (process, bool) {
	const maxNameLength = 15 // of /proc/PID/comm
	network := func(pid string) string {
		namespace, _ := os.Readlink(g.Target.Root + "/proc/" + pid + "/ns/net")
		return namespace
	}
	entries, _ := os.ReadDir(g.Target.Root + "/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || g.fs().Text(fmt.Sprintf("/proc/%d/comm", pid)) != program[:min(len(program), maxNameLength)] {
			continue
		}
		inPod := strings.Contains(g.fs().Text(fmt.Sprintf("/proc/%d/cgroup", pid)), "kubepods")
		if inPod && network(entry.Name()) == network("self") {
			return process{pid: pid, started: proc.StartTime(g.fs(), pid), arguments: proc.Arguments(g.fs(), pid)}, true
		}
	}
	return process{}, false
}

// differsFromManifest takes a manifest that was only renamed or given another mode for unchanged, as long as its
// flags are the running ones.
func (g Guard) differsFromManifest(running process, manifest *facts.Manifest) bool {
	if !changedSince(manifest.File, running.started) {
		return false
	}
	sameFlag := func(a, b facts.Setting) bool { return a.Name == b.Name && a.Value == b.Value }
	return manifest.Modified.After(running.started) || !slices.EqualFunc(conf.Flags(running.arguments), manifest.Flags, sameFlag)
}
