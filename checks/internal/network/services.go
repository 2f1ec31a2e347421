package network

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

// Services checks that a Service's cluster IP can be reached from this node.
func Services() check.Check {
	return check.Check{
		ID:    checkid.NetworkServices,
		Title: "Service IPs work on this node",
		Description: `Pods reach the API server through the Service named kubernetes. kube-proxy, or a CNI plugin
			that replaces it, must forward that cluster IP to a real address.`,
		Method:    `A TCP connection from this node to that Service.`,
		ManualFix: `Check kube-proxy's pod and log on this node, and the endpoints of that Service.`,
		Needs:     check.NeedsInitialized | check.NeedsAPI,
		Reads:     input.Runtime | input.Sandboxes | input.Cluster | input.Services,
		Breaks:    []capability.Kind{capability.ServiceRouting},
		Run:       checkServices,
	}
}

func checkServices(v *check.View) []finding.Finding {
	probe := v.Cluster.APIService
	if probe.OK() {
		return check.Single(check.Pass(probe.Target, "The Service at %s answers", probe.Target))
	}
	if !probe.Failed() {
		return check.Single(serviceNotTried(v))
	}
	proxyStarting := v.RecentByNodeClock(grace.KubeProxySync, kubeProxyContainer(v).Started)
	return check.Single(check.Fail(probe.Target, "Service IPs do not work on this node").
		Evidencef(probe.Target, "%s", probe.Detail).
		Advise("Compare `kubectl get endpoints kubernetes` with the addresses of the API servers.").
		AsSymptom().
		Requires(capability.NamedThings.Of("DaemonSet kube-system/kube-proxy")).
		StartingIf(v.JustStarted() || proxyStarting).
		Requires(capability.ServiceProxy, capability.Route, capability.Address, capability.InitFinished).
		Requires(capability.Running.Of(facts.APIServer)). // one that is not ready leaves the endpoints
		Requires(capability.CNIAgent.Of(cni.Cilium)))     // it may stand in for kube-proxy
}

// serviceNotTried says why no packet was sent to a Service.
func serviceNotTried(v *check.View) finding.Finding {
	own := v.OwnNode()
	switch {
	case v.NoNetwork:
		return check.Skip("", "Not tried: --no-network is set")
	case !v.Cluster.Nodes.OK():
		return v.UnknownResource("the nodes", v.Cluster.Nodes.Outcome)[0]
	case own == nil:
		return check.Skip("", "Not tried: the cluster has no Node of this machine's name")
	case !facts.NodeIsReady(own): // without kube-proxy's rules, the packet would leave by the default route
		return check.Skip("", "Not tried: Services need not work until the node is Ready")
	}
	return check.Unknown("", "Not tried: the Service's address or its answer was not collected").
		Requires(capability.APIRead, capability.Storage, capability.Permissions.Of(facts.Admin), capability.Collection)
}
