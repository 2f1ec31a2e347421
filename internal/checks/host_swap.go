package checks

import (
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

func hostSwap() Check {
	return Check{
		ID: checkid.HostSwap, Title: "Swap is off, or the kubelet allows it", run: judgeSwap,
		Means: `The kubelet refuses to start while swap is on, unless failSwapOn is false. Swap that was only turned off by
			hand comes back at the next boot, and the node then stays down.`,
		Proof: `/proc/swaps against failSwapOn; for the next boot, fstab, enabled swap units and zram-generator.`,
		ByHand: `Run swapoff -a. Add noauto to the swap lines of /etc/fstab, and mask swap units. Do not just comment the
			lines out: systemd then turns on swap partitions by itself.`,
	}
}

func judgeSwap(v *view) []finding.Finding {
	machine, setting := v.Node.Machine, v.kubelet("failSwapOn")
	switch {
	case setting.Value == "false":
		return one(pass("swap", "The kubelet allows swap").At(setting, "failSwapOn: false"))
	case v.Live() && !machine.Swap.OK():
		return one(unread("/proc/swaps", machine.Swap.Outcome))
	case len(machine.Swap.Value) == 0 && len(machine.SwapAtBoot) == 0:
		return one(pass("swap", "Swap is off, and stays off after a reboot"))
	case !v.knowsKubeletConfig():
		return one(skip("swap", "Whether the kubelet allows swap is not known without its configuration"))
	}
	f := warn("swap", "Swap comes on at the next boot, and the kubelet will then refuse to start")
	if len(machine.Swap.Value) > 0 {
		f = failIf(!v.kubeletWorks(), "swap", "Swap is on, and the kubelet refuses to start with it")
	}
	var used int64
	for _, area := range machine.Swap.Value {
		f, used = f.See("/proc/swaps", "%s is active, %s in use", area.Device, size(area.UsedBytes)), used+area.UsedBytes
	}
	for _, source := range machine.SwapAtBoot {
		f = f.At(source.Setting, "turns on %s at boot", source.Value)
	}
	return one(f.With(v.misspelt("failSwapOn")...).Advise("Turn swap off for good, or set failSwapOn: false in the kubelet's configuration.").
		Mend(remedy.Repair("Turn swap off, now and at boot", remedy.DisableSwap{}).ChoiceIf(used > machine.AvailableBytes*3/4 || v.misspelt("failSwapOn") != nil)))
}
