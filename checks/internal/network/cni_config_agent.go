package network

import (
	"path/filepath"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// faultOfAgentsConfig judges an active file that an installed plugin has written. The others are valid.
func faultOfAgentsConfig(v *check.View, active facts.CNIConfig, others []facts.CNIConfig) (finding.Finding, bool) {
	plugin, found := v.WriterOf(active)
	if !found || plugin.Meta {
		return finding.Finding{}, false
	}
	if plugin.TokenRefused != "" && v.SandboxErrorMentions(plugin.TokenRefused) {
		return refusedToken(v, active, plugin), true
	}
	for _, other := range others {
		if rival, found := v.WriterOf(other); found && competes(active, plugin, rival) {
			return twoPlugins(active, other, plugin, rival), true
		}
	}
	return finding.Finding{}, false
}

func refusedToken(v *check.View, config facts.CNIConfig, plugin cni.Plugin) finding.Finding {
	return check.Fail(config.Path, "The API server refuses the token of %s's CNI plugin", plugin.Name).
		Evidencef("a pod sandbox on this node", "fails with %q", plugin.TokenRefused).
		Advise("The pod of %s writes that token, and renews it. Delete that pod on this node.", plugin.Name).
		Breaks(capability.PodNetwork).
		Requires(capability.Tokens, capability.Clock).
		Requires(check.AgentOn(v.Node.Name)...)
}

// competes is false for the ways in which two plugins are meant to work together.
func competes(active facts.CNIConfig, plugin, rival cni.Plugin) bool {
	isChained := slices.ContainsFunc(active.Plugins, func(binary string) bool { return cni.Of(binary).Name == rival.Name })
	// Calico with host-local takes addresses from the podCIDR, and leaves it to flannel to carry them.
	isCarried := plugin.Routed && active.ReservationDir != "" && rival.NeedsPodCIDR
	return rival.Name != plugin.Name && !rival.Meta && !isChained && !isCarried
}

// twoPlugins only warns, since this is also how a cluster looks while it moves from one plugin to another.
func twoPlugins(active, other facts.CNIConfig, plugin, rival cni.Plugin) finding.Finding {
	return check.Warn(active.Path, "Two CNI plugins are installed: %s and %s", plugin.Name, rival.Name).
		Evidencef(active.Path, "sorts first, so new pods on this node use %s", plugin.Name).
		Evidencef(other.Path, "is not used, but older pods may still be on %s", rival.Name).
		Advise("Uninstall one, remove its file (such as %s) from every node, and recreate the pods.", filepath.Base(other.Path))
}
