package checks

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/schedule"
	"kdoctor/internal/stuck"
)

// said joins what the evidence of a case says.
func said(c stuck.Case) string {
	var text strings.Builder
	for _, evidence := range c.Evidence {
		text.WriteString(evidence.Detail + "\n")
	}
	return text.String()
}

func (v *view) casesOf(wanted func(stuck.Case) bool) []stuck.Case { return only(v.cases, wanted) }

// settling reports whether pods are where any pod is for a while after it, or its node, starts.
func (v *view) settling(c stuck.Case) bool {
	here := slices.Contains(c.Nodes, v.Node.Name)
	young := v.lately(grace.PodStart, c.Since)
	for _, name := range c.Nodes {
		if node := v.Cluster.Node(name); node != nil && isReady(node) {
			young = young || v.lately(grace.NodeReady, facts.NodeCondition(node, "Ready").LastTransitionTime.Time)
		}
	}
	switch c.Reason {
	case stuck.Unscheduled:
		return c.Scheduling.Schedulable() && (young || v.justStarted() || v.nodeJustChanged())
	case stuck.Creating, stuck.NotReady, stuck.NoNetwork, stuck.Mount, stuck.MissingInput:
		return young || here && v.justStarted()
	case stuck.Crash, stuck.CannotStart:
		status := facts.Crashing(c.Pod) // ending once is what a restart of the runtime or the node looks like
		return here && v.justBooted() || status != nil && status.RestartCount == 0 && v.lately(grace.FirstCrash, c.Since)
	}
	return false
}

func (v *view) nodeJustChanged() bool {
	for i := range v.Cluster.Nodes.Value {
		if v.lately(grace.Reschedule, facts.NodeCondition(&v.Cluster.Nodes.Value[i], "Ready").LastTransitionTime.Time) {
			return true
		}
	}
	return false
}

// aboutCase is the finding about stuck pods, with what might be behind them.
func (v *view) aboutCase(broken bool, name string, c stuck.Case) finding.Finding {
	summary := name + " " + c.Summary
	if c.Reason == stuck.Unscheduled {
		summary = fmt.Sprintf("%s %s Pending", count(len(c.Pods), name+" pod"), pick(len(c.Pods) == 1, "is", "are"))
		summary = pick(c.Owner.Kind == "Pod" || strings.Contains(name, " "), name+" is Pending", summary)
	} else if len(c.Nodes) > 0 {
		summary = name + " on " + list(c.Nodes) + " " + c.Summary
	}
	f := failIf(broken, c.Owner.String(), "%s", summary).With(blockersOf(c)...).With(c.Evidence...).Advise("%s", c.Advice).Because(v.behind(c))
	if c.Reason == stuck.Unscheduled && f.Advice == "" {
		f = f.Advise("For the ways out: kdoctor why -n %s %s", c.Pod.Namespace, c.Pod.Name)
	}
	f.Starting, f.Nodes = v.settling(c), c.Nodes
	return f
}

func blockersOf(c stuck.Case) []finding.Evidence {
	if c.Scheduling == nil {
		return nil
	}
	var f finding.Finding
	for _, blocker := range c.Scheduling.Everywhere {
		f = f.See("Pod/"+c.Pod.Name, "%s", blocker.Detail)
	}
	const shown = 4
	for _, group := range c.Scheduling.Groups[:min(shown, len(c.Scheduling.Groups))] {
		for _, blocker := range pick(len(c.Scheduling.Fits) > 0, nil, group.Blockers) {
			f = f.See(list(group.Nodes), "%s", blocker.Detail)
		}
	}
	return f.Evidence
}

// behind refers to the findings that would explain a case.
func (v *view) behind(c stuck.Case) []finding.Ref {
	if c.Reason == stuck.Unscheduled {
		return behindUnscheduled(c.Scheduling)
	}
	var local, shared []finding.Ref
	switch {
	case c.Reason == stuck.NodeDown:
	case c.Reason == stuck.NoNetwork, c.Reason == stuck.Sandbox, c.Reason == stuck.SandboxImage, c.Reason == stuck.Creating:
		local = slices.Concat(nodeIsDown(), noSandboxes(), pick(c.Pod.Spec.HostNetwork, nil, noPodNetwork()))
	case c.Reason.IsPull():
		for _, container := range slices.Concat(c.Pod.Spec.InitContainers, c.Pod.Spec.Containers) {
			image, registry := facts.ImageName(container.Image)
			local = slices.Concat(local, finding.About(image, checkid.ImagePresent, checkid.ImageNamespace), finding.About(registry, checkid.DNSResolver, checkid.RegistryReachable))
		}
	default:
		local = finding.Any(checkid.KubeletUnit, checkid.RuntimeCRI, checkid.RuntimeCgroupDriver)
		if facts.Waiting(c.Pod, "CrashLoopBackOff") == nil { // it ended, and may merely be unable to start again
			local = slices.Concat(local, noSandboxes())
		}
		if facts.AddonOf(c.Pod) != "" && c.Reason == stuck.NotReady {
			local = slices.Concat(local, finding.About("179", checkid.FirewallPorts), finding.About("6783", checkid.FirewallPorts))
		}
		if facts.SystemPod(c.Pod) && (c.Reason == stuck.NotReady || mentionsAny(said(c), connectionSigns()...)) {
			local = slices.Concat(local, finding.Any(checkid.NetworkServices, checkid.KubeProxyServer), finding.About(tokens, checkid.PKIKey), pick(c.Pod.Spec.HostNetwork, nil, noPodTraffic()))
			if address := v.apiServiceAddress(); address != "" {
				shared = finding.About(address, checkid.PKISANs)
			}
		}
	}
	const enough = 50
	for _, node := range c.Nodes[:min(enough, len(c.Nodes))] {
		shared = append(shared, finding.On(node, local)...)
		if c.Reason == stuck.NodeDown || !c.Pod.Spec.HostNetwork && (c.Reason == stuck.NoNetwork || c.Reason == stuck.Creating) {
			shared = append(shared, finding.About(node, checkid.NodeReady)...)
		}
		if c.Reason == stuck.Sandbox || c.Reason == stuck.SandboxImage {
			shared = append(shared, finding.About(node, checkid.NodeSandbox)...)
		}
		if c.Reason == stuck.Creating || c.Reason == stuck.NotReady { // a silent kubelet reports nothing new
			shared = append(shared, finding.About(silent+node, checkid.NodeReady)...)
		}
	}
	return shared
}

