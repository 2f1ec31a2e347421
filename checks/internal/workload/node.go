package workload

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/pods"
)

func NodeReady() check.Check {
	return check.Check{
		ID: checkid.NodeReady, Title: "Every node is Ready", Needs: check.ClusterWide, Run: judgeNodes,
		Description: `A node is NotReady when its kubelet says so, most often for lack of a pod network, or when its kubelet has been silent for 50 seconds.`,
		Method:      `The Ready condition of each Node, and that this machine has a Node at all.`,
		ManualFix:   `kubectl describe node, then sudo kdoctor check on that node.`,
	}
}

func judgeNodes(v *check.View) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.UnknownResource("the nodes", v.Cluster.Nodes.Outcome)
	}
	var findings []finding.Finding
	ownCluster := v.Node.Initialized() && (!v.Cluster.Access.Value.Chosen || v.OwnNode() != nil)
	if certified, _ := v.CertifiedName(); ownCluster && v.OwnNode() == nil && v.KubeletSetting("registerNode").Value != "false" && v.Cluster.Node(certified) == nil {
		log := v.Node.Kubelet.Log
		findings = append(findings, check.Fail(v.Node.Name, "This machine is not registered as a node").WithAliases(check.Unregistered).Evidencef("the API", "has no Node named %s", v.Node.Name).
			WithEvidence(check.LogEvidence(log.Source, check.FindLogLine(log, time.Time{}, "register node"))...).Advise("A kubelet registers only when it starts. If the Node was deleted, restart the kubelet.").
			WithFix(remedy.OptIn("Restart the kubelet, so that it registers again", remedy.RestartUnit{Name: "kubelet.service"})).
			Because(check.NodeIsDown(), finding.Any(checkid.HostHostname)).StartingIf(v.RecentByNodeClock(grace.NodeRegistration, v.Node.Kubelet.Unit.Value.Started, v.StartedAt(facts.APIServer))))
	}
	for i := range v.Cluster.Nodes.Value {
		if node := &v.Cluster.Nodes.Value[i]; !check.IsReady(node) {
			findings = append(findings, notReady(v, node))
		}
	}
	return check.OrDefault(findings, check.Pass("", "%s Ready", check.Pick(len(v.Cluster.Nodes.Value) == 1, "The node is", "All "+check.CountOf(len(v.Cluster.Nodes.Value), "node")+" are")))
}

func notReady(v *check.View, node *corev1.Node) finding.Finding {
	name, condition := node.Name, facts.NodeCondition(node, corev1.NodeReady)
	certified, _ := v.CertifiedName()
	own := v.Node.Initialized() && (name == v.Node.Name || name == certified)
	where := check.Pick(own, v.Node.Name, name)
	message := condition.Message
	if _, inner, wrapped := strings.Cut(message, "message:"); wrapped {
		message = inner
	}
	f := check.Fail(name, "Node %s is NotReady", name).Evidencef("Node/"+name, "Ready=%s: %s", condition.Status, message).
		Advise("%s", check.Pick(own, "Read: journalctl -u kubelet", "Run `sudo kdoctor check` on "+name+".")).Because(finding.On(where, check.NodeIsDown()))
	joining := v.RecentByServerClock(grace.NodeJoin, node.CreationTimestamp.Time)
	switch {
	case condition.Status != corev1.ConditionFalse:
		return f.WithAliases(check.Silent + name).StartingIf(own && v.JustStarted() && v.KubeletWorks()).
			Because(check.Pick(own, nil, finding.About(check.ParseURL(v.Node.LocalAPIServer()).Port()+"/tcp", checkid.FirewallPorts)))
	case check.MentionsAny(condition.Message, "cni", "network plugin", "networkready"):
		f = f.Because(finding.On(where, finding.Any(checkid.CNIConfig, checkid.CNILoaded)), check.AgentOn(name))
		if !own {
			f = f.Because(finding.About(check.NoAddon, checkid.CNIConfig))
		}
		return f.StartingIf(own && v.NetworkReady() || joining && len(v.Addons()) > 0)
	}
	return f.Because(finding.On(where, finding.Any(checkid.HostDisk))).StartingIf(joining || own && v.JustStarted() || v.RecentByServerClock(grace.NodeNotReady, condition.LastTransitionTime.Time))
}

