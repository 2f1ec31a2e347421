package node

import (
	"kdoctor/checks/internal/check"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func HostSwap() check.Check {
	return check.Check{
		ID: checkid.HostSwap, Title: "Swap is off, or the kubelet allows it", Run: judgeSwap,
		Description: `The kubelet refuses to start while swap is on, unless failSwapOn is false. Swap that was only turned off by
			hand comes back at the next boot, and the node then stays down.`,
		Method: `/proc/swaps against failSwapOn; for the next boot, fstab, enabled swap units and zram-generator.`,
		ManualFix: `Run swapoff -a. Add noauto to the swap lines of /etc/fstab, and mask swap units. Do not just comment the
			lines out: systemd then turns on swap partitions by itself.`,
	}
}

func judgeSwap(v *check.View) []finding.Finding {
	machine, setting := v.Node.Machine, v.KubeletSetting("failSwapOn")
	switch {
	case setting.Value == "false":
		return check.Single(check.Pass("swap", "The kubelet allows swap").SettingEvidencef(setting, "failSwapOn: false"))
	case v.Live() && !machine.Swap.OK():
		return check.Single(check.UnknownFile("/proc/swaps", machine.Swap.Outcome))
	case len(machine.Swap.Value) == 0 && len(machine.SwapAtBoot) == 0:
		return check.Single(check.Pass("swap", "Swap is off, and stays off after a reboot"))
	case !v.KnowsKubeletConfig():
		return check.Single(check.Skip("swap", "Whether the kubelet allows swap is not known without its configuration"))
	}
	f := check.Warn("swap", "Swap comes on at the next boot, and the kubelet will then refuse to start")
	if len(machine.Swap.Value) > 0 {
		f = check.FailIf(!v.KubeletWorks(), "swap", "Swap is on, and the kubelet refuses to start with it")
	}
	var used int64
	for _, area := range machine.Swap.Value {
		f, used = f.Evidencef("/proc/swaps", "%s is active, %s in use", area.Device, check.FormatBytes(area.UsedBytes)), used+area.UsedBytes
	}
	for _, source := range machine.SwapAtBoot {
		f = f.SettingEvidencef(source.Setting, "turns on %s at boot", source.Value)
	}
	return check.Single(f.WithEvidence(v.Misspelled("failSwapOn")...).Advise("Turn swap off for good, or set failSwapOn: false in the kubelet's configuration.").
		WithFix(remedy.Repair("Turn swap off, now and at boot", remedy.DisableSwap{}).OptInIf(used > machine.AvailableBytes*3/4 || v.Misspelled("failSwapOn") != nil)))
}
