package network

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// CNILoaded checks that the runtime uses the CNI configuration that is on disk now.
func CNILoaded() check.Check {
	return check.Check{
		ID:    checkid.CNILoaded,
		Title: "The runtime has loaded the CNI configuration that is on disk",
		Description: `containerd does not notice a file that is moved or linked into the CNI configuration
			directory, and stops watching a directory that is recreated. The node then stays NotReady with
			"cni plugin not initialized", although the file is valid.`,
		Method: `The runtime's NetworkReady condition and loaded plugins, read over CRI, are compared with the first
			file in the directory.`,
		ManualFix: `systemctl restart containerd. Running containers are not affected.`,
		Needs:     check.NeedsLive | check.NeedsInitialized,
		Reads:     input.Runtime | input.CNI | input.Cluster,
		Breaks:    []capability.Kind{capability.NetworkReady},
		Run:       checkCNILoaded,
	}
}

func checkCNILoaded(v *check.View) []finding.Finding {
	runtime := v.Node.Runtime
	active := v.ActiveCNI()
	if active == nil || !active.OK() {
		return check.Single(check.Skip("", "There is no usable CNI configuration"))
	}
	if !runtime.CRI.OK() {
		return check.Single(v.UnknownWithoutRuntime(""))
	}
	if !v.NetworkReady() {
		return check.Single(networkNotReady(v, active))
	}
	// Not every runtime reports its plugins, and those of further networks may follow the active file's.
	loaded := runtime.CRI.Value.LoadedPlugins
	// The runtime's list is without loopback, which a file may chain.
	onDisk := check.Filter(active.Plugins, func(plugin string) bool { return plugin != "loopback" })
	first := loaded[:min(len(loaded), len(onDisk))]
	if len(loaded) > 0 && !slices.Equal(first, onDisk) {
		f := configNotLoaded(v, active).
			Evidencef(runtime.Socket, "still uses %s", strings.Join(loaded, ", "))
		// While pods start with what it has loaded, a restart would replace a pod network that works.
		if len(v.SandboxErrors()) == 0 {
			f.Status = finding.Warn
			f = check.OptInIf(true, f)
		}
		return check.Single(f)
	}
	return check.Single(check.Pass(active.Path, "%s reports NetworkReady", v.RuntimeName()))
}

// networkNotReady tells a runtime that has missed the file from one that has read it, and objects.
func networkNotReady(v *check.View, active *facts.CNIConfig) finding.Finding {
	runtime := v.Node.Runtime
	message := ""
	for _, condition := range runtime.CRI.Value.Conditions {
		if condition.Type == "NetworkReady" {
			message = condition.Message
		}
	}
	reason := cmp.Or(runtime.CRI.Value.CNILoadError, message, "no reason is given")
	f := configNotLoaded(v, active).Evidencef(runtime.Socket, "NetworkReady is false: %s", reason)
	if runtime.Kind == facts.Containerd && (message == "" || check.MentionsAny(message, "not initialized")) {
		return f
	}
	// From CNI 1.1 a runtime asks the plugin for its status, which may depend on the agent.
	f.Summary = v.RuntimeName() + " does not accept " + filepath.Base(active.Path)
	f = f.Advise("If the CNI plugin's pod on this node is ready, look for the reason: journalctl -u %s", runtime.Kind).
		Requires(check.AgentOn(v.Node.Name)...)
	return check.OptInIf(true, f)
}

func configNotLoaded(v *check.View, active *facts.CNIConfig) finding.Finding {
	runtime := v.Node.Runtime
	suspects := finding.Any(checkid.CNIConfig)
	// CRI-O and cri-dockerd skip a file whose binaries are missing; containerd loads it all the same.
	if runtime.Kind != facts.Containerd {
		suspects = append(suspects, finding.Any(checkid.CNIPlugins)...)
	}
	name := v.RuntimeName()
	return check.Fail(active.Path, "%s has not loaded %s", name, filepath.Base(active.Path)).
		Evidencef(active.Path, "is valid").
		Advise("Restart %s.", name).
		WithFix(remedy.Repair("Restart "+name+", so that it loads the file", v.RestartRuntime())).
		Because(suspects).
		StartingIf(v.RecentByNodeClock(grace.CNIReload, active.Changed, runtime.Unit.Value.Started))
}
