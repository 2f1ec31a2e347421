package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/packetpath"
	"kdoctor/internal/trace"
)

// judgePath returns the finding about a path that is broken, unless that says nothing about the cluster.
func judgePath(v *check.View, path facts.PodPath) (finding.Finding, bool) {
	if !path.Broken() || isBesideThePoint(v, path) {
		return finding.Finding{}, false
	}
	hop := decidingHop(v, v.DataPath.From, path)
	if hop.Reason == trace.NetworkPolicy || v.DataPath.HasOwnRules {
		return check.Skip(pathSubject(path), "Not proved: a NetworkPolicy, or a rule in the pod itself, keeps %s from %s",
			sourceName(v), endName(v, path)), true
	}

	who := "Pods on " + v.Node.Name
	if v.DataPath.From.Name == "" {
		who = v.Node.Name
	}
	f := check.FailIf(isProved(v, path, hop), pathSubject(path), "%s cannot reach %s", who, endName(v, path))
	if hop.Reason != trace.MTU {
		f = f.Evidencef("from "+sourceName(v), "%s %s: %s", strings.ToUpper(string(path.Protocol)), path.To, path.Attempt.Detail)
	}
	f = f.WithEvidence(hop.Evidence...).Advise("%s", adviceOf(hop))
	if isCause(hop) {
		f.Summary += causeOf(hop, path)
		f.Subject = causeSubject(hop)
	} else {
		f = f.AsSymptom().Requires(capability.PodLinks)

		if hop.Summary != "" {
			f = f.Evidencef("the packet", "%s", hop.Summary)
		}
	}
	if path.End == facts.EndPod {
		f = f.Affects(path.Pod.Node)
	}
	if hop.Reason == trace.MTU && f.Status == finding.Warn {
		f = f.Evidencef("that port", "is closed, so a rule that clamps TCP's segment size would not show")
	} else if mayBePolicy(v, path) && f.Status == finding.Warn {
		f = f.Evidencef("NetworkPolicies", "may forbid it, so this does not prove a fault")
	}
	return withWhatAPathNeeds(v, f, path).StartingIf(pathIsNew(v, path)), true
}

// isBesideThePoint is true if the other end fails for the node too, or another pod on that node answers.
func isBesideThePoint(v *check.View, path facts.PodPath) bool {
	switch path.End {
	case facts.EndOutside:
		return !path.FromNode.OK()
	case facts.EndAPIService:
		return v.Cluster.APIService.Failed() // network.services reports that
	case facts.EndDNS: // the paths to its pods say more
		isServer := func(other facts.PodPath) bool { return other.End == facts.EndPod && other.To.Port() == dnsPort }
		mayWork := func(other facts.PodPath) bool { return !other.Attempt.Failed() || other.Answered() }
		servers := check.Filter(v.DataPath.Paths, isServer)
		return len(servers) > 0 && !slices.ContainsFunc(servers, mayWork)
	case facts.EndPod:
		return slices.ContainsFunc(v.DataPath.Paths, func(other facts.PodPath) bool {
			return other.End == facts.EndPod && goesTheSameWay(other, path) && other.Answered() && !other.Broken()
		})
	default:
		return false
	}
}

func goesTheSameWay(a, b facts.PodPath) bool {
	return a.Pod.Node == b.Pod.Node && a.SecondFamily == b.SecondFamily
}

