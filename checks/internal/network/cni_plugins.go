package network

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// CNIPlugins checks that the runtime can find each binary that the active CNI configuration calls.
func CNIPlugins() check.Check {
	return check.Check{
		ID:    checkid.CNIPlugins,
		Title: "The runtime finds every CNI plugin binary that it needs",
		Description: `containerd does not look for the binaries until a pod needs them, so the node is Ready while
			pods fail with "failed to find plugin". Debian's containerd searches /usr/lib/cni, but CNI plugins
			install into /opt/cni/bin.`,
		Method: `Each plugin, delegate and IPAM type in the active configuration, and loopback, is looked up in the
			runtime's CNI binary directories.`,
		ManualFix: `Install the CNI reference plugins, or point the runtime's bin_dir at the directory that contains
			them.`,
		Needs: check.NeedsInitialized,
		Reads: input.Runtime | input.CNI,
		Run:   checkCNIPlugins,
	}
}

func checkCNIPlugins(v *check.View) []finding.Finding {
	cni := v.Node.CNI
	active := v.ActiveCNI()
	if active == nil || !active.OK() || v.OutsideRoot(cni.BinDirs[0]) {
		return check.Single(
			check.Skip("", "There is no usable CNI configuration, or no plugin directory under --root"))
	}
	if _, listed := cni.Binaries[cni.BinDirs[0]]; !listed {
		denied := facts.Outcome{State: facts.Denied, Error: "permission denied"}
		return check.Single(check.UnknownFile(cni.BinDirs[0], denied))
	}
	searched := strings.Join(cni.BinDirs, ", ")
	missing := cni.Lacking(active, cni.BinDirs)
	if len(missing) == 0 {
		return check.Single(check.Pass(searched, "%s contains %s", searched, check.JoinNames(active.Needs)))
	}

	// While the runtime is down, only its files say where it will search, so this is a warning.
	// If it cannot be asked at all, the files have to do.
	cri := v.Node.Runtime.CRI
	certain := cri.OK() || cri.State == facts.Denied || !v.Live()
	noun := "plugins"
	if len(missing) == 1 {
		noun = "plugin"
	}
	f := check.FailIf(certain, searched, "The runtime cannot find the CNI %s %s", noun, check.JoinNames(missing)).
		Evidencef(active.Path, "needs %s", check.JoinNames(missing)).
		WithEvidence(v.RuntimeSetting(facts.CNIBinDirs)...).
		Because(finding.About(active.Path, checkid.CNIConfig))
	return check.Single(withPluginAdvice(v, f, active, missing))
}

// withPluginAdvice adds the next step, which depends on whether the binaries are elsewhere on the node.
func withPluginAdvice(v *check.View, f finding.Finding, active *facts.CNIConfig, missing []string) finding.Finding {
	cni := v.Node.CNI
	usual := facts.UsualCNIBinDirs()
	for _, dir := range usual {
		if len(cni.Lacking(active, []string{dir})) == 0 {
			f = f.Evidencef(dir, "contains all of them").
				Advise("Set the runtime's CNI binary directory to %s.", dir)
			return v.ChangeRuntime(f, "Make containerd look for CNI plugins in "+dir, facts.CNIBinDirs, dir)
		}
	}
	if len(cni.Lacking(active, usual)) == 0 {
		return f.Evidencef(strings.Join(usual, ", "), "together contain all of them, but no single directory does").
			Advise("Copy the reference plugins into /opt/cni/bin, and make that the runtime's CNI binary directory.")
	}
	if slices.ContainsFunc(missing, isReferencePlugin) {
		return f.Advise("Install the CNI reference plugins "+
			"(the package kubernetes-cni or containernetworking-plugins) into %s.", cni.BinDirs[0])
	}
	return f.Advise("The %s pod on this node installs its binaries when it starts. Delete that pod.",
		check.AddonOf(*active)).
		Because(check.AgentOn(v.Node.Name))
}

// isReferencePlugin takes every binary that no known agent installs for a reference plugin, such as bridge.
func isReferencePlugin(binary string) bool {
	return facts.NetworkAddon(binary) == ""
}
