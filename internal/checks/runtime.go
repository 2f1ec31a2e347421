package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
)

func (v *view) runtimeName() string { return cmp.Or(v.Node.Runtime.Kind, "the runtime") }

func (v *view) restartRuntime() remedy.Action {
	return remedy.RestartUnit{Name: v.Node.Runtime.Kind + ".service"}
}

// changeRuntime is the fix that changes one setting. Only containerd's file is edited.
func (v *view) changeRuntime(f finding.Finding, title, setting string, value any) finding.Finding {
	if v.Node.Runtime.Kind != facts.Containerd {
		return f
	}
	return f.Mend(remedy.Repair(title, remedy.SetContainerd{Setting: setting, Value: value}))
}

// runtimeSetting is the evidence of a setting as the files have it, and of lines that do nothing.
func (v *view) runtimeSetting(name string) []finding.Evidence {
	config := v.Node.Runtime.Config
	var f finding.Finding
	if setting, ok := config.Settings.Get(name); ok {
		f = f.At(setting, "%s = %s", name, setting.Value)
	}
	for _, ignored := range config.Ignored {
		if ignored.Name == name {
			f = f.At(ignored.Setting, "%s = %s has no effect: %s", name, ignored.Value, ignored.Why)
		}
	}
	return f.Evidence
}

// runtimeIsStale reports whether the runtime's files changed after it started.
func (v *view) runtimeIsStale() bool {
	started := v.Node.Runtime.Unit.Value.Started
	return !started.IsZero() && slices.ContainsFunc(v.Node.Runtime.Config.Files, func(f facts.ConfigFile) bool { return f.Changed.After(started) })
}

// needsRuntime is the finding of a check that cannot do without the runtime's answer.
func (v *view) needsRuntime(subject string) finding.Finding {
	if v.Node.Stage == facts.StageNotANode {
		return skip(subject, "No runtime serves CRI")
	}
	return unknown(subject, "Needs an answer from the runtime").Because(finding.Any(checkid.RuntimeCRI))
}

func runtimeConfig() Check {
	return Check{
		ID: checkid.RuntimeConfig, Title: "The runtime's configuration is valid, and CRI is on", run: judgeRuntimeConfig,
		Means: `containerd does not start on a file that it cannot parse. It starts without CRI if the plugin is disabled, as in
			Docker's package, or if the legacy key systemd_cgroup is true. Clients then see "unknown service runtime.v1.RuntimeService".`,
		Proof:  `config.toml and its imports, read by the rules of that containerd release and config version.`,
		ByHand: `Correct the line, and restart the runtime. Do not delete the file: that also drops SystemdCgroup and your mirrors.`,
	}
}

func judgeRuntimeConfig(v *view) []finding.Finding {
	runtime := v.Node.Runtime
	broken := !runtime.CRI.OK() && (runtime.CRI.State != facts.Denied || !v.runtimeIsStale()) &&
		(v.Live() || v.knowsKubeletConfig() || !v.Node.Runtime.OtherInstalled)
	for i, file := range runtime.Config.Files {
		switch {
		case file.State == facts.Denied:
			return one(unread(file.Path, file.Outcome))
		case !file.OK() && (file.Exists() || i > 0 && runtime.Kind == facts.Containerd):
			return one(failIf(broken, file.Path, "%s cannot load its configuration", v.runtimeName()).With(problem(file.File)).Advise("Correct the file, then restart %s.", v.runtimeName()))
		}
	}
	settings, enable := runtime.Config.Settings, remedy.Repair("Enable containerd's CRI plugin")
	f := failIf(broken, "cri", "containerd's CRI plugin is disabled")
	if legacy, _ := settings.Get(facts.LegacySystemdCgroup); legacy.Value == "true" && release.Major(runtime.Program.Version) < 2 && settings.Value(facts.RuntimeType) != "io.containerd.runtime.v1.linux" {
		f = failIf(broken, "cri", "The legacy key systemd_cgroup keeps containerd's CRI plugin from loading").At(legacy, "systemd_cgroup = true; the key for runc is SystemdCgroup")
		enable.Actions = append(enable.Actions, remedy.SetContainerd{Setting: facts.LegacySystemdCgroup})
	}
	if disabled, ok := settings.Get(facts.DisabledCRI); ok {
		f, enable.Actions = f.At(disabled, "disabled_plugins = [%s]", disabled.Value), append(enable.Actions, remedy.EnableCRI{})
		enable = enable.Noting("If Docker shares this containerd, its containers keep running through the restart.")
	}
	if len(enable.Actions) == 0 {
		return nil
	}
	if v.kubelet("cgroupDriver").Value == "systemd" {
		enable.Actions = append(enable.Actions, remedy.SetContainerd{Setting: facts.SystemdCgroup, Value: true})
	}
	return one(f.Advise("Remove that, set SystemdCgroup = true in runc's options, and restart containerd.").Mend(enable))
}

func runtimeUnit() Check {
	return Check{
		ID: checkid.RuntimeUnit, Title: "The container runtime runs, and starts at boot", needs: live, run: judgeRuntimeUnit,
		Means:  `Without its runtime the kubelet can start nothing.`,
		Proof:  `The unit's state over D-Bus. If it keeps ending, its last words in the journal.`,
		ByHand: `systemctl enable --now containerd, and read journalctl -u containerd.`,
	}
}