// decidingHop asks trace to explain one path. It returns the zero value if that names no hop.
func decidingHop(v *check.View, from facts.PathPod, path facts.PodPath) trace.Hop {
	t := &facts.Trace{
		TraceRequest: facts.TraceRequest{
			Namespace: from.Namespace,
			Pod:       from.Name,
			Target:    facts.TraceTarget{Text: path.To.String(), Kind: facts.ToAddress, Address: path.To.Addr(), Port: int(path.To.Port())},
			Protocol:  path.Protocol,
		},
		Host: *v.Snapshot,
		Source: facts.TracePod{
			Namespace:   from.Namespace,
			Name:        from.Name,
			Addresses:   []netip.Addr{path.Route.Value.Source},
			HostNetwork: from.Name == "",
			Local:       true,
			Entered:     facts.Outcome{State: facts.OK},
			HostLink:    path.Route.Value.HostLink,
		},
		Address:        path.To,
		Route:          path.Route,
		Attempt:        path.Attempt,
		MTU:            path.MTU,
		FromNode:       path.FromNode,
		Nodes:          v.Cluster.Nodes,
		Clues:          path.Clues,
		PodSubnets:     v.PodRanges(),
		ServiceSubnets: check.ParsePrefixes(v.ServiceCIDR().Value),
	}
	if path.Answered() { // only its large packets are lost
		t.Attempt.Result = facts.Reached
	}
	t.Peer = facts.TracePeer{Address: path.To, Attempt: t.Attempt, Node: path.Pod.Node, OnNode: path.End == facts.EndNode}
	if path.End == facts.EndPod {
		t.Peer.Pod = facts.Known(facts.TracePod{Namespace: path.Pod.Namespace, Name: path.Pod.Name, Local: path.Pod.Node == v.Node.Name})
		t.Peer.Pod.Value.HostLink = path.HostLink
	}
	report, err := trace.Explain(t)
	if err != nil || report.Deciding() < 0 {
		return trace.Hop{}
	}
	return report.Hops[report.Deciding()]
}

// isCause reports whether a hop names a rule, a route or a setting.
func isCause(hop trace.Hop) bool {
	causes := []trace.Reason{
		trace.Firewall, trace.NoRoute, trace.WrongRoute, trace.NoMasquerade, trace.Redirected, trace.Untracked,
		trace.Link, trace.Setting, trace.MTU,
	}
	return hop.Status == finding.Fail && slices.Contains(causes, hop.Reason)
}

// isProved tells a broken cluster from a policy.
func isProved(v *check.View, path facts.PodPath, hop trace.Hop) bool {
	isInferred := hop.Kind == trace.KindNetwork || hop.Reason == trace.NoRoute || hop.Reason == trace.NoMasquerade || !isCause(hop)
	switch {
	case path.End == facts.EndNode: // few pods need their node, and a firewall may be meant to keep them out
		return false
	case isInferred && mayBePolicy(v, path):
		return false
	case hop.Reason == trace.MTU: // only an open port tells the segment size, to which TCP would keep
		return path.Attempt.OK()
	case path.End == facts.EndOutside:
		// Pods may be kept in on purpose, and CoreDNS be given another server.
		usedByCoreDNS := v.Cluster.Setting(facts.CoreDNSConfig, "forward") == "/etc/resolv.conf"
		return isCause(hop) && (hop.Reason == trace.NoMasquerade && usedByCoreDNS || failsOutsideNames(v))
	case path.End == facts.EndPod && path.To.Port() != dnsPort && !isCause(hop):
		// Only CoreDNS has to admit everybody. Another pod may have a firewall or a policy of its own.
		onThatNode := check.Filter(v.DataPath.Paths, func(other facts.PodPath) bool { return goesTheSameWay(other, path) })
		return len(onThatNode) > 1 && !enforcesPolicies(v)
	}
	return true
}

// enforcesPolicies is false only for a CNI plugin that is known not to, with no engine beside it.
func enforcesPolicies(v *check.View) bool {
	hasEngine := slices.ContainsFunc(v.Node.Firewall.Value.Chains, func(chain facts.Chain) bool {
		return check.MentionsAny(packetpath.ChainName(chain), "network-polic", "kube-pod-fw", "kube-nwplcy", "cali-")
	})
	network := v.PodNetwork()
	return hasEngine || !network.Bridged || network.Plugin.EnforcesPolicies
}

