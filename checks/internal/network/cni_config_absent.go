package network

import (
	"path/filepath"
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

// noCNIConfig is the finding about a node without any CNI configuration. It tells a cluster that has no plugin
// yet from one whose plugin has not reached this node.
func noCNIConfig(v *check.View) finding.Finding {
	dir := v.Node.CNI.Dir
	detail := "contains no .conf, .conflist or .json file"
	if dir.Exists() && !dir.OK() {
		detail = dir.Error
	}
	f := check.Fail(dir.Path, "This node has no CNI configuration").
		Evidencef(dir.Path, "%s", detail).
		Requires(capability.NodeIdentity)

	if addons := v.Addons(); len(addons) > 0 {
		f.Summary = addons[0] + " has not written its CNI configuration on this node"
		return f.WithEvidence(v.RuntimeSetting(facts.CNIConfDir)...).
			Advise("Its pod writes the file when it starts, to /etc/cni/net.d by default. "+
				"Delete that pod to have it written again.").
			Requires(check.AgentOn(v.Node.Name)...).
			Requires(capability.NodeStatus, capability.Sandboxes).
			StartingIf(agentIsNewHere(v))
	}
	// A Ready node shows that the cluster has a plugin, though not one that kdoctor knows.
	for i := range v.Cluster.Nodes.Value {
		node := &v.Cluster.Nodes.Value[i]
		if node.Name != v.Node.Name && facts.NodeIsReady(node) {
			return f.Evidencef("Node/"+node.Name, "is Ready, so it has a CNI configuration").
				Advise("Configure the CNI plugin here as on the other nodes.")
		}
	}
	return asNoPluginInstalled(v, f)
}

// agentIsNewHere reports whether the plugin was installed, or this node joined, too recently for the agent to be up.
func agentIsNewHere(v *check.View) bool {
	for _, workload := range v.Cluster.Workloads.Value {
		if facts.NetworkAddon(workload.Name) != "" && v.RecentByServerClock(grace.NewWorkload, workload.Created) {
			return true
		}
	}
	own := v.OwnNode()
	return own != nil && v.RecentByServerClock(grace.NodeJoin, own.CreationTimestamp.Time)
}

// asNoPluginInstalled turns the finding about this node's missing configuration into one about the whole cluster.
func asNoPluginInstalled(v *check.View, f finding.Finding) finding.Finding {
	// A worker that may not list DaemonSets can speak only for itself.
	if v.Cluster.Workloads.OK() || v.Node.Role == facts.RoleControlPlane {
		f.Summary = "No CNI plugin is installed"
	}
	advice := "This is the next step after kubeadm init: install one CNI plugin (a pod network add-on)"
	if v.Node.Role == facts.RoleWorker {
		advice = "No pod of a CNI plugin is bound to this node. If the cluster has none, install one (a pod network add-on)"
	}
	if podCIDR := v.PodCIDR().Value; podCIDR != "" {
		advice += " that uses the pod CIDR " + podCIDR
	}
	f = f.Advise("%s.", advice).
		Breaks(capability.CNIInstalled)

	for _, plugin := range cni.All() {
		if plugin.Operator != "" {
			f = withOperator(v, f, plugin)
		}
	}
	// No plugin can be installed until the API has worked once, which a kube-proxy pod would show.
	if !slices.ContainsFunc(v.Node.Runtime.Sandboxes.Value, isKubeProxySandbox) {
		f = f.Requires(capability.APIRead, capability.InitFinished)
	}
	return f
}

// withOperator adds an operator that is there to install a plugin. It stays Running while it refuses its settings.
func withOperator(v *check.View, f finding.Finding, plugin cni.Plugin) finding.Finding {
	for _, diagnosis := range v.Diagnoses {
		if diagnosis.Owner.Name == plugin.Operator {
			return f.Evidencef(diagnosis.Owner.String(), "%s", diagnosis.Summary)
		}
	}
	operator, found := findWorkload(v, plugin.Operator)
	if !found || operator.Ready == 0 {
		return f
	}
	f.Summary = plugin.Operator + " runs, but has not installed " + plugin.Name
	return f.Evidencef("Deployment/"+operator.Name, "is ready, and there is no DaemonSet of %s", plugin.Name).
		Advise("It needs an Installation whose IP pool lies within the cluster's pod CIDR. For what it waits for: %s",
			plugin.OperatorStatus).
		StartingIf(v.RecentByServerClock(grace.NewWorkload, operator.Created))
}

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
