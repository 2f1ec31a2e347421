package checks

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
	"kdoctor/internal/stuck"
)

// Aliases of findings about nodes. silent is followed by the node's name.
const (
	unregistered = "unregistered"
	silent       = "silent "
)

func nodeReady() Check {
	return Check{
		ID: checkid.NodeReady, Title: "Every node is Ready", needs: clusterWide, run: judgeNodes,
		Means:  `A node is NotReady when its kubelet says so, most often for lack of a pod network, or when its kubelet has been silent for 50 seconds.`,
		Proof:  `The Ready condition of each Node, and that this machine has a Node at all.`,
		ByHand: `kubectl describe node, then sudo kdoctor check on that node.`,
	}
}

func judgeNodes(v *view) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.unlisted("the nodes", v.Cluster.Nodes.Outcome)
	}
	var findings []finding.Finding
	ownCluster := v.Node.Initialized() && (!v.Cluster.Access.Value.Chosen || v.ownNode() != nil)
	if certified, _ := v.certifiedName(); ownCluster && v.ownNode() == nil && v.kubelet("registerNode").Value != "false" && v.Cluster.Node(certified) == nil {
		log := v.Node.Kubelet.Log
		findings = append(findings, fail(v.Node.Name, "This machine is not registered as a node").Concerning(unregistered).See("the API", "has no Node named %s", v.Node.Name).
			With(quote(log.Source, logged(log, time.Time{}, "register node"))...).Advise("A kubelet registers only when it starts. If the Node was deleted, restart the kubelet.").
			Mend(remedy.Choice("Restart the kubelet, so that it registers again", remedy.RestartUnit{Name: "kubelet.service"})).
			Because(nodeIsDown(), finding.Any(checkid.HostHostname)).StartingIf(v.within(grace.NodeRegistration, v.Node.Kubelet.Unit.Value.Started, v.startedAt(facts.APIServer))))
	}
	for i := range v.Cluster.Nodes.Value {
		if node := &v.Cluster.Nodes.Value[i]; !isReady(node) {
			findings = append(findings, v.notReady(node))
		}
	}
	return orElse(findings, pass("", "%s Ready", pick(len(v.Cluster.Nodes.Value) == 1, "The node is", "All "+count(len(v.Cluster.Nodes.Value), "node")+" are")))
}

func (v *view) notReady(node *corev1.Node) finding.Finding {
	name, condition := node.Name, facts.NodeCondition(node, corev1.NodeReady)
	certified, _ := v.certifiedName()
	own := v.Node.Initialized() && (name == v.Node.Name || name == certified)
	where := pick(own, v.Node.Name, name)
	message := condition.Message
	if _, inner, wrapped := strings.Cut(message, "message:"); wrapped {
		message = inner
	}
	f := fail(name, "Node %s is NotReady", name).See("Node/"+name, "Ready=%s: %s", condition.Status, message).
		Advise("%s", pick(own, "Read: journalctl -u kubelet", "Run `sudo kdoctor check` on "+name+".")).Because(finding.On(where, nodeIsDown()))
	joining := v.lately(grace.NodeJoin, node.CreationTimestamp.Time)
	switch {
	case condition.Status != corev1.ConditionFalse:
		return f.Concerning(silent + name).StartingIf(own && v.justStarted() && v.kubeletWorks()).
			Because(pick(own, nil, finding.About(parseURL(v.Node.LocalAPIServer()).Port()+"/tcp", checkid.FirewallPorts)))
	case mentionsAny(condition.Message, "cni", "network plugin", "networkready"):
		f = f.Because(finding.On(where, finding.Any(checkid.CNIConfig, checkid.CNILoaded)), agentOn(name))
		if !own {
			f = f.Because(finding.About(noAddon, checkid.CNIConfig))
		}
		return f.StartingIf(own && v.networkReady() || joining && len(v.addons()) > 0)
	}
	return f.Because(finding.On(where, finding.Any(checkid.HostDisk))).StartingIf(joining || own && v.justStarted() || v.lately(grace.NodeNotReady, condition.LastTransitionTime.Time))
}

