package network

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func NetworkRoute() check.Check {
	return check.Check{
		ID: checkid.NetworkRoute, Title: "There is a default route", Needs: check.NeedsLive, Run: judgeRoute,
		Description: `kubeadm picks its address by the default route. Packets for a Service also need some route, or the kernel
			refuses them before kube-proxy's rules can redirect them.`,
		Method:    `The routing tables, read over netlink, and a connection to the Service named kubernetes.`,
		ManualFix: `Add a default route. On an isolated network a route for the Service range is enough.`,
	}
}

func judgeRoute(v *check.View) []finding.Finding {
	network := v.Node.Network
	if !network.OK() {
		return check.Single(check.UnknownFile("the routes", network.Outcome))
	}
	for _, route := range network.Value.Routes {
		if route.Destination.Bits() == 0 {
			return check.Single(check.Pass("default", "The default route is on %s", route.Interface))
		}
	}
	services := cmp.Or(v.ServiceCIDR().Value, check.DefaultServiceCIDR)
	sample, _, _ := strings.Cut(cmp.Or(slices.Concat(v.Cluster.APIAddresses, []string{services})...), "/")
	_, named := v.IntendedSetting("localAPIEndpoint.advertiseAddress")
	if _, ok := network.Value.RouteTo(check.AddrOf(sample)); (ok || v.Cluster.APIService.OK()) && (v.Node.Initialized() || named) {
		return check.Single(check.Pass("default", "There is no default route, but one for Services"))
	}
	broken := v.Node.Stage == facts.StageUninitialized && !named && !v.JoinsAsWorker() || v.Cluster.APIService.Result == facts.Unreachable
	return check.Single(check.FailIf(broken, "default", "This machine has no default route").Evidencef("routes", "none covers the Service range").
		Advise("Add a default route, or on an isolated network: ip route add %s dev INTERFACE", services))
}

func NetworkPorts() check.Check {
	return check.Check{
		ID: checkid.NetworkPorts, Title: "The ports that Kubernetes needs are free for it", Needs: check.NeedsLive, Run: judgePorts,
		Description: `Another program, often another Kubernetes distribution, a host's own etcd or a load balancer, holds a port that a component must bind.`,
		Method:      `Listening sockets and their processes, and "address already in use" in the log of a component that is down.`,
		ManualFix:   `Stop or move the other program. kdoctor never ends a process.`,
	}
}

func judgePorts(v *check.View) []finding.Finding {
	if !v.Node.Network.OK() {
		return check.Single(check.UnknownFile("the listening sockets", v.Node.Network.Outcome))
	}
	var findings []finding.Finding
	for _, owner := range append(facts.ControlPlane(), facts.KubeletName) {
		said := check.Pick(owner == facts.KubeletName, v.KubeletFatalLogLine(), v.FatalLogLineOf(owner))
		for _, listener := range v.Node.Network.Value.Listeners {
			port := strconv.Itoa(int(listener.Address.Port()))
			proved := check.MentionsAny(said.Text, "address already in use") && strings.Contains(said.Text, ":"+port+":")
			own := listener.Program != "" && strings.HasPrefix(owner, listener.Program) && !v.StartedAt(owner).IsZero()
			wanted := !v.Node.Initialized() && slices.Contains(portsOf(v, owner), port)
			if (wanted || proved && !own) && !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Subject == port }) {
				holder := check.Pick(listener.PID == 0, "another program", listener.Program+" (PID "+strconv.Itoa(listener.PID)+")")
				findings = append(findings, check.Fail(port, "Port %s, which %s needs, is held by %s", port, check.DisplayName(owner), holder).WithAliases(owner).
					Evidencef(listener.Address.String(), "%s listens there", holder).WithEvidence(check.LogEvidence(owner+"'s log", said)...).Advise("Stop that program, or move it to another port."))
			}
		}
	}
	return findings
}

// portsOf lists the ports that kubeadm is about to give a component.
func portsOf(v *check.View, component string) []string {
	_, external := v.IntendedSetting("etcd.external.endpoints")
	if component != facts.KubeletName && v.JoinsAsWorker() || component == facts.EtcdServer && external || v.Node.Stage == facts.StageNotANode {
		return nil
	}
	bindPort, _ := v.IntendedSetting("localAPIEndpoint.bindPort")
	return map[string][]string{
		facts.APIServer: {cmp.Or(bindPort.Value, "6443")}, facts.EtcdServer: {"2379", "2380"},
		facts.ControllerManager: {"10257"}, facts.Scheduler: {"10259"}, facts.KubeletName: {"10250"},
	}[component]
}

func NetworkServices() check.Check {
	return check.Check{
		ID: checkid.NetworkServices, Title: "Service addresses work on this node", Needs: check.NeedsInitialized | check.NeedsAPI, Run: judgeServices,
		Description: `Pods find the API server through the Service named kubernetes. kube-proxy, or an add-on in its place, must turn that address into a real one.`,
		Method:      `A TCP connection from this node to that Service.`,
		ManualFix:   `Look at kube-proxy's pod and log on this node, and at the endpoints of that Service.`,
	}
}

func judgeServices(v *check.View) []finding.Finding {
	probe := v.Cluster.APIService
	switch {
	case probe.OK():
		return check.Single(check.Pass(probe.Target, "The Service at %s answers", probe.Target))
	case !probe.Failed():
		return check.Single(check.Skip("", "Not tried: the node is not Ready, or --no-network is set"))
	}
	return check.Single(check.Fail(probe.Target, "Service addresses do not work on this node").Evidencef(probe.Target, "%s", probe.Detail).
		Advise("Look at kube-proxy's log on this node, and at `kubectl get endpoints kubernetes`.").
		StartingIf(v.JustStarted() || v.RecentByNodeClock(grace.KubeProxySync, kubeProxyContainer(v).Started)).
		Because(finding.Any(checkid.KubeProxyReady, checkid.KubeProxyServer, checkid.NetworkRoute, checkid.NetworkAddress, checkid.InitPhases), finding.About("cilium", checkid.CNIPods)))
}