// mayBePolicy covers the policies that no rule of this node shows: those of another node, and those in eBPF.
func mayBePolicy(v *check.View, path facts.PodPath) bool {
	ends := check.Filter([]string{v.DataPath.From.Namespace, path.Pod.Namespace}, func(name string) bool { return name != "" })
	isolated := v.DataPath.Isolated
	if isolated.OK() && slices.ContainsFunc(ends, func(name string) bool { return slices.Contains(isolated.Value, name) }) {
		return true
	}
	if !enforcesPolicies(v) {
		return false
	}
	// Calico, Cilium and Antrea have kinds of their own, which usually spare the system.
	onlySystem := !slices.ContainsFunc(ends, func(name string) bool { return name != metav1.NamespaceSystem })
	return !isolated.OK() || !onlySystem
}

func pathSubject(path facts.PodPath) string {
	if path.End == facts.EndPod {
		return path.Pod.Node
	}
	return string(path.End)
}

// causeOf ends the summary. Trace speaks of one connection, and this is about all.
func causeOf(hop trace.Hop, path facts.PodPath) string {
	switch hop.Reason {
	case trace.MTU:
		return fmt.Sprintf(" with packets above %d bytes, so transfers hang", cmp.Or(path.MTU.Out.Largest, path.MTU.Echo.Largest))
	case trace.NoMasquerade:
		return ": their packets are not masqueraded"
	default:
		return ". " + hop.Summary
	}
}

// causeSubject is the same for all the paths that one fault breaks.
func causeSubject(hop trace.Hop) string { return string(hop.Reason) }

func adviceOf(hop trace.Hop) string {
	if hop.Advice == "" {
		return "For every hop of that path, run: kdoctor trace POD TARGET"
	}
	return strings.TrimSpace(hop.Advice + " " + strings.Join(hop.Commands, " && "))
}

func withWhatAPathNeeds(v *check.View, f finding.Finding, path facts.PodPath) finding.Finding {
	needs := []capability.Spec{capability.Forwarding, capability.Route, capability.Address, capability.PodNetwork}
	f = f.Requires(needs...)
	for _, link := range v.Node.Network.Value.Routing.Value.Links {
		if link.TunnelPort != 0 && path.Clues.TunnelEnd.IsValid() {
			f = f.Requires(capability.OpenPort.Of(fmt.Sprintf("%d/udp", link.TunnelPort)))
		}
	}
	switch path.End {
	case facts.EndPod:
		// A pod keeps its Ready condition while its kubelet is down.
		node := path.Pod.Node
		return f.RequiresOn(node, append(needs, capability.NodeStatus)...).
			Requires(capability.NodeReady.Of(node)).
			Requires(check.AgentOn(node)...)
	case facts.EndDNS:
		return f.Requires(capability.ServiceRouting, capability.ClusterDNS, capability.PodNameserver)
	case facts.EndAPIService:
		apiPort := check.ParseURL(v.Node.LocalAPIServer()).Port() + "/tcp"
		return f.Requires(capability.ServiceRouting, capability.Running.Of(facts.APIServer), capability.OpenPort.Of(apiPort))
	case facts.EndNode:
		return f.Requires(capability.Kubelet, capability.OpenPort)
	case facts.EndOutside:
		return f.Because(finding.Any(cniPoolID))
	default:
		return f
	}
}

// pathIsNew reports whether the routes, the rules or the other end may still be on their way.
func pathIsNew(v *check.View, path facts.PodPath) bool {
	isNew := func(name string) bool {
		node := v.Cluster.Node(name)
		return node != nil && v.RecentByServerClock(grace.NodeReady, facts.NodeCondition(node, corev1.NodeReady).LastTransitionTime.Time)
	}
	isService := path.End == facts.EndDNS || path.End == facts.EndAPIService
	proxyIsNew := isService && v.RecentByNodeClock(grace.KubeProxySync, kubeProxyContainer(v).Started)
	dnsIsMoving := (path.End == facts.EndDNS || path.To.Port() == dnsPort && path.End == facts.EndPod) && coreDNSIsMoving(v)
	return v.JustBooted() || isNew(v.Node.Name) || isNew(path.Pod.Node) || proxyIsNew || dnsIsMoving
}
