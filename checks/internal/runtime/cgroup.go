package runtime

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/release"
)

func RuntimeCgroupDriver() check.Check {
	return check.Check{
		ID: checkid.RuntimeCgroupDriver, Title: "The kubelet and the runtime use the same cgroup driver", Run: judgeCgroupDriver,
		Description: `With different drivers, system pods are killed and restarted in turn with clean logs, and port 6443 comes and goes.
			kubeadm gives the kubelet systemd, while containerd's default is cgroupfs.`,
		Method: `What the runtime reports over CRI, not what its file says. From 1.31 the kubelet takes the driver from a runtime
			that tells it (containerd 2, CRI-O), and its own setting then does not matter.`,
		ManualFix: `Set SystemdCgroup = true in runc's options, in the table of your config version, and restart containerd and the kubelet.
			Under containerd 1.x the file needs version = 2 and runtime_type. Do not set systemd_cgroup.`,
	}
}

func judgeCgroupDriver(v *check.View) []finding.Finding {
	const subject = "cgroup driver"
	runtime, wanted := v.Node.Runtime, v.KubeletSetting("cgroupDriver")
	setting, configured := runtime.Config.Settings.Get(facts.SystemdCgroup)
	onDisk, running := check.Pick(setting.Value == "true", "systemd", "cgroupfs"), runtime.CRI.Value.CgroupDriver
	configured = configured && !slices.ContainsFunc(runtime.Config.Files, func(f facts.ConfigFile) bool { return f.Exists() && !f.OK() })
	tells := runtime.CRI.Value.ReportsCgroupDriver || !v.Live() && len(runtime.Config.Files) > 0 && runtime.Config.Files[0].Version > 2
	switch {
	case !v.KnowsKubeletConfig():
		return check.Single(check.Skip(subject, "The kubelet's driver is not known without its configuration"))
	case tells && (v.Minor() == 0 || v.Minor() >= release.DriverFromCRI) && v.KubeletSetting("featureGates.KubeletCgroupDriverFromCRI").Value != "false":
		return check.Single(check.Pass(subject, "The kubelet takes its cgroup driver from the runtime"))
	case v.Live() && !runtime.CRI.OK():
		return check.Single(v.UnknownWithoutRuntime(subject))
	case running == "" && (!configured || !v.Live() && !slices.ContainsFunc(runtime.Config.Files, func(f facts.ConfigFile) bool { return f.OK() })):
		return check.Single(check.Skip(subject, "%s does not say which driver it uses", v.RuntimeName()))
	case running == "":
		running = onDisk
	}
	if running == wanted.Value && (onDisk == running || !configured || !runtimeIsStale(v)) {
		return check.Single(check.Pass(subject, "Both use %s", running))
	}
	f := check.Fail(subject, "The kubelet uses the %s cgroup driver, but %s uses %s", wanted.Value, v.RuntimeName(), running)
	if running == wanted.Value {
		f = check.Warn(subject, "%s will use another cgroup driver than the kubelet once it restarts", v.RuntimeName())
	} else if v.Live() {
		f = f.Evidencef(runtime.Socket, "reports %s over CRI", running)
	}
	f = f.SettingEvidencef(wanted, "cgroupDriver: %s", wanted.Value).WithEvidence(v.Misspelled("cgroupDriver")...).WithEvidence(v.RuntimeSetting(facts.SystemdCgroup)...).Because(finding.About(check.NoArguments, checkid.KubeletFlags))
	switch {
	case configured && onDisk == wanted.Value && runtimeIsStale(v):
		return check.Single(f.Evidencef(runtime.Unit.Value.Name, "started before that file changed").Advise("Restart %s.", v.RuntimeName()).
			WithFix(remedy.Repair("Restart "+v.RuntimeName()+" on its new configuration", v.RestartRuntime())))
	case wanted.Value != "systemd" && running == "systemd" && v.Node.Initialized():
		return check.Single(f.Advise("Set cgroupDriver: systemd, and restart the kubelet.").
			WithFix(remedy.Repair("Make the kubelet use the systemd cgroup driver", remedy.SetKubelet{Key: "cgroupDriver", Flag: "cgroup-driver", Value: "systemd"})))
	}
	f = v.ChangeRuntime(f.Advise("Make %s use %s, then restart it and the kubelet.", v.RuntimeName(), wanted.Value),
		"Make containerd use the "+wanted.Value+" cgroup driver", facts.SystemdCgroup, wanted.Value == "systemd")
	if f.Remedy != nil && v.Node.Initialized() && f.Status == finding.Fail {
		f.Remedy.Actions = append(f.Remedy.Actions, remedy.RestartUnit{Name: "kubelet.service"})
	}
	return check.Single(f)
}
