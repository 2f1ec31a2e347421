package workload

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/pods"
)

// eventTimeMargin allows for the times of events and of the API server, which are in whole seconds.
const eventTimeMargin = 2 * time.Second

// NodeSandbox checks for nodes on which pod sandboxes cannot be created.
func NodeSandbox() check.Check {
	return check.Check{
		ID:    checkid.NodeSandbox,
		Title: "Every node can create pod sandboxes",
		Description: `Pods stay in ContainerCreating with "Failed to create pod sandbox" when their node cannot pull
			the sandbox image ("failed to get sandbox image"), or its CNI plugin fails
			("failed to setup network for sandbox"). The cause is on that node.`,
		Method:    `The latest FailedCreatePodSandBox event of each stuck pod.`,
		ManualFix: `Run sudo kdoctor check on that node.`,
		Needs:     check.ClusterWide,
		Reads:     input.Runtime | input.CNI | input.Cluster | input.Pods | input.KubeletLog,
		PassNeeds: input.Events,
		Run:       checkSandboxes,
	}
}

func checkSandboxes(v *check.View) []finding.Finding {

	var findings []finding.Finding
	reported := map[string]bool{}
	for _, diagnosis := range v.Diagnoses {
		for _, node := range diagnosis.Nodes {
			if !reported[node] && nodeFailsSandbox(diagnosis) {
				reported[node] = true
				findings = append(findings, sandboxFailure(v, node, diagnosis))
			}
		}
	}
	if events := v.Cluster.Events; len(findings) == 0 && events.Exists() && !events.OK() {
		return v.UnknownResource("events", events.Outcome)
	}
	where := "any node"
	if v.Cluster.Access.Value.KubeletCredentials {
		where = "this node"
	}
	return check.OrDefault(findings, check.Pass("", "No pod waits for a sandbox that failed on %s", where))
}

// nodeFailsSandbox reports whether pods have no sandbox through a fault of their node.
func nodeFailsSandbox(diagnosis pods.Diagnosis) bool {
	if diagnosis.Reason != pods.Sandbox {
		return diagnosis.Reason == pods.SandboxImage
	}
	if facts.Essential(diagnosis.Pod) {
		return true
	}
	// Little in a pod has a say in its sandbox. All the rest is the node's, whatever the error.
	ownReasons := []string{
		"sysctl", "network-attachment-definition", "namespace mapping", "user namespace", "userns", "idmap",
		"seccomp", "apparmor", "selinux", "fqdn", "sethostname", "oom", "memory limit", "cpu.", "bandwidth",
	}
	// A busy runtime takes longer than the kubelet waits, and then refuses the retry for a while.
	onlySlow := []string{"deadline exceeded", "context canceled", "is reserved for"}
	message := check.DiagnosisMessage(diagnosis)
	switch {
	case diagnosis.Pod.Spec.RuntimeClassName != nil, check.MentionsAny(withoutNames(message, diagnosis.Pod), ownReasons...):
		return false
	case check.MentionsAny(message, "setup network"):
		return true
	}
	return !check.MentionsAny(message, onlySlow...)
}

func withoutNames(message string, pod *corev1.Pod) string {
	return strings.ReplaceAll(message, pod.Name+"_"+pod.Namespace, "")
}

func sandboxFailure(v *check.View, node string, diagnosis pods.Diagnosis) finding.Finding {
	f := check.Fail(node, "Node %s cannot create pod sandboxes", node).
		RequiresOn(node, capability.Sandboxes)
	if diagnosis.Reason == pods.SandboxImage {
		f.Summary = "Node " + node + " cannot pull its sandbox image"
	} else {
		// A CNI plugin may call the API server through its Service, with the runtime's proxy settings.
		f = f.RequiresOn(node, capability.PodNetwork, capability.ServiceRouting).
			Requires(check.AgentOn(node)...).
			Because(finding.On(node, finding.Any(checkid.RuntimeProxy)))
	}
	for _, evidence := range diagnosis.Evidence {
		f = f.Evidencef(evidence.Source, "%s", pods.Innermost(evidence.Detail))
	}
	// Without a nameserver, Go's resolver tries these two addresses, and reports only the last.
	if check.MentionsAny(check.DiagnosisMessage(diagnosis), "on [::1]:53", "on 127.0.0.1:53") {
		f = f.Evidencef("that address",
			"usually means that %s's /etc/resolv.conf has no nameserver; IPv6 is not at fault", node)
	}
	if node == v.Node.Name && v.Node.Initialized() {
		return v.AsSymptomOf(facts.SandboxProgram, f).
			Advise(check.UnidentifiedAdvice).
			StartingIf(nextSandboxMaySucceed(v, diagnosis.Pod))
	}
	return f.Advise("Run `sudo kdoctor check` on %s.", node).
		AsSymptom().
		StartingIf(waitsForCNIAgent(v, node, diagnosis))
}

// waitsForCNIAgent reports whether a sandbox on another node may only have been tried before the CNI plugin was up.
func waitsForCNIAgent(v *check.View, nodeName string, diagnosis pods.Diagnosis) bool {
	if diagnosis.Reason != pods.Sandbox || len(v.Addons()) == 0 {
		return false
	}
	if v.RecentByServerClock(grace.FirstSandbox, diagnosis.Pod.CreationTimestamp.Time) {
		return true
	}
	node := v.Cluster.Node(nodeName)
	return node != nil && v.RecentByServerClock(grace.NodeReady, readyChangedAt(node))
}

// nextSandboxMaySucceed reports whether a pod's last sandbox failure on this node may be out of date.
// The kubelet tries every 15 seconds, so something that changed after its last try may have helped.
func nextSandboxMaySucceed(v *check.View, pod *corev1.Pod) bool {
	lastFailure := lastSandboxFailure(v, pod)
	clockOffset := v.Cluster.ServerTime.Sub(v.Taken)
	changes := []time.Time{
		v.Node.Runtime.Unit.Value.Started,
		v.Node.Kubelet.Unit.Value.Started,
		v.Node.CNI.Dir.Changed,
		v.Node.Resolver.Changed,
	}
	for _, changed := range changes {
		if changed.Add(clockOffset + eventTimeMargin).After(lastFailure) {
			return true
		}
	}
	if v.JustBooted() {
		return true
	}
	stillFailing := v.RecentByServerClock(grace.SandboxRetry, lastFailure)
	return v.JustStarted() && !stillFailing
}

// lastSandboxFailure returns the time of a pod's last FailedCreatePodSandBox event, or the zero time.
func lastSandboxFailure(v *check.View, pod *corev1.Pod) time.Time {
	for _, event := range slices.Backward(v.Cluster.Events.Value) {
		if event.UID == string(pod.UID) && event.Reason == "FailedCreatePodSandBox" {
			return event.Last
		}
	}
	return time.Time{}
}

// readyChangedAt returns when a node last became Ready or NotReady.
func readyChangedAt(node *corev1.Node) time.Time {
	return facts.NodeCondition(node, corev1.NodeReady).LastTransitionTime.Time
}
