package node

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
)

func HostCgroups() check.Check {
	return check.Check{
		ID: checkid.HostCgroups, Title: "The cgroups suit the kubelet", Needs: check.NeedsLive, Run: judgeCgroups,
		Description: `The kubelet needs the cpu, cpuset, memory and pids controllers, and from 1.35 refuses cgroup v1 unless failCgroupV1 is false.`,
		Method:      `cgroup.controllers, or /proc/self/cgroup under cgroup v1, against the kubelet's version.`,
		ManualFix:   `Add systemd.unified_cgroup_hierarchy=1 to the kernel's command line (on a Raspberry Pi also cgroup_enable=memory), and reboot.`,
	}
}

func judgeCgroups(v *check.View) []finding.Finding {
	cgroups := v.Node.Machine.Cgroups
	if !cgroups.OK() {
		return check.Single(check.UnknownFile("cgroups", cgroups.Outcome))
	}
	missing := check.Filter([]string{"cpu", "cpuset", "memory", "pids"}, func(name string) bool { return !slices.Contains(cgroups.Value.Controllers, name) })
	if len(missing) > 0 && !v.KubeletWorks() {
		return check.Single(check.Fail("cgroups", "The kernel offers no %s cgroup", check.JoinNames(missing)).Evidencef("/sys/fs/cgroup", "has only %s", strings.Join(cgroups.Value.Controllers, " ")).
			Advise("Add cgroup_enable=%s to the kernel's command line, and reboot.", missing[0]))
	}
	setting := v.KubeletSetting("failCgroupV1")
	if refuses := setting.Value == "true" || setting.Value == "" && v.Minor() >= release.CgroupV1RefusedFrom; cgroups.Value.Version == 1 && refuses && v.KnowsKubeletConfig() {
		return check.Single(check.FailIf(!v.KubeletWorks(), "cgroups", "This machine uses cgroup v1, which the kubelet refuses").SettingEvidencef(setting, "failCgroupV1: true").
			Advise("Boot with systemd.unified_cgroup_hierarchy=1. Until then, failCgroupV1: false in the kubelet's configuration lets it run."))
	}
	return check.Single(check.Pass("cgroups", "cgroup v%d, with the controllers that the kubelet needs", cgroups.Value.Version))
}

func HostResources() check.Check {
	return check.Check{
		ID: checkid.HostResources, Title: "There are enough CPUs and memory", Needs: check.NeedsLive, Run: judgeResources,
		Description: `kubeadm wants 2 CPUs and 1700 MiB for a control plane. Below the eviction threshold for memory the kubelet evicts pods.`,
		Method:      `The CPU count and /proc/meminfo against kubeadm's minimum and the kubelet's evictionHard.`,
		ManualFix:   `Give the machine more, or stop what uses the memory.`,
	}
}

func judgeResources(v *check.View) []finding.Finding {
	const leastCPUs, leastMemory = 2, 1700 << 20 // kubeadm's preflight
	machine := v.Node.Machine
	has := check.CountOf(machine.CPUs, "CPU") + " and " + check.FormatBytes(machine.MemoryBytes)
	limit, setting := threshold(v, "memory.available", "100Mi", machine.MemoryBytes)
	switch small := machine.CPUs < leastCPUs || machine.MemoryBytes < leastMemory; {
	case machine.MemoryBytes == 0:
		return check.Single(check.UnknownFile("/proc/meminfo", facts.Outcome{}))
	case machine.AvailableBytes < limit:
		return check.Single(check.Fail("memory", "Free memory is under the kubelet's eviction threshold").Evidencef("/proc/meminfo", "%s available", check.FormatBytes(machine.AvailableBytes)).
			SettingEvidencef(setting, "evictionHard memory.available: %s", setting.Value).Advise("Free some memory, or correct the threshold."))
	case small && !v.Node.Initialized() && !v.JoinsAsWorker():
		return check.Single(check.FailIf(v.Intent.Config != nil, "size", "With %s this machine is too small for a control plane", has).
			Evidencef("kubeadm init", "needs 2 CPUs and 1700 MiB").Advise("Give it more, or use it as a worker."))
	}
	return check.Single(check.Pass("size", "%s, of which %s available", has, check.FormatBytes(machine.AvailableBytes)))
}

// threshold returns an eviction limit. Setting any limit switches the defaults of the others off.
func threshold(v *check.View, signal, standard string, total int64) (int64, facts.Setting) {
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

func HostDisk() check.Check {
	return check.Check{
		ID: checkid.HostDisk, Title: "There is disk space above the eviction thresholds", Needs: check.NeedsLive, Run: judgeDisk,
		Description: `Under a threshold the kubelet evicts pods, deletes images and taints the node. Removing the taint does not help.`,
		Method:      `Free bytes and inodes of the kubelet's folder and the runtime's image store, against evictionHard.`,
		ManualFix:   `Free or grow the disk. Do not prune images on a machine that cannot pull them again. The condition clears five minutes later.`,
	}
}

func judgeDisk(v *check.View) []finding.Finding {
	low := check.Fail("disk", "Free disk space is under the kubelet's eviction threshold")
	var free []string
	for _, disk := range v.Node.Machine.Disks {
		free = append(free, check.FormatBytes(disk.FreeBytes)+" for "+disk.Path)
		if limit, setting := threshold(v, disk.Signal+".available", check.Pick(disk.Signal == "nodefs", "10%", "15%"), disk.Bytes); disk.FreeBytes < limit {
			low = low.Evidencef(disk.Path, "%s free of %s", check.FormatBytes(disk.FreeBytes), check.FormatBytes(disk.Bytes)).SettingEvidencef(setting, "evictionHard %s.available: %s", disk.Signal, setting.Value)
		}
		if limit, setting := threshold(v, disk.Signal+".inodesFree", "5%", disk.Inodes); disk.Inodes > 0 && disk.FreeInodes < limit {
			low = low.Evidencef(disk.Path, "%d inodes free of %d", disk.FreeInodes, disk.Inodes).SettingEvidencef(setting, "evictionHard %s.inodesFree: %s", disk.Signal, setting.Value)
		}
	}
	if len(low.Evidence) > 0 && v.KnowsKubeletConfig() {
		return check.Single(low.Advise("Free or grow the disk. Do not prune images that the node cannot pull again."))
	}
	return check.Single(check.Pass("disk", "Free: %s", check.JoinNames(free)))
}
