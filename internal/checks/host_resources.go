package checks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
)

func hostCgroups() Check {
	return Check{
		ID: checkid.HostCgroups, Title: "The cgroups suit the kubelet", needs: live, run: judgeCgroups,
		Means:  `The kubelet needs the cpu, cpuset, memory and pids controllers, and from 1.35 refuses cgroup v1 unless failCgroupV1 is false.`,
		Proof:  `cgroup.controllers, or /proc/self/cgroup under cgroup v1, against the kubelet's version.`,
		ByHand: `Add systemd.unified_cgroup_hierarchy=1 to the kernel's command line (on a Raspberry Pi also cgroup_enable=memory), and reboot.`,
	}
}

func judgeCgroups(v *view) []finding.Finding {
	cgroups := v.Node.Machine.Cgroups
	if !cgroups.OK() {
		return one(unread("cgroups", cgroups.Outcome))
	}
	missing := only([]string{"cpu", "cpuset", "memory", "pids"}, func(name string) bool { return !slices.Contains(cgroups.Value.Controllers, name) })
	if len(missing) > 0 && !v.kubeletWorks() {
		return one(fail("cgroups", "The kernel offers no %s cgroup", list(missing)).See("/sys/fs/cgroup", "has only %s", strings.Join(cgroups.Value.Controllers, " ")).
			Advise("Add cgroup_enable=%s to the kernel's command line, and reboot.", missing[0]))
	}
	setting := v.kubelet("failCgroupV1")
	if refuses := setting.Value == "true" || setting.Value == "" && v.minor() >= release.CgroupV1RefusedFrom; cgroups.Value.Version == 1 && refuses && v.knowsKubeletConfig() {
		return one(failIf(!v.kubeletWorks(), "cgroups", "This machine uses cgroup v1, which the kubelet refuses").At(setting, "failCgroupV1: true").
			Advise("Boot with systemd.unified_cgroup_hierarchy=1. Until then, failCgroupV1: false in the kubelet's configuration lets it run."))
	}
	return one(pass("cgroups", "cgroup v%d, with the controllers that the kubelet needs", cgroups.Value.Version))
}

func hostResources() Check {
	return Check{
		ID: checkid.HostResources, Title: "There are enough CPUs and memory", needs: live, run: judgeResources,
		Means:  `kubeadm wants 2 CPUs and 1700 MiB for a control plane. Below the eviction threshold for memory the kubelet evicts pods.`,
		Proof:  `The CPU count and /proc/meminfo against kubeadm's minimum and the kubelet's evictionHard.`,
		ByHand: `Give the machine more, or stop what uses the memory.`,
	}
}

func judgeResources(v *view) []finding.Finding {
	const leastCPUs, leastMemory = 2, 1700 << 20 // kubeadm's preflight
	machine := v.Node.Machine
	has := count(machine.CPUs, "CPU") + " and " + size(machine.MemoryBytes)
	limit, setting := v.threshold("memory.available", "100Mi", machine.MemoryBytes)
	switch small := machine.CPUs < leastCPUs || machine.MemoryBytes < leastMemory; {
	case machine.MemoryBytes == 0:
		return one(unread("/proc/meminfo", facts.Outcome{}))
	case machine.AvailableBytes < limit:
		return one(fail("memory", "Free memory is under the kubelet's eviction threshold").See("/proc/meminfo", "%s available", size(machine.AvailableBytes)).
			At(setting, "evictionHard memory.available: %s", setting.Value).Advise("Free some memory, or correct the threshold."))
	case small && !v.Node.Initialized() && !v.joinsAsWorker():
		return one(failIf(v.Intent.Config != nil, "size", "With %s this machine is too small for a control plane", has).
			See("kubeadm init", "needs 2 CPUs and 1700 MiB").Advise("Give it more, or use it as a worker."))
	}
	return one(pass("size", "%s, of which %s available", has, size(machine.AvailableBytes)))
}

// threshold returns an eviction limit. Setting any limit switches the defaults of the others off.
func (v *view) threshold(signal, standard string, total int64) (int64, facts.Setting) {
	settings := v.Node.Kubelet.Settings
	setting, _ := settings.Get("evictionHard." + signal)
	if !slices.ContainsFunc(settings, func(s facts.Setting) bool { return strings.HasPrefix(s.Name, "evictionHard.") }) || settings.Value("mergeDefaultEvictionSettings") == "true" {
		setting.Value = cmp.Or(setting.Value, standard)
	}
	if flag, ok := settings.Get("eviction-hard"); ok {
		_, rest, _ := strings.Cut(flag.Value, signal+"<")
		setting = flag
		setting.Value, _, _ = strings.Cut(rest, ",")
	}
	if number, ok := strings.CutSuffix(setting.Value, "%"); ok && number != "100" { // 100% means off
		percent, _ := strconv.ParseFloat(number, 64)
		return int64(percent / 100 * float64(total)), setting
	}
	quantity, _ := resource.ParseQuantity(setting.Value)
	return quantity.Value(), setting
}

func hostDisk() Check {
	return Check{
		ID: checkid.HostDisk, Title: "There is disk space above the eviction thresholds", needs: live, run: judgeDisk,
		Means:  `Under a threshold the kubelet evicts pods, deletes images and taints the node. Removing the taint does not help.`,
		Proof:  `Free bytes and inodes of the kubelet's folder and the runtime's image store, against evictionHard.`,
		ByHand: `Free or grow the disk. Do not prune images on a machine that cannot pull them again. The condition clears five minutes later.`,
	}
}

func judgeDisk(v *view) []finding.Finding {
	low := fail("disk", "Free disk space is under the kubelet's eviction threshold")
	var free []string
	for _, disk := range v.Node.Machine.Disks {
		free = append(free, size(disk.FreeBytes)+" for "+disk.Path)
		if limit, setting := v.threshold(disk.Signal+".available", pick(disk.Signal == "nodefs", "10%", "15%"), disk.Bytes); disk.FreeBytes < limit {
			low = low.See(disk.Path, "%s free of %s", size(disk.FreeBytes), size(disk.Bytes)).At(setting, "evictionHard %s.available: %s", disk.Signal, setting.Value)
		}
		if limit, setting := v.threshold(disk.Signal+".inodesFree", "5%", disk.Inodes); disk.Inodes > 0 && disk.FreeInodes < limit {
			low = low.See(disk.Path, "%d inodes free of %d", disk.FreeInodes, disk.Inodes).At(setting, "evictionHard %s.inodesFree: %s", disk.Signal, setting.Value)
		}
	}
	if len(low.Evidence) > 0 && v.knowsKubeletConfig() {
		return one(low.Advise("Free or grow the disk. Do not prune images that the node cannot pull again."))
	}
	return one(pass("disk", "Free: %s", list(free)))
}