func NodePressure() check.Check {
	return check.Check{
		ID: checkid.NodePressure, Title: "No node is short of disk, memory or process IDs, or without its network", Needs: check.ClusterWide, Run: judgePressure,
		Description: `Under pressure the kubelet evicts pods, and the node gets a taint that comes back if it is removed.`,
		Method:      `The conditions of each Node.`,
		ManualFix:   `Free what is short. The condition clears five minutes later.`,
	}
}

func judgePressure(v *check.View) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.UnknownResource("the nodes", v.Cluster.Nodes.Outcome)
	}
	var findings []finding.Finding
	for _, node := range v.Cluster.Nodes.Value {
		for _, condition := range node.Status.Conditions {
			causes, known := map[corev1.NodeConditionType][]finding.Ref{
				corev1.NodeDiskPressure: finding.On(node.Name, finding.Any(checkid.HostDisk)), corev1.NodeMemoryPressure: finding.On(node.Name, finding.Any(checkid.HostResources)),
				corev1.NodePIDPressure: nil, corev1.NodeNetworkUnavailable: finding.About(node.Name, checkid.CNIPods, checkid.NodeReady),
			}[condition.Type]
			if known && condition.Status == corev1.ConditionTrue {
				findings = append(findings, check.Fail(node.Name+"/"+string(condition.Type), "Node %s has %s", node.Name, condition.Type).WithAliases(node.Name).Evidencef("Node/"+node.Name, "%s", condition.Message).
					Advise("Run `sudo kdoctor check` on %s. The condition clears five minutes after its cause.", node.Name).Because(causes))
			}
		}
	}
	return findings
}

func NodeSandbox() check.Check {
	return check.Check{
		ID: checkid.NodeSandbox, Title: "Every node can set pods up", Needs: check.ClusterWide, Run: judgeSandboxes,
		Description: `Pods stay in ContainerCreating when their node cannot pull the sandbox image, or its CNI plugin fails. The cause is on that node.`,
		Method:      `The latest FailedCreatePodSandBox event of each stuck pod.`,
		ManualFix:   `Run sudo kdoctor check on that node.`,
	}
}

func judgeSandboxes(v *check.View) []finding.Finding {
	if events := v.Cluster.Events; events.Exists() && !events.OK() {
		return v.UnknownResource("events", events.Outcome)
	}
	var findings []finding.Finding
	for _, c := range v.DiagnosesWhere(func(c pods.Diagnosis) bool { return c.Reason == pods.SandboxImage || c.Reason == pods.Sandbox }) {
		// A sandbox can also fail for a reason of the pod's own, such as its sysctls or its runtime class.
		if c.Reason == pods.Sandbox && !facts.Essential(c.Pod) && (!check.MentionsAny(check.DiagnosisMessage(c), "setup network", "resolv") || check.MentionsAny(check.DiagnosisMessage(c), "network-attachment-definition")) {
			continue
		}
		for _, name := range c.Nodes {
			if !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Subject == name }) {
				findings = append(findings, noSandbox(v, name, c))
			}
		}
	}
	return findings
}

func noSandbox(v *check.View, name string, c pods.Diagnosis) finding.Finding {
	f := check.Fail(name, "Node %s cannot set pods up", name).Advise("Run `sudo kdoctor check` on %s.", name).Because(finding.On(name, check.NoSandboxes()))
	if c.Reason == pods.SandboxImage {
		f.Summary = "Node " + name + " cannot pull its sandbox image"
	} else {
		f = f.Because(finding.On(name, check.NoPodNetwork(), finding.Any(checkid.RuntimeProxy, checkid.NetworkServices)), check.AgentOn(name))
	}
	for _, evidence := range c.Evidence {
		f = f.Evidencef(evidence.Source, "%s", pods.Innermost(evidence.Detail))
	}
	if check.MentionsAny(check.DiagnosisMessage(c), "on [::1]:53", "on 127.0.0.1:53") {
		f = f.Evidencef("that address", "usually means that %s's /etc/resolv.conf names no nameserver; IPv6 is not at fault", name)
	}
	var last time.Time
	for _, event := range v.Cluster.Events.Value {
		last = check.Pick(event.UID == string(c.Pod.UID) && event.Reason == "FailedCreatePodSandBox", event.Last, last)
	}
	if name != v.Node.Name || !v.Node.Initialized() {
		return f.StartingIf(c.Reason == pods.Sandbox && len(v.Addons()) > 0 && (v.RecentByServerClock(grace.FirstSandbox, c.Pod.CreationTimestamp.Time) ||
			v.Cluster.Node(name) != nil && v.RecentByServerClock(grace.NodeReady, facts.NodeCondition(v.Cluster.Node(name), corev1.NodeReady).LastTransitionTime.Time)))
	}
	// The kubelet tries every 15 seconds, so something that changed after its last try may have helped.
	lead := v.Cluster.ServerTime.Sub(v.Taken)
	changed := slices.ContainsFunc([]time.Time{v.Node.Runtime.Unit.Value.Started, v.Node.Kubelet.Unit.Value.Started, v.Node.CNI.Dir.Changed, v.Node.Resolver.Changed},
		func(t time.Time) bool { return t.Add(lead + 2*time.Second).After(last) })
	return f.Advise("The message is the runtime's own; kdoctor found no cause for it on this node.").StartingIf(changed || v.JustBooted() || !v.RecentByServerClock(grace.SandboxRetry, last) && v.JustStarted())
}

