package checks

import (
	"cmp"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

const (
	bridgeIPv4 = "net.bridge.bridge-nf-call-iptables"
	bridgeIPv6 = "net.bridge.bridge-nf-call-ip6tables"
)

func moduleNetfilter() Check {
	return Check{
		ID: checkid.ModuleBrNetfilter, Title: "br_netfilter is loaded, now and at boot", run: judgeNetfilter,
		Means: `Without it, packets between pods on one bridge skip kube-proxy's rules, so Services and DNS fail, and flannel
			does not start. Calico and Cilium do not need it. kubeadm stopped checking this in 1.30.`,
		Proof:  `/proc/sys/net/bridge exists, which also covers a built-in module; modules-load.d names it and modprobe.d does not forbid it.`,
		ByHand: `modprobe br_netfilter, and put that name in a file in /etc/modules-load.d.`,
	}
}

func judgeNetfilter(v *view) []finding.Finding {
	const name = "br_netfilter"
	module, network := v.Node.Kernel.Netfilter, v.podNetwork()
	fix := remedy.Repair("Load br_netfilter, now and at boot", remedy.LoadModule{Name: name},
		remedy.SetSysctl{Key: bridgeIPv4, Value: "1"}, remedy.SetSysctl{Key: bridgeIPv6, Value: "1"})
	var f finding.Finding
	switch {
	case network.routed:
		return one(pass(name, "%s does not need br_netfilter", capital(network.name)))
	case module.BuiltIn:
		return one(pass(name, "br_netfilter is built into the kernel"))
	case module.Present.OK() && !module.Present.Value:
		f = failIf(network.bridged, name, "br_netfilter is not loaded").See("/proc/sys/net/bridge", "does not exist").With(network.needsIt()...)
		if module.Unavailable {
			return one(f.See("/lib/modules/"+v.Node.Machine.KernelRelease, "has no such module").Advise("Install this kernel's extra modules, or reboot into the kernel that is installed."))
		}
	case module.LoadedBy == nil && v.notCopied("/usr/lib/modules"):
		return one(skip(name, "Whether br_netfilter is built in is not known without the kernel's files"))
	case module.LoadedBy == nil:
		f = warn(name, "br_netfilter is not loaded after a reboot").See("/etc/modules-load.d", "no file names it")
	case module.Blacklisted != nil:
		f = warn(name, "br_netfilter is not loaded after a reboot")
	default:
		return one(pass(name, "br_netfilter is loaded").At(*module.LoadedBy, "loads it at boot"))
	}
	if module.Blacklisted != nil {
		return one(f.At(*module.Blacklisted, "%s", module.Blacklisted.Value).Advise("Somebody forbade the module. Remove that line, then run kdoctor fix module.br-netfilter."))
	}
	return one(f.Advise("Load it, and list it in /etc/modules-load.d.").Mend(fix))
}

func sysctlBridge() Check {
	return Check{
		ID: checkid.SysctlBridgeNFCall, Title: "Bridged traffic passes through iptables", run: judgeBridge,
		Means: `With a bridge-based pod network, replies between pods on one node skip kube-proxy's rules unless
			bridge-nf-call-iptables is 1, and Services and DNS fail. The ip6tables key matters only if pods have IPv6.`,
		Proof:  `The value in /proc/sys, and the last assignment among the files that systemd-sysctl and sysctl --system apply.`,
		ByHand: `Set both keys to 1 in a file in /etc/sysctl.d that sorts last, then run sysctl --system.`,
	}
}

func judgeBridge(v *view) []finding.Finding {
	network := v.podNetwork()
	switch module := v.Node.Kernel.Netfilter.Present; {
	case network.routed:
		return one(pass(bridgeIPv4, "%s uses no bridge", capital(network.name)))
	case module.OK() && !module.Value:
		return one(skip(bridgeIPv4, "The keys do not exist while br_netfilter is not loaded"))
	}
	ipv4, ipv6 := v.podFamilies()
	f := v.judgeSysctl(bridgeIPv4, "1", network.bridged && ipv4)
	if other := v.judgeSysctl(bridgeIPv6, "1", network.bridged); ipv6 && f.Status != finding.Fail && other.Troubled() {
		f = other
	}
	if !f.Troubled() {
		return one(f.See(bridgeIPv6, "is %s", cmp.Or(v.Node.Kernel.Sysctls[bridgeIPv6].Live.Value, "not known")))
	}
	return one(f.With(network.needsIt()...).Mend(remedy.Repair("Pass bridged traffic through iptables, now and at boot",
		remedy.SetSysctl{Key: bridgeIPv4, Value: "1"}, remedy.SetSysctl{Key: bridgeIPv6, Value: "1"})))
}

func sysctlForward() Check {
	return Check{
		ID: checkid.SysctlIPForward, Title: "The kernel forwards packets", run: judgeForward,
		Means:  `Without forwarding, pods reach nothing beyond their own node, and kubeadm init and join stop in their preflight.`,
		Proof:  `The value in /proc/sys for each address family that pods use, and the last assignment among the files applied at boot.`,
		ByHand: `Set net.ipv4.ip_forward = 1 in a file in /etc/sysctl.d that sorts last, then run sysctl --system.`,
	}
}

func judgeForward(v *view) []finding.Finding {
	network := v.podNetwork()
	needed := v.Node.Stage == facts.StageUninitialized || v.Node.Initialized() && network.name != "" && network.name != "cilium"
	var findings []finding.Finding
	ipv4, ipv6 := v.podFamilies()
	for i, key := range []string{"net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"} {
		if []bool{ipv4, ipv6}[i] {
			// Cilium turns it on by itself whenever it starts.
			f := v.judgeSysctl(key, pick(network.name == "cilium", "1", "0"), needed)
			if f.Troubled() {
				f = f.Mend(remedy.Repair("Turn on IP forwarding, now and at boot", remedy.SetSysctl{Key: key, Value: "1"}))
			}
			if i == 1 && f.Troubled() && slices.ContainsFunc(v.Node.Network.Value.Routes, func(r facts.Route) bool { return r.Gateway.Is6() && r.Gateway.IsLinkLocalUnicast() }) {
				f = f.Mend(f.Remedy.ChoiceIf(true).Noting("With forwarding on, the kernel drops routes learnt from routers. Set accept_ra = 2 on the uplink first."))
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// judgeSysctl wants a key to be 1 now, after a reboot and after sysctl --system.
func (v *view) judgeSysctl(key, unset string, needed bool) finding.Finding {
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
		return unread(key, sysctl.Live.Outcome)
	case sysctl.Live.Value == "0":
		f = failIf(needed, key, "%s is 0", key).See("/proc/sys", "%s = 0", key)
	case len(v.Node.Kernel.Unread) > 0:
		file := v.Node.Kernel.Unread[0]
		f = unread(file.Path, file.Outcome)
		f.Subject = key
		return f
	case last(deciding) != "0":
		f = pass(key, "%s is 1%s", key, pick(v.Live(), ", also after a reboot", " after a reboot"))
	case v.Live():
		f = warn(key, "%s is 1 now, but 0 after %s", key, when)
	default:
		f = warn(key, "%s is 0 after %s", key, when)
	}
	if f.Troubled() {
		f = f.Advise("Set it to 1, in a file that sorts after all others in /etc/sysctl.d.")
	}
	if len(deciding) == 0 {
		return f.See("/etc/sysctl.d", "no file that is read at boot sets it, so it starts as %s", unset)
	}
	winner := deciding[len(deciding)-1]
	for _, loser := range slices.Backward(deciding) {
		if loser.Value != winner.Value {
			return f.At(winner, "sets %s, and overrides %s:%d", winner.Value, loser.Source, loser.Line)
		}
	}
	return f.At(winner, "sets %s%s", winner.Value, pick(f.Troubled() && winner.Value != "0", ", so it was changed after boot", ""))
}

func sysctlKernelDefaults() Check {
	return Check{
		ID: checkid.SysctlKernelDefaults, Title: "The kernel has the values that protectKernelDefaults insists on", needs: live, run: judgeKernelDefaults,
		Means:  `With protectKernelDefaults the kubelet does not set six sysctls itself, and refuses to start unless they have its values.`,
		Proof:  `Those six keys in /proc/sys.`,
		ByHand: `Set them in /etc/sysctl.d. Two of them make the machine reboot after a kernel fault.`,
	}
}

func judgeKernelDefaults(v *view) []finding.Finding {
	setting := v.kubelet("protectKernelDefaults")
	if setting.Value != "true" {
		return one(skip("", "The kubelet sets these itself"))
	}
	f := failIf(!v.kubeletWorks(), "protectKernelDefaults", "The kernel lacks values that the kubelet is told to insist on").At(setting, "protectKernelDefaults: true")
	fix := remedy.Choice("Set the sysctls that the kubelet insists on").Noting("With these values the machine reboots ten seconds after a kernel fault.")
	for _, want := range []remedy.SetSysctl{
		{Key: "vm.overcommit_memory", Value: "1"}, {Key: "vm.panic_on_oom", Value: "0"}, {Key: "kernel.panic", Value: "10"},
		{Key: "kernel.panic_on_oops", Value: "1"}, {Key: "kernel.keys.root_maxkeys", Value: "1000000"}, {Key: "kernel.keys.root_maxbytes", Value: "25000000"},
	} {
		if now := v.Node.Kernel.Sysctls[want.Key].Live; now.OK() && now.Value != want.Value {
			f, fix.Actions = f.See(want.Key, "is %s, not %s", now.Value, want.Value), append(fix.Actions, want)
		}
	}
	if len(fix.Actions) == 0 {
		return nil
	}
	return one(f.Advise("Set them, or drop protectKernelDefaults.").Mend(fix))
}
