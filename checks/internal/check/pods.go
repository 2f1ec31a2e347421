package check

import (
	"fmt"
	"slices"
	"strings"

	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/scheduler"
)

// DiagnosisMessage joins what the evidence of a case says.
func DiagnosisMessage(c pods.Diagnosis) string {
	var text strings.Builder
	for _, evidence := range c.Evidence {
		text.WriteString(evidence.Detail + "\n")
	}
	return text.String()
}

func (v *View) DiagnosesWhere(wanted func(pods.Diagnosis) bool) []pods.Diagnosis {
	return Filter(v.Diagnoses, wanted)
}

// InGracePeriod reports whether pods are where any pod is for a while after it, or its node, starts.
func (v *View) InGracePeriod(c pods.Diagnosis) bool {
	here := slices.Contains(c.Nodes, v.Node.Name)
	young := v.RecentByServerClock(grace.PodStart, c.Since)
	for _, name := range c.Nodes {
		if node := v.Cluster.Node(name); node != nil && IsReady(node) {
			young = young || v.RecentByServerClock(grace.NodeReady, facts.NodeCondition(node, "Ready").LastTransitionTime.Time)
		}
	}
	switch c.Reason {
	case pods.Unscheduled:
		return c.Scheduling.Schedulable() && (young || v.JustStarted() || v.nodeJustChanged())
	case pods.Creating, pods.NotReady, pods.NoNetwork, pods.Mount, pods.MissingInput:
		return young || here && v.JustStarted()
	case pods.Crash, pods.CannotStart:
		status := facts.Crashing(c.Pod) // ending once is what a restart of the runtime or the node looks like
		return here && v.JustBooted() || status != nil && status.RestartCount == 0 && v.RecentByServerClock(grace.FirstCrash, c.Since)
	}
	return false
}

func (v *View) nodeJustChanged() bool {
	for i := range v.Cluster.Nodes.Value {
		if v.RecentByServerClock(grace.Reschedule, facts.NodeCondition(&v.Cluster.Nodes.Value[i], "Ready").LastTransitionTime.Time) {
			return true
		}
	}
	return false
}

// PodFinding is the finding about stuck pods, with what might be behind them.
func (v *View) PodFinding(broken bool, name string, c pods.Diagnosis) finding.Finding {
	summary := name + " " + c.Summary
	if c.Reason == pods.Unscheduled {
		summary = fmt.Sprintf("%s %s Pending", CountOf(len(c.Pods), name+" pod"), Pick(len(c.Pods) == 1, "is", "are"))
		summary = Pick(c.Owner.Kind == "Pod" || strings.Contains(name, " "), name+" is Pending", summary)
	} else if len(c.Nodes) > 0 {
		summary = name + " on " + JoinNames(c.Nodes) + " " + c.Summary
	}
	f := FailIf(broken, c.Owner.String(), "%s", summary).WithEvidence(BlockersOf(c)...).WithEvidence(c.Evidence...).Advise("%s", c.Advice).Because(v.SuspectsOf(c))
	if c.Reason == pods.Unscheduled && f.Advice == "" {
		f = f.Advise("For the ways out: kdoctor why -n %s %s", c.Pod.Namespace, c.Pod.Name)
	}
	f.Starting, f.Nodes = v.InGracePeriod(c), c.Nodes
	return f
}

func BlockersOf(c pods.Diagnosis) []finding.Evidence {
	if c.Scheduling == nil {
		return nil
	}
	var f finding.Finding
	for _, blocker := range c.Scheduling.Everywhere {
		f = f.Evidencef("Pod/"+c.Pod.Name, "%s", blocker.Detail)
	}
	const shown = 4
	for _, group := range c.Scheduling.Groups[:min(shown, len(c.Scheduling.Groups))] {
		for _, blocker := range Pick(len(c.Scheduling.Fits) > 0, nil, group.Blockers) {
			f = f.Evidencef(JoinNames(group.Nodes), "%s", blocker.Detail)
		}
	}
	return f.Evidence
}