func nodePressure() Check {
	return Check{
		ID: checkid.NodePressure, Title: "No node is short of disk, memory or process IDs, or without its network", needs: clusterWide, run: judgePressure,
		Means:  `Under pressure the kubelet evicts pods, and the node gets a taint that comes back if it is removed.`,
		Proof:  `The conditions of each Node.`,
		ByHand: `Free what is short. The condition clears five minutes later.`,
	}
}

func judgePressure(v *view) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.unlisted("the nodes", v.Cluster.Nodes.Outcome)
	}
	var findings []finding.Finding
	for _, node := range v.Cluster.Nodes.Value {
		for _, condition := range node.Status.Conditions {
			causes, known := map[corev1.NodeConditionType][]finding.Ref{
				corev1.NodeDiskPressure: finding.On(node.Name, finding.Any(checkid.HostDisk)), corev1.NodeMemoryPressure: finding.On(node.Name, finding.Any(checkid.HostResources)),
				corev1.NodePIDPressure: nil, corev1.NodeNetworkUnavailable: finding.About(node.Name, checkid.CNIPods, checkid.NodeReady),
			}[condition.Type]
			if known && condition.Status == corev1.ConditionTrue {
				findings = append(findings, fail(node.Name+"/"+string(condition.Type), "Node %s has %s", node.Name, condition.Type).Concerning(node.Name).See("Node/"+node.Name, "%s", condition.Message).
					Advise("Run `sudo kdoctor check` on %s. The condition clears five minutes after its cause.", node.Name).Because(causes))
			}
		}
	}
	return findings
}

func nodeSandbox() Check {
	return Check{
		ID: checkid.NodeSandbox, Title: "Every node can set pods up", needs: clusterWide, run: judgeSandboxes,
		Means:  `Pods stay in ContainerCreating when their node cannot pull the sandbox image, or its CNI plugin fails. The cause is on that node.`,
		Proof:  `The latest FailedCreatePodSandBox event of each stuck pod.`,
		ByHand: `Run sudo kdoctor check on that node.`,
	}
}

func judgeSandboxes(v *view) []finding.Finding {
	if events := v.Cluster.Events; events.Exists() && !events.OK() {
		return v.unlisted("events", events.Outcome)
	}
	var findings []finding.Finding
	for _, c := range v.casesOf(func(c stuck.Case) bool { return c.Reason == stuck.SandboxImage || c.Reason == stuck.Sandbox }) {
		// A sandbox can also fail for a reason of the pod's own, such as its sysctls or its runtime class.
		if c.Reason == stuck.Sandbox && !facts.Essential(c.Pod) && (!mentionsAny(said(c), "setup network", "resolv") || mentionsAny(said(c), "network-attachment-definition")) {
			continue
		}
		for _, name := range c.Nodes {
			if !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Subject == name }) {
				findings = append(findings, v.noSandbox(name, c))
			}
		}
	}
	return findings
}

