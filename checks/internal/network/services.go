package network

import (
	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// NetworkServices checks that a Service's cluster IP can be reached from this node.
func NetworkServices() check.Check {
	return check.Check{
		ID:    checkid.NetworkServices,
		Title: "Service addresses work on this node",
		Description: `Pods find the API server through the Service named kubernetes. kube-proxy, or an add-on in its
			place, must turn that address into a real one.`,
		Method:    `A TCP connection from this node to that Service.`,
		ManualFix: `Look at kube-proxy's pod and log on this node, and at the endpoints of that Service.`,
		Needs:     check.NeedsInitialized | check.NeedsAPI,
		Run:       checkServices,
	}
}

func checkServices(v *check.View) []finding.Finding {
	probe := v.Cluster.APIService
	if probe.OK() {
		return check.Single(check.Pass(probe.Target, "The Service at %s answers", probe.Target))
	}
	if !probe.Failed() {
		return check.Single(check.Skip("", "Not tried: the node is not Ready, or --no-network is set"))
	}
	proxyStarting := v.RecentByNodeClock(grace.KubeProxySync, kubeProxyContainer(v).Started)
	return check.Single(check.Fail(probe.Target, "Service addresses do not work on this node").
		Evidencef(probe.Target, "%s", probe.Detail).
		Advise("Look at kube-proxy's log on this node, and at `kubectl get endpoints kubernetes`.").
		StartingIf(v.JustStarted() || proxyStarting).
		Because(
			finding.Any(checkid.KubeProxyReady, checkid.KubeProxyServer),
			finding.Any(checkid.NetworkRoute, checkid.NetworkAddress, checkid.InitPhases),
			finding.About(cilium, checkid.CNIPods), // it may stand in for kube-proxy
		))
}
