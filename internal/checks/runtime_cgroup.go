package checks

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
)

func runtimeCgroupDriver() Check {
	return Check{
		ID: checkid.RuntimeCgroupDriver, Title: "The kubelet and the runtime use the same cgroup driver", run: judgeCgroupDriver,
		Means: `With different drivers, system pods are killed and restarted in turn with clean logs, and port 6443 comes and goes.
			kubeadm gives the kubelet systemd, while containerd's default is cgroupfs.`,
		Proof: `What the runtime reports over CRI, not what its file says. From 1.31 the kubelet takes the driver from a runtime
			that tells it (containerd 2, CRI-O), and its own setting then does not matter.`,
		ByHand: `Set SystemdCgroup = true in runc's options, in the table of your config version, and restart containerd and the kubelet.
			Under containerd 1.x the file needs version = 2 and runtime_type. Do not set systemd_cgroup.`,
	}
}

func judgeCgroupDriver(v *view) []finding.Finding {
	const subject = "cgroup driver"
	runtime, wanted := v.Node.Runtime, v.kubelet("cgroupDriver")
	setting, configured := runtime.Config.Settings.Get(facts.SystemdCgroup)
	onDisk, running := pick(setting.Value == "true", "systemd", "cgroupfs"), runtime.CRI.Value.CgroupDriver
	configured = configured && !slices.ContainsFunc(runtime.Config.Files, func(f facts.ConfigFile) bool { return f.Exists() && !f.OK() })
	tells := runtime.CRI.Value.TellsDriver || !v.Live() && len(runtime.Config.Files) > 0 && runtime.Config.Files[0].Version > 2
	switch {
	case !v.knowsKubeletConfig():
		return one(skip(subject, "The kubelet's driver is not known without its configuration"))
	case tells && (v.minor() == 0 || v.minor() >= release.DriverFromCRI) && v.kubelet("featureGates.KubeletCgroupDriverFromCRI").Value != "false":
		return one(pass(subject, "The kubelet takes its cgroup driver from the runtime"))
	case v.Live() && !runtime.CRI.OK():
		return one(v.needsRuntime(subject))
	case running == "" && (!configured || !v.Live() && !slices.ContainsFunc(runtime.Config.Files, func(f facts.ConfigFile) bool { return f.OK() })):
		return one(skip(subject, "%s does not say which driver it uses", v.runtimeName()))
	case running == "":
		running = onDisk
	}
	if running == wanted.Value && (onDisk == running || !configured || !v.runtimeIsStale()) {
		return one(pass(subject, "Both use %s", running))
	}
	f := fail(subject, "The kubelet uses the %s cgroup driver, but %s uses %s", wanted.Value, v.runtimeName(), running)
	if running == wanted.Value {
		f = warn(subject, "%s will use another cgroup driver than the kubelet once it restarts", v.runtimeName())
	} else if v.Live() {
		f = f.See(runtime.Socket, "reports %s over CRI", running)
	}
	f = f.At(wanted, "cgroupDriver: %s", wanted.Value).With(v.misspelt("cgroupDriver")...).With(v.runtimeSetting(facts.SystemdCgroup)...).Because(finding.About(noArguments, checkid.KubeletFlags))
	switch {
	case configured && onDisk == wanted.Value && v.runtimeIsStale():
		return one(f.See(runtime.Unit.Value.Name, "started before that file changed").Advise("Restart %s.", v.runtimeName()).
			Mend(remedy.Repair("Restart "+v.runtimeName()+" on its new configuration", v.restartRuntime())))
	case wanted.Value != "systemd" && running == "systemd" && v.Node.Initialized():
		return one(f.Advise("Set cgroupDriver: systemd, and restart the kubelet.").
			Mend(remedy.Repair("Make the kubelet use the systemd cgroup driver", remedy.SetKubelet{Key: "cgroupDriver", Flag: "cgroup-driver", Value: "systemd"})))
	}
	f = v.changeRuntime(f.Advise("Make %s use %s, then restart it and the kubelet.", v.runtimeName(), wanted.Value),
		"Make containerd use the "+wanted.Value+" cgroup driver", facts.SystemdCgroup, wanted.Value == "systemd")
	if f.Remedy != nil && v.Node.Initialized() && f.Status == finding.Fail {
		f.Remedy.Actions = append(f.Remedy.Actions, remedy.RestartUnit{Name: "kubelet.service"})
	}
	return one(f)
}