func judgeRuntimeUnit(v *view) []finding.Finding {
	runtime := v.Node.Runtime
	switch {
	case runtime.Kind == "" || runtime.CRI.OK() && !runtime.Unit.Value.Running() && runtime.Unit.OK():
		return one(skip(runtime.Socket, "The runtime at %s has no unit that kdoctor knows", runtime.Socket))
	case runtime.Program.Path == "" && !runtime.CRI.Exists() && len(runtime.OtherSockets) > 0:
		return one(skip(runtime.Socket, "%s is not installed, but another runtime runs", runtime.Kind))
	case runtime.Program.Path == "" && !runtime.CRI.Exists():
		return one(fail(runtime.Kind, "%s is installed", pick(v.Node.Initialized(), "No "+runtime.Kind, "No container runtime")).
			See(runtime.Socket, "no such socket").With(v.endpointSetting()...).Advise("Install containerd or CRI-O."))
	}
	f, crashed := v.judgeUnit(runtime.Kind, runtime.Unit, true)
	if said := lastWords(runtime.Log, time.Time{}); crashed {
		f = f.With(quote(runtime.Log.Source, said)...).Advise("Correct what it complains of, then restart it.").Because(finding.Any(checkid.RuntimeConfig))
	}
	return one(f)
}

func (v *view) endpointSetting() []finding.Evidence {
	if setting := v.kubelet("containerRuntimeEndpoint"); setting.Source != "" {
		return finding.Finding{}.At(setting, "the kubelet uses %s", setting.Value).Evidence
	}
	return nil
}

func runtimeCRI() Check {
	return Check{
		ID: checkid.RuntimeCRI, Title: "The runtime answers over CRI", needs: live, run: judgeCRI,
		Means:  `The kubelet and kubeadm talk to the runtime only through CRI v1. A running daemon may still not serve it: the plugin is disabled, failed to load, or is too old.`,
		Proof:  `The Version and Status calls on the socket that the kubelet uses, and the plugin's error in the journal.`,
		ByHand: `Run ctr plugins ls, and look for "failed to load plugin" in journalctl -u containerd.`,
	}
}

func judgeCRI(v *view) []finding.Finding {
	runtime := v.Node.Runtime
	answer, socket := runtime.CRI, runtime.Socket
	switch {
	case answer.OK():
		for _, condition := range answer.Value.Conditions {
			if condition.Type == "RuntimeReady" && !condition.OK {
				return one(fail(socket, "%s says that it is not ready", answer.Value.Name).See(socket, "%s", condition.Message).Advise("Read the runtime's journal."))
			}
		}
		return one(pass(socket, "%s %s answers at %s", answer.Value.Name, answer.Value.Version, socket))
	case answer.State == facts.Denied || answer.State == facts.NotCollected:
		return one(unread(socket, answer.Outcome))
	case v.Node.Stage == facts.StageNotANode:
		return one(skip(socket, "No runtime serves CRI, and this machine is not a node"))
	case runtime.Kind == facts.Containerd && release.Major(runtime.Program.Version) == 1 && release.Minor(runtime.Program.Version) < 6 && runtime.Unserved:
		return one(failIf(v.minor() >= release.CRIv1Required, socket, "containerd %s is too old: it has no CRI v1", runtime.Program.Version).
			See(socket, "%s", answer.Error).Advise("Upgrade containerd to 1.6 or later."))
	}
	f := fail(socket, "%s does not answer at %s", v.runtimeName(), socket).See(socket, "%s", answer.Error).Because(finding.Any(checkid.RuntimeUnit, checkid.RuntimeConfig))
	restart := remedy.Repair("Restart "+v.runtimeName(), v.restartRuntime())
	switch said := logged(runtime.Log, time.Time{}, "io.containerd.grpc.v1.cri", "io.containerd.cri.v1", "invalid plugin config"); {
	case runtime.Unserved && v.runtimeIsStale():
		return one(f.See("its configuration", "changed after it started").Advise("Restart it.").Mend(restart))
	case runtime.Unserved:
		f.Summary = v.runtimeName() + " runs, but its CRI plugin did not load"
		return one(f.With(quote(runtime.Log.Source, said)...).With(blamed(said.Text, runtime.Config.Settings, "")...).Advise("Correct the runtime's configuration, then restart it."))
	case answer.State == facts.TimedOut:
		return one(f.Advise("The runtime hangs. Check the disk and the memory, then restart it.").Mend(restart.ChoiceIf(true)))
	case answer.State == facts.Absent && v.endpointSetting() != nil && len(runtime.OtherSockets) > 0:
		return one(fail(socket, "The kubelet is pointed at a runtime socket that does not exist").With(v.endpointSetting()...).
			See(runtime.OtherSockets[0], "a runtime listens here").Advise("Point the kubelet at that socket, or start the runtime that it names."))
	}
	return one(f.With(v.endpointSetting()...).Advise("Check that the runtime listens there.").StartingIf(v.within(grace.CRIListen, runtime.Unit.Value.Started)))
}

func runtimeSockets() Check {
	return Check{
		ID: checkid.RuntimeSockets, Title: "kubeadm can tell which runtime to use", needs: live, run: judgeSockets,
		Means:  `With two runtimes running, kubeadm stops with "found multiple CRI endpoints" unless it is told which to use.`,
		Proof:  `A connection to each of the three sockets that kubeadm tries.`,
		ByHand: `Give kubeadm --cri-socket, or nodeRegistration.criSocket in its configuration, or stop the other runtime.`,
	}
}

func judgeSockets(v *view) []finding.Finding {
	runtime := v.Node.Runtime
	if _, named := v.intended("nodeRegistration.criSocket"); named || v.Node.Initialized() || len(runtime.OtherSockets) == 0 {
		return one(pass(runtime.Socket, "The runtime is the one at %s", runtime.Socket))
	}
	return one(fail(runtime.Socket, "Several runtimes are running, and kubeadm will not choose").
		See(runtime.Socket, "accepts connections, as does %s", strings.Join(runtime.OtherSockets, " and ")).
		Advise("Give kubeadm --cri-socket unix://%s, or stop the other one.", runtime.Socket))
}
