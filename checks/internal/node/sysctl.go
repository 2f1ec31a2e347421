package node

import (
	"cmp"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

const (
	bridgeIPv4 = "net.bridge.bridge-nf-call-iptables"
	bridgeIPv6 = "net.bridge.bridge-nf-call-ip6tables"
)

func ModuleNetfilter() check.Check {
	return check.Check{
		ID: checkid.ModuleBrNetfilter, Title: "br_netfilter is loaded, now and at boot", Run: judgeNetfilter,
		Description: `Without it, packets between pods on one bridge skip kube-proxy's rules, so Services and DNS fail, and flannel
			does not start. Calico and Cilium do not need it. kubeadm stopped checking this in 1.30.`,
		Method:    `/proc/sys/net/bridge exists, which also covers a built-in module; modules-load.d names it and modprobe.d does not forbid it.`,
		ManualFix: `modprobe br_netfilter, and put that name in a file in /etc/modules-load.d.`,
	}
}

func judgeNetfilter(v *check.View) []finding.Finding {
	const name = "br_netfilter"
	module, network := v.Node.Kernel.Netfilter, v.PodNetwork()
	fix := remedy.Repair("Load br_netfilter, now and at boot", remedy.LoadModule{Name: name},
		remedy.SetSysctl{Key: bridgeIPv4, Value: "1"}, remedy.SetSysctl{Key: bridgeIPv6, Value: "1"})
	var f finding.Finding
	switch {
	case network.Routed:
		return check.Single(check.Pass(name, "%s does not need br_netfilter", check.Capitalize(network.Name)))
	case module.BuiltIn:
		return check.Single(check.Pass(name, "br_netfilter is built into the kernel"))
	case module.Present.OK() && !module.Present.Value:
		f = check.FailIf(network.Bridged, name, "br_netfilter is not loaded").Evidencef("/proc/sys/net/bridge", "does not exist").WithEvidence(network.NeedsIt()...)
		if module.Unavailable {
			return check.Single(f.Evidencef("/lib/modules/"+v.Node.Machine.KernelRelease, "has no such module").Advise("Install this kernel's extra modules, or reboot into the kernel that is installed."))
		}
	case module.LoadedBy == nil && v.OutsideRoot("/usr/lib/modules"):
		return check.Single(check.Skip(name, "Whether br_netfilter is built in is not known without the kernel's files"))
	case module.LoadedBy == nil:
		f = check.Warn(name, "br_netfilter is not loaded after a reboot").Evidencef("/etc/modules-load.d", "no file names it")
	case module.Blacklisted != nil:
		f = check.Warn(name, "br_netfilter is not loaded after a reboot")
	default:
		return check.Single(check.Pass(name, "br_netfilter is loaded").SettingEvidencef(*module.LoadedBy, "loads it at boot"))
	}
	if module.Blacklisted != nil {
		return check.Single(f.SettingEvidencef(*module.Blacklisted, "%s", module.Blacklisted.Value).Advise("Somebody forbade the module. Remove that line, then run kdoctor fix module.br-netfilter."))
	}
	return check.Single(f.Advise("Load it, and list it in /etc/modules-load.d.").WithFix(fix))
}

func SysctlBridge() check.Check {
	return check.Check{
		ID: checkid.SysctlBridgeNFCall, Title: "Bridged traffic passes through iptables", Run: judgeBridge,
		Description: `With a bridge-based pod network, replies between pods on one node skip kube-proxy's rules unless
			bridge-nf-call-iptables is 1, and Services and DNS fail. The ip6tables key matters only if pods have IPv6.`,
		Method:    `The value in /proc/sys, and the last assignment among the files that systemd-sysctl and sysctl --system apply.`,
		ManualFix: `Set both keys to 1 in a file in /etc/sysctl.d that sorts last, then run sysctl --system.`,
	}
}

func judgeBridge(v *check.View) []finding.Finding {
	network := v.PodNetwork()
	switch module := v.Node.Kernel.Netfilter.Present; {
	case network.Routed:
		return check.Single(check.Pass(bridgeIPv4, "%s uses no bridge", check.Capitalize(network.Name)))
	case module.OK() && !module.Value:
		return check.Single(check.Skip(bridgeIPv4, "The keys do not exist while br_netfilter is not loaded"))
	}
	ipv4, ipv6 := v.PodFamilies()
	f := checkSysctl(v, bridgeIPv4, "1", network.Bridged && ipv4)
	if other := checkSysctl(v, bridgeIPv6, "1", network.Bridged); ipv6 && f.Status != finding.Fail && other.IsProblem() {
		f = other
	}
	if !f.IsProblem() {
		return check.Single(f.Evidencef(bridgeIPv6, "is %s", cmp.Or(v.Node.Kernel.Sysctls[bridgeIPv6].Live.Value, "not known")))
	}
	return check.Single(f.WithEvidence(network.NeedsIt()...).WithFix(remedy.Repair("Pass bridged traffic through iptables, now and at boot",
		remedy.SetSysctl{Key: bridgeIPv4, Value: "1"}, remedy.SetSysctl{Key: bridgeIPv6, Value: "1"})))
}

func SysctlForward() check.Check {
	return check.Check{
		ID: checkid.SysctlIPForward, Title: "The kernel forwards packets", Run: judgeForward,
		Description: `Without forwarding, pods reach nothing beyond their own node, and kubeadm init and join stop in their preflight.`,
		Method:      `The value in /proc/sys for each address family that pods use, and the last assignment among the files applied at boot.`,
		ManualFix:   `Set net.ipv4.ip_forward = 1 in a file in /etc/sysctl.d that sorts last, then run sysctl --system.`,
	}
}

func judgeForward(v *check.View) []finding.Finding {
	network := v.PodNetwork()
	needed := v.Node.Stage == facts.StageUninitialized || v.Node.Initialized() && network.Name != "" && network.Name != "cilium"
	var findings []finding.Finding
	ipv4, ipv6 := v.PodFamilies()
	for i, key := range []string{"net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"} {
		if []bool{ipv4, ipv6}[i] {
			// Cilium turns it on by itself whenever it starts.
			f := checkSysctl(v, key, check.Pick(network.Name == "cilium", "1", "0"), needed)
			if f.IsProblem() {
				f = f.WithFix(remedy.Repair("Turn on IP forwarding, now and at boot", remedy.SetSysctl{Key: key, Value: "1"}))
			}
			if i == 1 && f.IsProblem() && slices.ContainsFunc(v.Node.Network.Value.Routes, func(r facts.Route) bool { return r.Gateway.Is6() && r.Gateway.IsLinkLocalUnicast() }) {
				f = f.WithFix(f.Remedy.OptInIf(true).WithNote("With forwarding on, the kernel drops routes learnt from routers. Set accept_ra = 2 on the uplink first."))
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// checkSysctl wants a key to be 1 now, after a reboot and after sysctl --system.
func checkSysctl(v *check.View, key, unset string, needed bool) finding.Finding {
	sysctl := v.Node.Kernel.Sysctls[key]
	last := func(assignments facts.Settings) string {
		if len(assignments) == 0 {
			return unset
		}
		return assignments[len(assignments)-1].Value
	}
	deciding, when := sysctl.Boot, "a reboot"
	if last(sysctl.Reload) == "0" && last(deciding) != "0" {
		deciding, when = sysctl.Reload, "sysctl --system"
	}
	var f finding.Finding
	switch {
	case v.Live() && !sysctl.Live.OK():
		return check.UnknownFile(key, sysctl.Live.Outcome)
	case sysctl.Live.Value == "0":
		f = check.FailIf(needed, key, "%s is 0", key).Evidencef("/proc/sys", "%s = 0", key)
	case len(v.Node.Kernel.Unread) > 0:
		file := v.Node.Kernel.Unread[0]
		f = check.UnknownFile(file.Path, file.Outcome)
		f.Subject = key
		return f
	case last(deciding) != "0":
		f = check.Pass(key, "%s is 1%s", key, check.Pick(v.Live(), ", also after a reboot", " after a reboot"))
	case v.Live():
		f = check.Warn(key, "%s is 1 now, but 0 after %s", key, when)
	default:
		f = check.Warn(key, "%s is 0 after %s", key, when)
	}
	if f.IsProblem() {
		f = f.Advise("Set it to 1, in a file that sorts after all others in /etc/sysctl.d.")
	}
	if len(deciding) == 0 {
		return f.Evidencef("/etc/sysctl.d", "no file that is read at boot sets it, so it starts as %s", unset)
	}
	winner := deciding[len(deciding)-1]
	for _, loser := range slices.Backward(deciding) {
		if loser.Value != winner.Value {
			return f.SettingEvidencef(winner, "sets %s, and overrides %s:%d", winner.Value, loser.Source, loser.Line)
		}
	}
	return f.SettingEvidencef(winner, "sets %s%s", winner.Value, check.Pick(f.IsProblem() && winner.Value != "0", ", so it was changed after boot", ""))
}

func SysctlKernelDefaults() check.Check {
	return check.Check{
		ID: checkid.SysctlKernelDefaults, Title: "The kernel has the values that protectKernelDefaults insists on", Needs: check.NeedsLive, Run: judgeKernelDefaults,
		Description: `With protectKernelDefaults the kubelet does not set six sysctls itself, and refuses to start unless they have its values.`,
		Method:      `Those six keys in /proc/sys.`,
		ManualFix:   `Set them in /etc/sysctl.d. Two of them make the machine reboot after a kernel fault.`,
	}
}

func judgeKernelDefaults(v *check.View) []finding.Finding {
	setting := v.KubeletSetting("protectKernelDefaults")
	if setting.Value != "true" {
		return check.Single(check.Skip("", "The kubelet sets these itself"))
	}
	f := check.FailIf(!v.KubeletWorks(), "protectKernelDefaults", "The kernel lacks values that the kubelet is told to insist on").SettingEvidencef(setting, "protectKernelDefaults: true")
	fix := remedy.OptIn("Set the sysctls that the kubelet insists on").WithNote("With these values the machine reboots ten seconds after a kernel fault.")
	for _, want := range []remedy.SetSysctl{
		{Key: "vm.overcommit_memory", Value: "1"}, {Key: "vm.panic_on_oom", Value: "0"}, {Key: "kernel.panic", Value: "10"},
		{Key: "kernel.panic_on_oops", Value: "1"}, {Key: "kernel.keys.root_maxkeys", Value: "1000000"}, {Key: "kernel.keys.root_maxbytes", Value: "25000000"},
	} {
		if now := v.Node.Kernel.Sysctls[want.Key].Live; now.OK() && now.Value != want.Value {
			f, fix.Actions = f.Evidencef(want.Key, "is %s, not %s", now.Value, want.Value), append(fix.Actions, want)
		}
	}
	if len(fix.Actions) == 0 {
		return nil
	}
	return check.Single(f.Advise("Set them, or drop protectKernelDefaults.").WithFix(fix))
}