func (v *view) noSandbox(name string, c stuck.Case) finding.Finding {
	f := fail(name, "Node %s cannot set pods up", name).Advise("Run `sudo kdoctor check` on %s.", name).Because(finding.On(name, noSandboxes()))
	if c.Reason == stuck.SandboxImage {
		f.Summary = "Node " + name + " cannot pull its sandbox image"
	} else {
		f = f.Because(finding.On(name, noPodNetwork(), finding.Any(checkid.RuntimeProxy, checkid.NetworkServices)), agentOn(name))
	}
	for _, evidence := range c.Evidence {
		f = f.See(evidence.Source, "%s", stuck.Innermost(evidence.Detail))
	}
	if mentionsAny(said(c), "on [::1]:53", "on 127.0.0.1:53") {
		f = f.See("that address", "usually means that %s's /etc/resolv.conf names no nameserver; IPv6 is not at fault", name)
	}
	var last time.Time
	for _, event := range v.Cluster.Events.Value {
		last = pick(event.UID == string(c.Pod.UID) && event.Reason == "FailedCreatePodSandBox", event.Last, last)
	}
	if name != v.Node.Name || !v.Node.Initialized() {
		return f.StartingIf(c.Reason == stuck.Sandbox && len(v.addons()) > 0 && (v.lately(grace.FirstSandbox, c.Pod.CreationTimestamp.Time) ||
			v.Cluster.Node(name) != nil && v.lately(grace.NodeReady, facts.NodeCondition(v.Cluster.Node(name), corev1.NodeReady).LastTransitionTime.Time)))
	}
	// The kubelet tries every 15 seconds, so something that changed after its last try may have helped.
	lead := v.Cluster.ServerTime.Sub(v.Taken)
	changed := slices.ContainsFunc([]time.Time{v.Node.Runtime.Unit.Value.Started, v.Node.Kubelet.Unit.Value.Started, v.Node.CNI.Dir.Changed, v.Node.Resolver.Changed},
		func(t time.Time) bool { return t.Add(lead + 2*time.Second).After(last) })
	return f.Advise("The message is the runtime's own; kdoctor found no cause for it on this node.").StartingIf(changed || v.justBooted() || !v.lately(grace.SandboxRetry, last) && v.justStarted())
}

func nodeCordon() Check {
	return Check{
		ID: checkid.NodeCordon, Title: "No node is cordoned", needs: clusterWide, run: judgeCordons,
		Means:  `A node that was drained takes no new pods until it is uncordoned. That fails only if it keeps a system add-on from running.`,
		Proof:  `spec.unschedulable, and the Pending pods that would fit without it.`,
		ByHand: `kubectl uncordon NODE. Removing the taint does not last.`,
	}
}

func judgeCordons(v *view) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.unlisted("the nodes", v.Cluster.Nodes.Outcome)
	}
	var names []string
	fix := remedy.Choice("Uncordon")
	for _, node := range only(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Spec.Unschedulable }) {
		names, fix.Actions = append(names, node.Name), append(fix.Actions, remedy.Uncordon{Node: node.Name})
	}
	if len(names) == 0 {
		return nil
	}
	fix.Title += " " + list(names)
	vital, evidence := v.blockedBy(corev1.TaintNodeUnschedulable)
	return one(failIf(vital, strings.Join(names, ","), "%s %s cordoned", list(names), pick(len(names) == 1, "is", "are")).See(list(names), "spec.unschedulable is true").With(evidence...).
		Advise("When the maintenance is over: kubectl uncordon %s", names[0]).Mend(fix))
}

func nodeLoadBalancerLabel() Check {
	return Check{
		ID: checkid.NodeLoadBalancerLabel, Title: "Load balancers may use some node", needs: clusterWide, run: judgeLoadBalancerLabel,
		Means:  `kubeadm labels control planes out of load balancing. On a single node, a LoadBalancer Service then stays silent even after the taint is gone.`,
		Proof:  `The only node has the label, and such a Service exists.`,
		ByHand: `kubectl label node NODE node.kubernetes.io/exclude-from-external-load-balancers-`,
	}
}

func judgeLoadBalancerLabel(v *view) []finding.Finding {
	const key = corev1.LabelNodeExcludeBalancers
	nodes := v.Cluster.Nodes.Value
	if len(nodes) != 1 || v.Cluster.Access.Value.NodeOnly {
		return one(skip("", "This is not known to be a single-node cluster"))
	} else if _, excluded := nodes[0].Labels[key]; !excluded {
		return nil
	}
	name := nodes[0].Name
	fix := remedy.Choice("Let load balancers use "+name, remedy.RemoveLabel{Node: name, Key: key})
	if len(v.Cluster.LoadBalancers) == 0 {
		return one(pass(name, "%s is excluded from load balancers, but no Service wants one", name).Mend(fix))
	}
	return one(warn(name, "The only node is excluded from load balancers").See("Node/"+name, "has the label %s", key).See(list(v.Cluster.LoadBalancers), "of type LoadBalancer").
		Advise("Remove the label.").Mend(fix))
}
