package network

import (
	"fmt"
	"slices"
	"strings"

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
	f = f.AsNextStep("%s. %s", advice, commonPlugins(v)).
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

// commonPlugins names each one's install page, and the setting that must agree with the cluster.
func commonPlugins(v *check.View) string {
	podCIDR := v.PodCIDR().Value
	var choices []string
	for _, plugin := range cni.All() {
		switch {
		case plugin.InstallPage == "":
		case podCIDR != "":
			choice := fmt.Sprintf("%s, with %s set to %s (%s)", plugin.Name, plugin.CIDRSetting, podCIDR, plugin.InstallPage)
			choices = append(choices, choice)
		case !plugin.NeedsPodCIDR || v.Node.Role == facts.RoleWorker: // which may not be able to see the pod CIDR
			choices = append(choices, fmt.Sprintf("%s, whose pod CIDR is %s (%s)", plugin.Name, plugin.CIDRSetting, plugin.InstallPage))
		}
	}
	return "Common ones are " + strings.Join(choices, "; ") + "."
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
