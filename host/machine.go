// Package host reads the machine: kernel, network, resolver, systemd, the runtime and CNI.
package host

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
)

// Reader reads one machine, or the files of one below a folder.
type Reader struct {
	FS     rootfs.FS
	Dialer probe.Dialer
	Bus    *systemd.Bus // without one, each question opens its own
}

// Live reports whether there is a running system to ask.
func (r Reader) Live() bool { return r.FS.Root == "" }

// Machine reads the hardware and the basics of the system.
func (r Reader) Machine() facts.Machine {
	machine := facts.Machine{Hostname: r.FS.Text("/etc/hostname"), SwapAtBoot: r.swapAtBoot()}
	if !r.Live() {
		return machine
	}
	machine.Hostname = r.FS.Text("/proc/sys/kernel/hostname")
	machine.Architecture, machine.CPUs = runtime.GOARCH, runtime.NumCPU()
	machine.KernelRelease = r.FS.Text("/proc/sys/kernel/osrelease")
	machine.BootID = r.FS.Text("/proc/sys/kernel/random/boot_id")
	machine.SystemUUID = r.FS.Text("/sys/class/dmi/id/product_uuid")
	if id := r.FS.Text("/etc/machine-id"); id != "" { // systemd asks that it be kept to the machine
		machine.MachineID = fmt.Sprintf("%.8x", sha256.Sum256([]byte("kdoctor"+id)))
	}
	machine.Booted = proc.StartTime(r.FS, 1)
	for line := range strings.Lines(r.FS.Text("/proc/meminfo")) {
		if fields := strings.Fields(line); len(fields) > 1 {
			kib, _ := strconv.ParseInt(fields[1], 10, 64)
			switch fields[0] {
			case "MemTotal:":
				machine.MemoryBytes = kib << 10
			case "MemAvailable:":
				machine.AvailableBytes = kib << 10
			}
		}
	}
	machine.Cgroups, machine.Swap = r.cgroups(), r.swap()
	for _, tool := range []string{"mount", "nsenter", "losetup", "cp", "conntrack", "iptables", "crictl"} {
		if r.FS.Which(tool) == "" {
			machine.MissingTools = append(machine.MissingTools, tool)
		}
	}
	return machine
}

func (r Reader) cgroups() facts.Fact[facts.Cgroups] {
	if data, file := r.FS.Read("/sys/fs/cgroup/cgroup.controllers"); file.OK() {
		return facts.Known(facts.Cgroups{Version: 2, Controllers: strings.Fields(string(data))})
	}
	data, file := r.FS.Read("/proc/self/cgroup")
	cgroups := facts.Cgroups{Version: 1}
	for _, line := range conf.Lines(data) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[1] != "" {
			cgroups.Controllers = append(cgroups.Controllers, strings.Split(fields[1], ",")...)
		}
	}
	return facts.Fact[facts.Cgroups]{Outcome: file.Outcome, Value: cgroups}
}