func NodeCordon() check.Check {
	return check.Check{
		ID: checkid.NodeCordon, Title: "No node is cordoned", Needs: check.ClusterWide, Run: judgeCordons,
		Description: `A node that was drained takes no new pods until it is uncordoned. That fails only if it keeps a system add-on from running.`,
		Method:      `spec.unschedulable, and the Pending pods that would fit without it.`,
		ManualFix:   `kubectl uncordon NODE. Removing the taint does not last.`,
	}
}

func judgeCordons(v *check.View) []finding.Finding {
	if !v.Cluster.Nodes.OK() {
		return v.UnknownResource("the nodes", v.Cluster.Nodes.Outcome)
	}
	var names []string
	fix := remedy.OptIn("Uncordon")
	for _, node := range check.Filter(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Spec.Unschedulable }) {
		names, fix.Actions = append(names, node.Name), append(fix.Actions, remedy.Uncordon{Node: node.Name})
	}
	if len(names) == 0 {
		return nil
	}
	fix.Title += " " + check.JoinNames(names)
	vital, evidence := blockedBy(v, corev1.TaintNodeUnschedulable)
	return check.Single(check.FailIf(vital, strings.Join(names, ","), "%s %s cordoned", check.JoinNames(names), check.Pick(len(names) == 1, "is", "are")).Evidencef(check.JoinNames(names), "spec.unschedulable is true").WithEvidence(evidence...).
		Advise("When the maintenance is over: kubectl uncordon %s", names[0]).WithFix(fix))
}

func NodeLoadBalancerLabel() check.Check {
	return check.Check{
		ID: checkid.NodeLoadBalancerLabel, Title: "Load balancers may use some node", Needs: check.ClusterWide, Run: judgeLoadBalancerLabel,
		Description: `kubeadm labels control planes out of load balancing. On a single node, a LoadBalancer Service then stays silent even after the taint is gone.`,
		Method:      `The only node has the label, and such a Service exists.`,
		ManualFix:   `kubectl label node NODE node.kubernetes.io/exclude-from-external-load-balancers-`,
	}
}

func judgeLoadBalancerLabel(v *check.View) []finding.Finding {
	const key = corev1.LabelNodeExcludeBalancers
	nodes := v.Cluster.Nodes.Value
	if len(nodes) != 1 || v.Cluster.Access.Value.KubeletCredentials {
		return check.Single(check.Skip("", "This is not known to be a single-node cluster"))
	} else if _, excluded := nodes[0].Labels[key]; !excluded {
		return nil
	}
	name := nodes[0].Name
	fix := remedy.OptIn("Let load balancers use "+name, remedy.RemoveLabel{Node: name, Key: key})
	if len(v.Cluster.LoadBalancers) == 0 {
		return check.Single(check.Pass(name, "%s is excluded from load balancers, but no Service wants one", name).WithFix(fix))
	}
	return check.Single(check.Warn(name, "The only node is excluded from load balancers").Evidencef("Node/"+name, "has the label %s", key).Evidencef(check.JoinNames(v.Cluster.LoadBalancers), "of type LoadBalancer").
		Advise("Remove the label.").WithFix(fix))
}
