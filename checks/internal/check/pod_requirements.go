package check

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/cni"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/scheduler"
)

// maxSuspectNodes bounds the work of linking for a DaemonSet that is stuck on every node of a large cluster.
const maxSuspectNodes = 50

// AgentOn is what it takes for the CNI plugin's pod to work on a node.
func AgentOn(node string) []capability.Spec {
	return []capability.Spec{capability.CNIAgent.Of(node), capability.CNIAgent.Of(capability.EveryNode)}
}

// AsStuckPods makes a finding require all that the pods of a diagnosis need in order to get further.
func (v *View) AsStuckPods(f finding.Finding, d pods.Diagnosis) finding.Finding {
	if d.Reason == pods.Unscheduled {
		return asUnscheduled(f, d.Scheduling)
	}
	var onEachNode []capability.Spec
	switch {
	case d.Reason == pods.NodeDown:
		// Only the node's condition, below, explains it.
	case lacksSandbox(d):
		onEachNode = sandboxNeeds(d.Pod)
	case d.Reason.IsPull():
		onEachNode = pullNeeds(d.Pod)
	case mayLackAPIAccess(d):
		onEachNode = slices.Concat(containerNeeds(d), apiAccessNeeds(d.Pod))
		if address := v.APIServiceAddress(); address != "" {
			f = f.Requires(capability.ServerName.Of(address))
		}
	default:
		onEachNode = containerNeeds(d)
	}
	for _, node := range firstN(d.Nodes, maxSuspectNodes) {
		f = withNodeStatus(f.RequiresOn(node, onEachNode...), d, node)
	}
	return f.WithFatalError(d.FatalError)
}

func lacksSandbox(d pods.Diagnosis) bool {
	return slices.Contains([]pods.Reason{pods.NoNetwork, pods.Sandbox, pods.SandboxImage, pods.Creating}, d.Reason)
}

// mayLackAPIAccess is limited to system pods, which are known to need the API server in order to become ready.
func mayLackAPIAccess(d pods.Diagnosis) bool {
	if !facts.SystemPod(d.Pod) {
		return false
	}
	return d.Reason == pods.NotReady || MentionsAny(DiagnosisMessage(d), capability.ConnectionErrors()...)
}

func sandboxNeeds(pod *corev1.Pod) []capability.Spec {
	needs := []capability.Spec{capability.NodeStatus, capability.Sandboxes}
	if !pod.Spec.HostNetwork {
		needs = append(needs, capability.PodNetwork)
	}
	return needs
}

func pullNeeds(pod *corev1.Pod) []capability.Spec {
	var needs []capability.Spec
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		image, registry := facts.ImageName(container.Image)
		needs = append(needs, capability.Image.Of(image), capability.Registry.Of(registry))
	}
	return needs
}

// containerNeeds is for a pod that has its images, but whose containers do not run or are not ready.
func containerNeeds(d pods.Diagnosis) []capability.Spec {
	needs := []capability.Spec{capability.Kubelet, capability.Runtime, capability.CgroupDriver}
	// A container in CrashLoopBackOff is being restarted. Any other may have exited and be unable to start again.
	if facts.Waiting(d.Pod, "CrashLoopBackOff") == nil {
		needs = append(needs, capability.Sandboxes)
	}
	// An agent is not ready without its sessions. It does not notice a closed tunnel.
	for _, port := range cni.Named(facts.AddonOf(d.Pod)).Ports {
		if d.Reason == pods.NotReady && port.Protocol == "tcp" {
			needs = append(needs, capability.OpenPort.Of(strconv.Itoa(port.Number)))
		}
	}
	return needs
}

// apiAccessNeeds covers the way from a pod through the kubernetes Service, and its service account token.
func apiAccessNeeds(pod *corev1.Pod) []capability.Spec {
	switch {
	case facts.IsKubeProxy(pod): // it makes Services work, and so has a kubeconfig with the real address
		return []capability.Spec{capability.Tokens, capability.APIAccess.Of(facts.KubeProxyConfig)}
	case pod.Spec.HostNetwork:
		return []capability.Spec{capability.Tokens, capability.ServiceRouting}
	}
	return []capability.Spec{capability.Tokens, capability.PodTraffic}
}

// withNodeStatus requires what the API says about a pod's node, which is known even if that node is not checked.
func withNodeStatus(f finding.Finding, d pods.Diagnosis, node string) finding.Finding {
	// A node without a pod network is NotReady, but still runs hostNetwork pods.
	waitsForNetwork := !d.Pod.Spec.HostNetwork && (d.Reason == pods.NoNetwork || d.Reason == pods.Creating)
	if d.Reason == pods.NodeDown || waitsForNetwork {
		f = f.Requires(capability.NodeReady.Of(node))
	}
	if d.Reason == pods.Sandbox || d.Reason == pods.SandboxImage {
		f = f.Because(finding.About(node, checkid.NodeSandbox))
	}
	// If the kubelet has stopped posting status, the pod's status is stale too.
	if d.Reason == pods.Creating || d.Reason == pods.NotReady {
		f = f.Requires(capability.Heartbeat.Of(node))
	}
	return f
}

func asUnscheduled(f finding.Finding, verdict *scheduler.Verdict) finding.Finding {
	noDefaultScheduler := slices.ContainsFunc(verdict.Everywhere, func(blocker scheduler.Blocker) bool {
		return blocker.Kind == scheduler.NoScheduler && blocker.Key == corev1.DefaultSchedulerName
	})
	noNodes := slices.ContainsFunc(verdict.Everywhere, func(blocker scheduler.Blocker) bool {
		return blocker.Kind == scheduler.NoNodes
	})

	// A pod that fits somewhere and is still Pending points at the scheduler itself.
	if verdict.Schedulable() || noDefaultScheduler {
		f = f.Requires(capability.Leadership.Of(facts.Scheduler))
	}
	if noNodes {
		f = f.Requires(capability.Registered)
	}
	for _, group := range verdict.Decisive() {
		for _, blocker := range group.Blockers {
			f = withBlocker(f, blocker)
		}
	}
	return f
}

func withBlocker(f finding.Finding, blocker scheduler.Blocker) finding.Finding {
	switch blocker.Kind {
	case scheduler.Taint:
		return f.Requires(capability.Schedulable.Of(blocker.Taint.Key))
	case scheduler.Cordon:
		return f.Because(finding.Any(checkid.NodeCordon))
	default:
		return f
	}
}
