package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/scheduler"
)

// The ports over which the pods of a CNI plugin find their peers, as aliases of firewall.ports findings.
const (
	bgpPort   = "179"
	weavePort = "6783"
)

// maxSuspectNodes bounds the work of linking for a DaemonSet that is stuck on every node of a large cluster.
const maxSuspectNodes = 50

// SuspectsOf refers to the findings that would explain why pods are stuck.
func (v *View) SuspectsOf(d pods.Diagnosis) []finding.Ref {
	if d.Reason == pods.Unscheduled {
		return schedulingSuspects(d.Scheduling)
	}
	var onEachNode, suspects []finding.Ref
	switch {
	case d.Reason == pods.NodeDown:
		// Only the node's condition, below, explains it.
	case lacksSandbox(d):
		onEachNode = sandboxSuspects(d.Pod)
	case d.Reason.IsPull():
		onEachNode = pullSuspects(d.Pod)
	case mayLackAPIAccess(d):
		onEachNode = slices.Concat(containerSuspects(d), apiAccessSuspects(d.Pod))
		if address := v.APIServiceAddress(); address != "" {
			suspects = finding.About(address, checkid.PKISANs)
		}
	default:
		onEachNode = containerSuspects(d)
	}
	for _, node := range firstN(d.Nodes, maxSuspectNodes) {
		suspects = append(suspects, finding.On(node, onEachNode)...)
		suspects = append(suspects, nodeStatusSuspects(d, node)...)
	}
	return suspects
}

func lacksSandbox(d pods.Diagnosis) bool {
	return slices.Contains([]pods.Reason{pods.NoNetwork, pods.Sandbox, pods.SandboxImage, pods.Creating}, d.Reason)
}

// mayLackAPIAccess is limited to system pods, which are known to need the API server in order to become ready.
func mayLackAPIAccess(d pods.Diagnosis) bool {
	if !facts.SystemPod(d.Pod) {
		return false
	}
	return d.Reason == pods.NotReady || MentionsAny(DiagnosisMessage(d), ConnectionErrors()...)
}

func sandboxSuspects(pod *corev1.Pod) []finding.Ref {
	suspects := slices.Concat(NodeIsDown(), NoSandboxes())
	if !pod.Spec.HostNetwork {
		suspects = append(suspects, NoPodNetwork()...)
	}
	return suspects
}

func pullSuspects(pod *corev1.Pod) []finding.Ref {
	var suspects []finding.Ref
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		image, registry := facts.ImageName(container.Image)
		suspects = append(suspects, finding.About(image, checkid.ImagePresent, checkid.ImageNamespace)...)
		suspects = append(suspects, finding.About(registry, checkid.DNSResolver, checkid.RegistryReachable)...)
	}
	return suspects
}

// containerSuspects are for a pod that has its images, but whose containers do not run or are not ready.
func containerSuspects(d pods.Diagnosis) []finding.Ref {
	suspects := finding.Any(checkid.KubeletUnit, checkid.RuntimeCRI, checkid.RuntimeCgroupDriver)
	// A container in CrashLoopBackOff is being restarted. Any other may have exited and be unable to start again.
	if facts.Waiting(d.Pod, "CrashLoopBackOff") == nil {
		suspects = append(suspects, NoSandboxes()...)
	}
	if facts.AddonOf(d.Pod) != "" && d.Reason == pods.NotReady {
		suspects = append(suspects, finding.About(bgpPort, checkid.FirewallPorts)...)
		suspects = append(suspects, finding.About(weavePort, checkid.FirewallPorts)...)
	}
	return suspects
}

// apiAccessSuspects cover the way from a pod through the kubernetes Service, and its service account token.
func apiAccessSuspects(pod *corev1.Pod) []finding.Ref {
	suspects := slices.Concat(
		finding.Any(checkid.NetworkServices, checkid.KubeProxyServer),
		finding.About(AliasServiceAccountTokens, checkid.PKIKey),
	)
	if !pod.Spec.HostNetwork {
		suspects = append(suspects, NoPodTraffic()...)
	}
	return suspects
}

// nodeStatusSuspects refer to what the API says about a pod's node, which is known even if that node is not checked.
func nodeStatusSuspects(d pods.Diagnosis, node string) []finding.Ref {
	var suspects []finding.Ref
	// A node without a pod network is NotReady, but still runs hostNetwork pods.
	waitsForNetwork := !d.Pod.Spec.HostNetwork && (d.Reason == pods.NoNetwork || d.Reason == pods.Creating)
	if d.Reason == pods.NodeDown || waitsForNetwork {
		suspects = append(suspects, finding.About(node, checkid.NodeReady)...)
	}
	if d.Reason == pods.Sandbox || d.Reason == pods.SandboxImage {
		suspects = append(suspects, finding.About(node, checkid.NodeSandbox)...)
	}
	// If the kubelet has stopped posting status, the pod's status is stale too.
	if d.Reason == pods.Creating || d.Reason == pods.NotReady {
		suspects = append(suspects, finding.About(UnreachableNodeAlias(node), checkid.NodeReady)...)
	}
	return suspects
}

func schedulingSuspects(verdict *scheduler.Verdict) []finding.Ref {
	noDefaultScheduler := slices.ContainsFunc(verdict.Everywhere, func(blocker scheduler.Blocker) bool {
		return blocker.Kind == scheduler.NoScheduler && blocker.Key == corev1.DefaultSchedulerName
	})
	noNodes := slices.ContainsFunc(verdict.Everywhere, func(blocker scheduler.Blocker) bool {
		return blocker.Kind == scheduler.NoNodes
	})

	var suspects []finding.Ref
	// A pod that fits somewhere and is still Pending points at the scheduler itself.
	if verdict.Schedulable() || noDefaultScheduler {
		suspects = NotWorking(facts.Scheduler)
	}
	if noNodes {
		suspects = append(suspects, finding.Any(checkid.NodeReady)...)
	}
	for _, group := range verdict.Decisive() {
		for _, blocker := range group.Blockers {
			suspects = append(suspects, blockerSuspects(blocker)...)
		}
	}
	return suspects
}

func blockerSuspects(blocker scheduler.Blocker) []finding.Ref {
	switch blocker.Kind {
	case scheduler.Taint:
		return finding.About(blocker.Taint.Key,
			checkid.TaintCondition, checkid.TaintControlPlane, checkid.TaintCloud, checkid.TaintOther)
	case scheduler.Cordon:
		return finding.Any(checkid.NodeCordon)
	default:
		return nil
	}
}