func behindUnscheduled(verdict *schedule.Verdict) []finding.Ref {
	var refs []finding.Ref
	if verdict.Schedulable() || slices.ContainsFunc(verdict.Everywhere, func(b schedule.Blocker) bool { return b.Kind == schedule.NoScheduler && b.Key == "default-scheduler" }) {
		refs = outOfAction(facts.Scheduler)
	}
	if slices.ContainsFunc(verdict.Everywhere, func(b schedule.Blocker) bool { return b.Kind == schedule.NoNodes }) {
		refs = append(refs, finding.Any(checkid.NodeReady)...)
	}
	for _, group := range verdict.Decisive() {
		for _, blocker := range group.Blockers {
			switch blocker.Kind {
			case schedule.Taint:
				refs = append(refs, finding.About(blocker.Taint.Key, checkid.TaintCondition, checkid.TaintControlPlane, checkid.TaintCloud, checkid.TaintOther)...)
			case schedule.Cordon:
				refs = append(refs, finding.Any(checkid.NodeCordon)...)
			default:
			}
		}
	}
	return refs
}

// overWorkloads warns of stuck pods that no other check is about.
func (v *view) overWorkloads(wanted func(stuck.Case) bool) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.unlisted("pods", v.Cluster.Pods.Outcome)
	}
	const shown = 20
	cases := v.casesOf(func(c stuck.Case) bool {
		return wanted(c) && !facts.Essential(c.Pod) && !isMirror(c.Pod) && !v.settling(c)
	})
	var findings []finding.Finding
	for _, c := range cases[:min(shown, len(cases))] {
		findings = append(findings, v.aboutCase(false, c.Owner.String(), c))
	}
	if len(cases) > shown {
		findings = append(findings, warn("more", "%d more workloads are stuck", len(cases)-shown).Advise("For all of them: kdoctor why"))
	}
	return findings
}

func podPending() Check {
	return Check{
		ID: checkid.PodPending, Title: "No other pod waits for a node", needs: clusterWide,
		Means:  `The scheduler's event gives only the first reason for each node, and since 1.34.2 does not name the taint. A user's own pod is a warning, never a failure.`,
		Proof:  `Every filter of the default scheduler is worked out for every node.`,
		ByHand: `kdoctor why -n NAMESPACE POD gives each blocker, and commands that would lift it.`,
		run: func(v *view) []finding.Finding {
			if v.Cluster.Access.Value.NodeOnly {
				return v.unlisted("pods that have no node", facts.Outcome{State: facts.Denied, Error: "only the kubelet's credentials work"})
			}
			return v.overWorkloads(func(c stuck.Case) bool { return c.Reason == stuck.Unscheduled })
		},
	}
}

func podImagePull() Check {
	return Check{
		ID: checkid.PodImagePull, Title: "No other pod waits for an image", needs: clusterWide,
		Means:  `A wrong name, missing credentials, a rate limit, the wrong architecture, or a node that cannot reach the registry.`,
		Proof:  `The runtime's own message, from the pod's status or its latest event.`,
		ByHand: `kubectl describe pod. If the way to the registry is at fault, run sudo kdoctor check on that pod's node.`,
		run: func(v *view) []finding.Finding {
			return v.overWorkloads(func(c stuck.Case) bool { return c.Reason.IsPull() })
		},
	}
}

func podStuck() Check {
	return Check{
		ID: checkid.PodStuck, Title: "No other pod is stuck on its node", needs: clusterWide,
		Means:  `A missing ConfigMap, Secret or volume, a sandbox that cannot be set up, or a crash loop. Faults inside applications are out of scope.`,
		Proof:  `Container states, the latest events and the last lines of a crashed container, for Pending pods, kube-system and this node.`,
		ByHand: `kdoctor why covers every namespace and node.`,
		run: func(v *view) []finding.Finding {
			return v.overWorkloads(func(c stuck.Case) bool { return c.Reason != stuck.Unscheduled && !c.Reason.IsPull() })
		},
	}
}
