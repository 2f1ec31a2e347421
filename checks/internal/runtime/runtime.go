package runtime

import (
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/release"
)

// runtimeIsStale reports whether the runtime's files changed after it started.
func runtimeIsStale(v *check.View) bool {
	started := v.Node.Runtime.Unit.Value.Started
	return !started.IsZero() && slices.ContainsFunc(v.Node.Runtime.Config.Files, func(f facts.ConfigFile) bool { return f.Changed.After(started) })
}

func RuntimeConfig() check.Check {
	return check.Check{
		ID: checkid.RuntimeConfig, Title: "The runtime's configuration is valid, and CRI is on", Run: judgeRuntimeConfig,
		Description: `containerd does not start on a file that it cannot parse. It starts without CRI if the plugin is disabled, as in
			Docker's package, or if the legacy key systemd_cgroup is true. Clients then see "unknown service runtime.v1.RuntimeService".`,
		Method:    `config.toml and its imports, read by the rules of that containerd release and config version.`,
		ManualFix: `Correct the line, and restart the runtime. Do not delete the file: that also drops SystemdCgroup and your mirrors.`,
	}
}

func judgeRuntimeConfig(v *check.View) []finding.Finding {
	runtime := v.Node.Runtime
	broken := !runtime.CRI.OK() && (runtime.CRI.State != facts.Denied || !runtimeIsStale(v)) &&
		(v.Live() || v.KnowsKubeletConfig() || !v.Node.Runtime.OtherInstalled)
	for i, file := range runtime.Config.Files {
		switch {
		case file.State == facts.Denied:
			return check.Single(check.UnknownFile(file.Path, file.Outcome))
		case !file.OK() && (file.Exists() || i > 0 && runtime.Kind == facts.Containerd):
			return check.Single(check.FailIf(broken, file.Path, "%s cannot load its configuration", v.RuntimeName()).WithEvidence(check.FileEvidence(file.File)).Advise("Correct the file, then restart %s.", v.RuntimeName()))
		}
	}
	settings, enable := runtime.Config.Settings, remedy.Repair("Enable containerd's CRI plugin")
	f := check.FailIf(broken, "cri", "containerd's CRI plugin is disabled")
	if legacy, _ := settings.Get(facts.LegacySystemdCgroup); legacy.Value == "true" && release.Major(runtime.Program.Version) < 2 && settings.Value(facts.RuntimeType) != "io.containerd.runtime.v1.linux" {
		f = check.FailIf(broken, "cri", "The legacy key systemd_cgroup keeps containerd's CRI plugin from loading").SettingEvidencef(legacy, "systemd_cgroup = true; the key for runc is SystemdCgroup")
		enable.Actions = append(enable.Actions, remedy.SetContainerd{Setting: facts.LegacySystemdCgroup})
	}
	if disabled, ok := settings.Get(facts.DisabledCRI); ok {
		f, enable.Actions = f.SettingEvidencef(disabled, "disabled_plugins = [%s]", disabled.Value), append(enable.Actions, remedy.EnableCRI{})
		enable = enable.WithNote("If Docker shares this containerd, its containers keep running through the restart.")
	}
	if len(enable.Actions) == 0 {
		return nil
	}
	if v.KubeletSetting("cgroupDriver").Value == "systemd" {
		enable.Actions = append(enable.Actions, remedy.SetContainerd{Setting: facts.SystemdCgroup, Value: true})
	}
	return check.Single(f.Advise("Remove that, set SystemdCgroup = true in runc's options, and restart containerd.").WithFix(enable))
}

func RuntimeUnit() check.Check {
	return check.Check{
		ID: checkid.RuntimeUnit, Title: "The container runtime runs, and starts at boot", Needs: check.NeedsLive, Run: judgeRuntimeUnit,
		Description: `Without its runtime the kubelet can start nothing.`,
		Method:      `The unit's state over D-Bus. If it keeps ending, its last words in the journal.`,
		ManualFix:   `systemctl enable --now containerd, and read journalctl -u containerd.`,
	}
}

func judgeRuntimeUnit(v *check.View) []finding.Finding {
	runtime := v.Node.Runtime
	switch {
	case runtime.Kind == "" || runtime.CRI.OK() && !runtime.Unit.Value.Running() && runtime.Unit.OK():
		return check.Single(check.Skip(runtime.Socket, "The runtime at %s has no unit that kdoctor knows", runtime.Socket))
	case runtime.Program.Path == "" && !runtime.CRI.Exists() && len(runtime.OtherSockets) > 0:
		return check.Single(check.Skip(runtime.Socket, "%s is not installed, but another runtime runs", runtime.Kind))
	case runtime.Program.Path == "" && !runtime.CRI.Exists():
		return check.Single(check.Fail(runtime.Kind, "%s is installed", check.Pick(v.Node.Initialized(), "No "+runtime.Kind, "No container runtime")).
			Evidencef(runtime.Socket, "no such socket").WithEvidence(endpointSetting(v)...).Advise("Install containerd or CRI-O."))
	}
	f, crashed := v.CheckUnit(runtime.Kind, runtime.Unit, true)
	if said := check.FatalLogLine(runtime.Log, time.Time{}); crashed {
		f = f.WithEvidence(check.LogEvidence(runtime.Log.Source, said)...).Advise("Correct what it complains of, then restart it.").Because(finding.Any(checkid.RuntimeConfig))
	}
	return check.Single(f)
}

