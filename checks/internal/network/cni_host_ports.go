package network

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

const cniHostPortsID checkid.ID = "cni.host-ports"

// CNIHostPorts finds a hostPort that no CNI plugin opens.
func CNIHostPorts() check.Check {
	return check.Check{
		ID:    cniHostPortsID,
		Title: "The CNI configuration opens the hostPorts of pods",
		Description: `The plugin portmap writes the rules for a hostPort. Without it the pod runs and is Ready, and the port
			on the node says "connection refused".`,
		Method:    `The hostPorts of this node's pods, against the plugins in its CNI configuration.`,
		ManualFix: `Add {"type": "portmap", "capabilities": {"portMappings": true}} to its plugins, and recreate the pods.`,
		Needs:     check.NeedsInitialized | check.NeedsAPI,
		Reads:     input.Runtime | input.CNI | input.Cluster | input.Pods | input.CNIConfigs,
		Run:       checkHostPorts,
	}
}

func checkHostPorts(v *check.View) []finding.Finding {
	active := v.ActiveCNI()
	switch {
	case active == nil || !active.OK():
		return check.Single(check.Skip("", "There is no usable CNI configuration"))
	case slices.Contains(active.Plugins, "portmap"):
		return check.Single(check.Pass(active.Path, "%s has the plugin portmap", active.Path))
	case check.AddonOf(*active) != "" && !check.PluginOf(*active).NeedsPortmap:
		return check.Single(check.Skip("", "The CNI plugin may open hostPorts itself"))
	}
	for i := range v.Cluster.Pods.Value {
		pod := &v.Cluster.Pods.Value[i]
		if port := facts.MappedHostPort(pod); port != 0 && pod.Spec.NodeName == v.Node.Name {
			f := check.Warn(active.Path, "hostPorts do not work on this node: its CNI configuration has no portmap").
				Evidencef(active.Path, "has the plugins %s", check.JoinNames(active.Plugins)).
				Evidencef("Pod "+pod.Namespace+"/"+pod.Name, "has hostPort: %d", port).
				Advise(`Add {"type": "portmap", "capabilities": {"portMappings": true}} to its plugins, and recreate the pod.`)
			return check.Single(f)
		}
	}
	return check.Single(check.Skip("", "No pod on this node was seen to have a hostPort"))
}
