package checks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

const defaultServiceRange = "10.96.0.0/12"

func networkRoute() Check {
	return Check{
		ID: checkid.NetworkRoute, Title: "There is a default route", needs: live, run: judgeRoute,
		Means: `kubeadm picks its address by the default route. Packets for a Service also need some route, or the kernel
			refuses them before kube-proxy's rules can redirect them.`,
		Proof:  `The routing tables, read over netlink, and a connection to the Service named kubernetes.`,
		ByHand: `Add a default route. On an isolated network a route for the Service range is enough.`,
	}
}

func judgeRoute(v *view) []finding.Finding {
	network := v.Node.Network
	if !network.OK() {
		return one(unread("the routes", network.Outcome))
	}
	for _, route := range network.Value.Routes {
		if route.Destination.Bits() == 0 {
			return one(pass("default", "The default route is on %s", route.Interface))
		}
	}
	services := cmp.Or(v.serviceRange().Value, defaultServiceRange)
	sample, _, _ := strings.Cut(cmp.Or(slices.Concat(v.Cluster.APIAddresses, []string{services})...), "/")
	_, named := v.intended("localAPIEndpoint.advertiseAddress")
	if _, ok := network.Value.RouteTo(addrOf(sample)); (ok || v.Cluster.APIService.OK()) && (v.Node.Initialized() || named) {
		return one(pass("default", "There is no default route, but one for Services"))
	}
	broken := v.Node.Stage == facts.StageUninitialized && !named && !v.joinsAsWorker() || v.Cluster.APIService.Result == facts.Unreachable
	return one(failIf(broken, "default", "This machine has no default route").See("routes", "none covers the Service range").
		Advise("Add a default route, or on an isolated network: ip route add %s dev INTERFACE", services))
}

func networkPorts() Check {
	return Check{
		ID: checkid.NetworkPorts, Title: "The ports that Kubernetes needs are free for it", needs: live, run: judgePorts,
		Means:  `Another program, often another Kubernetes distribution, a host's own etcd or a load balancer, holds a port that a component must bind.`,
		Proof:  `Listening sockets and their processes, and "address already in use" in the log of a component that is down.`,
		ByHand: `Stop or move the other program. kdoctor never ends a process.`,
	}
}

func judgePorts(v *view) []finding.Finding {
	if !v.Node.Network.OK() {
		return one(unread("the listening sockets", v.Node.Network.Outcome))
	}
	var findings []finding.Finding
	for _, owner := range append(facts.ControlPlane(), facts.KubeletUser) {
		said := pick(owner == facts.KubeletUser, v.kubeletsLastWords(), v.lastWordsOf(owner))
		for _, listener := range v.Node.Network.Value.Listeners {
			port := strconv.Itoa(int(listener.Address.Port()))
			proved := mentionsAny(said.Text, "address already in use") && strings.Contains(said.Text, ":"+port+":")
			own := listener.Program != "" && strings.HasPrefix(owner, listener.Program) && !v.startedAt(owner).IsZero()
			wanted := !v.Node.Initialized() && slices.Contains(v.portsOf(owner), port)
			if (wanted || proved && !own) && !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Subject == port }) {
				holder := pick(listener.PID == 0, "another program", listener.Program+" (PID "+strconv.Itoa(listener.PID)+")")
				findings = append(findings, fail(port, "Port %s, which %s needs, is held by %s", port, called(owner), holder).Concerning(owner).
					See(listener.Address.String(), "%s listens there", holder).With(quote(owner+"'s log", said)...).Advise("Stop that program, or move it to another port."))
			}
		}
	}
	return findings
}

// portsOf lists the ports that kubeadm is about to give a component.
func (v *view) portsOf(component string) []string {
	_, external := v.intended("etcd.external.endpoints")
	if component != facts.KubeletUser && v.joinsAsWorker() || component == facts.EtcdServer && external || v.Node.Stage == facts.StageNotANode {
		return nil
	}
	bindPort, _ := v.intended("localAPIEndpoint.bindPort")
	return map[string][]string{
		facts.APIServer: {cmp.Or(bindPort.Value, "6443")}, facts.EtcdServer: {"2379", "2380"},
		facts.ControllerManager: {"10257"}, facts.Scheduler: {"10259"}, facts.KubeletUser: {"10250"},
	}[component]
}

func networkServices() Check {
	return Check{
		ID: checkid.NetworkServices, Title: "Service addresses work on this node", needs: joined | theAPI, run: judgeServices,
		Means:  `Pods find the API server through the Service named kubernetes. kube-proxy, or an add-on in its place, must turn that address into a real one.`,
		Proof:  `A TCP connection from this node to that Service.`,
		ByHand: `Look at kube-proxy's pod and log on this node, and at the endpoints of that Service.`,
	}
}

func judgeServices(v *view) []finding.Finding {
	probe := v.Cluster.APIService
	switch {
	case probe.OK():
		return one(pass(probe.Target, "The Service at %s answers", probe.Target))
	case !probe.Failed():
		return one(skip("", "Not tried: the node is not Ready, or --no-network is set"))
	}
	return one(fail(probe.Target, "Service addresses do not work on this node").See(probe.Target, "%s", probe.Detail).
		Advise("Look at kube-proxy's log on this node, and at `kubectl get endpoints kubernetes`.").
		StartingIf(v.justStarted() || v.within(grace.KubeProxySync, v.kubeProxyContainer().Started)).
		Because(finding.Any(checkid.KubeProxyReady, checkid.KubeProxyServer, checkid.NetworkRoute, checkid.NetworkAddress, checkid.InitPhases), finding.About("cilium", checkid.CNIPods)))
}
