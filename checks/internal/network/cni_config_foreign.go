package network

import (
	"path/filepath"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// onlyForeignConfig finds a runtime that has fallen back on a file which is no pod network of this cluster, such
// as podman's. The node is then Ready.
func onlyForeignConfig(v *check.View, active facts.CNIConfig) (finding.Finding, bool) {
	name := filepath.Base(active.Path)
	if slices.Equal(active.Plugins, []string{"loopback"}) {
		return check.Fail(active.Path, "The runtime uses %s, which gives pods no network", name).
			Evidencef(active.Path, "sorts first, and has only the plugin loopback").
			Advise("Move it out of the directory, and install a CNI plugin if the cluster has none.").
			Requires(check.AgentOn(v.Node.Name)...), true
	}
	// kube-router may be there only for policies or Services.
	plugin, installed := installedPlugin(v, func(plugin cni.Plugin) bool { return plugin.FileName == "" })
	own := v.OwnNode()
	subnets := subnetsOf(active)
	if !installed || own == nil || len(subnets) == 0 || v.PodCIDR().Value == "" || check.AddonOf(active) != "" {
		return finding.Finding{}, false
	}
	if overlapsPodCIDROf(own, subnets[0]) {
		return finding.Finding{}, false
	}
	return check.Fail(active.Path, "%s has not written its CNI configuration on this node, so the runtime uses %s", plugin.Name, name).
		Evidencef(active.Path, "gives pods addresses from %s", check.JoinNames(active.Subnets)).
		SettingEvidencef(v.PodCIDR(), "the pod CIDR is %s", v.PodCIDR().Value).
		Advise("Move %s out of the directory, and delete the pod of %s to have its file written. "+
			"Then recreate the pods on this node.", name, plugin.Name).
		Requires(check.AgentOn(v.Node.Name)...).
		StartingIf(agentIsNewHere(v)), true
}