func endpointSetting(v *check.View) []finding.Evidence {
	if setting := v.KubeletSetting("containerRuntimeEndpoint"); setting.Source != "" {
		return finding.Finding{}.SettingEvidencef(setting, "the kubelet uses %s", setting.Value).Evidence
	}
	return nil
}

func RuntimeCRI() check.Check {
	return check.Check{
		ID: checkid.RuntimeCRI, Title: "The runtime answers over CRI", Needs: check.NeedsLive, Run: judgeCRI,
		Description: `The kubelet and kubeadm talk to the runtime only through CRI v1. A running daemon may still not serve it: the plugin is disabled, failed to load, or is too old.`,
		Method:      `The Version and Status calls on the socket that the kubelet uses, and the plugin's error in the journal.`,
		ManualFix:   `Run ctr plugins ls, and look for "failed to load plugin" in journalctl -u containerd.`,
	}
}

func judgeCRI(v *check.View) []finding.Finding {
	runtime := v.Node.Runtime
	answer, socket := runtime.CRI, runtime.Socket
	switch {
	case answer.OK():
		for _, condition := range answer.Value.Conditions {
			if condition.Type == "RuntimeReady" && !condition.OK {
				return check.Single(check.Fail(socket, "%s says that it is not ready", answer.Value.Name).Evidencef(socket, "%s", condition.Message).Advise("Read the runtime's journal."))
			}
		}
		return check.Single(check.Pass(socket, "%s %s answers at %s", answer.Value.Name, answer.Value.Version, socket))
	case answer.State == facts.Denied || answer.State == facts.NotCollected:
		return check.Single(check.UnknownFile(socket, answer.Outcome))
	case v.Node.Stage == facts.StageNotANode:
		return check.Single(check.Skip(socket, "No runtime serves CRI, and this machine is not a node"))
	case runtime.Kind == facts.Containerd && release.Major(runtime.Program.Version) == 1 && release.Minor(runtime.Program.Version) < 6 && runtime.CRIUnimplemented:
		return check.Single(check.FailIf(v.Minor() >= release.CRIv1Required, socket, "containerd %s is too old: it has no CRI v1", runtime.Program.Version).
			Evidencef(socket, "%s", answer.Error).Advise("Upgrade containerd to 1.6 or later."))
	}
	f := check.Fail(socket, "%s does not answer at %s", v.RuntimeName(), socket).Evidencef(socket, "%s", answer.Error).Because(finding.Any(checkid.RuntimeUnit, checkid.RuntimeConfig))
	restart := remedy.Repair("Restart "+v.RuntimeName(), v.RestartRuntime())
	switch said := check.FindLogLine(runtime.Log, time.Time{}, "io.containerd.grpc.v1.cri", "io.containerd.cri.v1", "invalid plugin config"); {
	case runtime.CRIUnimplemented && runtimeIsStale(v):
		return check.Single(f.Evidencef("its configuration", "changed after it started").Advise("Restart it.").WithFix(restart))
	case runtime.CRIUnimplemented:
		f.Summary = v.RuntimeName() + " runs, but its CRI plugin did not load"
		return check.Single(f.WithEvidence(check.LogEvidence(runtime.Log.Source, said)...).WithEvidence(check.SettingsMentionedIn(said.Text, runtime.Config.Settings, "")...).Advise("Correct the runtime's configuration, then restart it."))
	case answer.State == facts.TimedOut:
		return check.Single(f.Advise("The runtime hangs. Check the disk and the memory, then restart it.").WithFix(restart.OptInIf(true)))
	case answer.State == facts.Absent && endpointSetting(v) != nil && len(runtime.OtherSockets) > 0:
		return check.Single(check.Fail(socket, "The kubelet is pointed at a runtime socket that does not exist").WithEvidence(endpointSetting(v)...).
			Evidencef(runtime.OtherSockets[0], "a runtime listens here").Advise("Point the kubelet at that socket, or start the runtime that it names."))
	}
	return check.Single(f.WithEvidence(endpointSetting(v)...).Advise("Check that the runtime listens there.").StartingIf(v.RecentByNodeClock(grace.CRIListen, runtime.Unit.Value.Started)))
}

func RuntimeSockets() check.Check {
	return check.Check{
		ID: checkid.RuntimeSockets, Title: "kubeadm can tell which runtime to use", Needs: check.NeedsLive, Run: judgeSockets,
		Description: `With two runtimes running, kubeadm stops with "found multiple CRI endpoints" unless it is told which to use.`,
		Method:      `A connection to each of the three sockets that kubeadm tries.`,
		ManualFix:   `Give kubeadm --cri-socket, or nodeRegistration.criSocket in its configuration, or stop the other runtime.`,
	}
}

func judgeSockets(v *check.View) []finding.Finding {
	runtime := v.Node.Runtime
	if _, named := v.IntendedSetting("nodeRegistration.criSocket"); named || v.Node.Initialized() || len(runtime.OtherSockets) == 0 {
		return check.Single(check.Pass(runtime.Socket, "The runtime is the one at %s", runtime.Socket))
	}
	return check.Single(check.Fail(runtime.Socket, "Several runtimes are running, and kubeadm will not choose").
		Evidencef(runtime.Socket, "accepts connections, as does %s", strings.Join(runtime.OtherSockets, " and ")).
		Advise("Give kubeadm --cri-socket unix://%s, or stop the other one.", runtime.Socket))
}