// SuspectsOf refers to the findings that would explain a case.
func (v *View) SuspectsOf(c pods.Diagnosis) []finding.Ref {
	if c.Reason == pods.Unscheduled {
		return behindUnscheduled(c.Scheduling)
	}
	var local, shared []finding.Ref
	switch {
	case c.Reason == pods.NodeDown:
	case c.Reason == pods.NoNetwork, c.Reason == pods.Sandbox, c.Reason == pods.SandboxImage, c.Reason == pods.Creating:
		local = slices.Concat(NodeIsDown(), NoSandboxes(), Pick(c.Pod.Spec.HostNetwork, nil, NoPodNetwork()))
	case c.Reason.IsPull():
		for _, container := range slices.Concat(c.Pod.Spec.InitContainers, c.Pod.Spec.Containers) {
			image, registry := facts.ImageName(container.Image)
			local = slices.Concat(local, finding.About(image, checkid.ImagePresent, checkid.ImageNamespace), finding.About(registry, checkid.DNSResolver, checkid.RegistryReachable))
		}
	default:
		local = finding.Any(checkid.KubeletUnit, checkid.RuntimeCRI, checkid.RuntimeCgroupDriver)
		if facts.Waiting(c.Pod, "CrashLoopBackOff") == nil { // it ended, and may merely be unable to start again
			local = slices.Concat(local, NoSandboxes())
		}
		if facts.AddonOf(c.Pod) != "" && c.Reason == pods.NotReady {
			local = slices.Concat(local, finding.About("179", checkid.FirewallPorts), finding.About("6783", checkid.FirewallPorts))
		}
		if facts.SystemPod(c.Pod) && (c.Reason == pods.NotReady || MentionsAny(DiagnosisMessage(c), ConnectionErrors()...)) {
			local = slices.Concat(local, finding.Any(checkid.NetworkServices, checkid.KubeProxyServer), finding.About(Tokens, checkid.PKIKey), Pick(c.Pod.Spec.HostNetwork, nil, NoPodTraffic()))
			if address := v.ApiServiceAddress(); address != "" {
				shared = finding.About(address, checkid.PKISANs)
			}
		}
	}
	const enough = 50
	for _, node := range c.Nodes[:min(enough, len(c.Nodes))] {
		shared = append(shared, finding.On(node, local)...)
		if c.Reason == pods.NodeDown || !c.Pod.Spec.HostNetwork && (c.Reason == pods.NoNetwork || c.Reason == pods.Creating) {
			shared = append(shared, finding.About(node, checkid.NodeReady)...)
		}
		if c.Reason == pods.Sandbox || c.Reason == pods.SandboxImage {
			shared = append(shared, finding.About(node, checkid.NodeSandbox)...)
		}
		if c.Reason == pods.Creating || c.Reason == pods.NotReady { // a silent kubelet reports nothing new
			shared = append(shared, finding.About(Silent+node, checkid.NodeReady)...)
		}
	}
	return shared
}

func behindUnscheduled(verdict *scheduler.Verdict) []finding.Ref {
	var refs []finding.Ref
	if verdict.Schedulable() || slices.ContainsFunc(verdict.Everywhere, func(b scheduler.Blocker) bool { return b.Kind == scheduler.NoScheduler && b.Key == "default-scheduler" }) {
		refs = NotWorking(facts.Scheduler)
	}
	if slices.ContainsFunc(verdict.Everywhere, func(b scheduler.Blocker) bool { return b.Kind == scheduler.NoNodes }) {
		refs = append(refs, finding.Any(checkid.NodeReady)...)
	}
	for _, group := range verdict.Decisive() {
		for _, blocker := range group.Blockers {
			switch blocker.Kind {
			case scheduler.Taint:
				refs = append(refs, finding.About(blocker.Taint.Key, checkid.TaintCondition, checkid.TaintControlPlane, checkid.TaintCloud, checkid.TaintOther)...)
			case scheduler.Cordon:
				refs = append(refs, finding.Any(checkid.NodeCordon)...)
			default:
			}
		}
	}
	return refs
}
