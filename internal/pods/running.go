package pods

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// The reasons of the kubelet's events.
const (
	eventSandboxFailed   = "FailedCreatePodSandBox"
	eventMountFailed     = "FailedMount"
	eventAttachFailed    = "FailedAttachVolume"
	eventNetworkNotReady = "NetworkNotReady"
	eventProbeFailed     = "Unhealthy"
)

// notRunning explains a pod that has a node.
func (e *explainer) notRunning(d Diagnosis) Diagnosis {
	pod := d.Pod
	if down, ok := e.nodeDown(d); ok {
		return down
	}
	if status := facts.Pulling(pod); status != nil {
		return e.pullFailure(d, status)
	}
	if status := facts.Waiting(pod, "CreateContainerConfigError"); status != nil {
		return configError(d, status.State.Waiting.Message)
	}
	if status := facts.Waiting(pod, "CreateContainerError", "RunContainerError"); status != nil {
		return cannotStart(d.withPodEvidence(status.State.Waiting.Message))
	}

	// If the kubelet has failed to set up the pod since the last exit, that is what holds it up now.
	event := e.latestEvent(pod, eventSandboxFailed, eventMountFailed, eventAttachFailed, eventNetworkNotReady)
	if status := facts.Crashing(pod); status != nil && !event.Last.After(facts.LastExit(status).FinishedAt.Time) {
		return e.crashed(d, status)
	}
	if hasRunningContainer(pod) {
		return e.notReady(d)
	}
	if event.Reason != "" {
		return setupFailure(d, event)
	}
	if events := e.cluster.Events; !events.OK() && events.State != facts.NotCollected {
		d = d.withEvidence("events", "could not be read: "+events.Error)
	}
	return d.withReason(Creating, "has not started yet").adviseNodeCheck()
}

// nodeDown explains a pod whose node is missing or silent, so that no kubelet updates its status.
func (e *explainer) nodeDown(d Diagnosis) (Diagnosis, bool) {
	name := d.Pod.Spec.NodeName
	node := e.nodes[name]
	if node == nil {
		allNodesListed := e.cluster.Nodes.OK() && !e.cluster.Access.Value.KubeletCredentials
		if !allNodesListed {
			return d, false
		}
		return d.withReason(NodeDown, "is bound to a node that does not exist").
			withPodEvidence("nodeName: " + name).
			advise("Correct nodeName, or leave it out for the scheduler to fill in."), true
	}
	ready := facts.NodeCondition(node, corev1.NodeReady)
	if ready.Status != corev1.ConditionUnknown {
		return d, false
	}
	return d.withReason(NodeDown, "is on a node that has stopped reporting").
		withEvidence("Node/"+name, ready.Message).
		adviseNodeCheck(), true
}

// configError explains a container that waits with CreateContainerConfigError.
func configError(d Diagnosis, message string) Diagnosis {
	d = d.withPodEvidence(message)
	if containsAny(message, "not found", "find key") {
		return missingInput(d)
	}
	return d.withReason(CannotStart, "has a container that cannot be created (CreateContainerConfigError)").
		advise("Correct the setting that the message names.")
}

func cannotStart(d Diagnosis) Diagnosis {
	return d.withReason(CannotStart, "has a container that cannot be started").
		advise("Check the container's command, mounts and user.")
}

func missingInput(d Diagnosis) Diagnosis {
	return d.withReason(MissingInput, "needs a ConfigMap or Secret that is missing").
		advise("Create it in namespace %s, or correct the name in the pod.", d.Pod.Namespace)
}

func hasRunningContainer(pod *corev1.Pod) bool {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil })
}

// notReady explains a pod in which a container is running.
func (e *explainer) notReady(d Diagnosis) Diagnosis {
	d = d.advise("Read its log: %s", logsCommand(d.Pod, "--all-containers"))
	if d.Pod.Status.Phase == corev1.PodPending {
		return d.withReason(Creating, "is still running an init container")
	}
	return d.withReason(NotReady, "is running, but is not ready").
		withEvent(e.latestEvent(d.Pod, eventProbeFailed))
}

// setupFailure explains a pod from an event about its sandbox, network or volumes.
func setupFailure(d Diagnosis, event facts.Event) Diagnosis {
	d = d.withEvent(event)
	switch {
	case event.Reason == eventNetworkNotReady:
		return d.withReason(NoNetwork, "is waiting for its node's pod network (NetworkNotReady)").adviseNodeCheck()
	case event.Reason == eventSandboxFailed:
		return sandboxFailure(d, event.Message).adviseNodeCheck()
	case strings.HasSuffix(event.Message, "not found") && containsAny(event.Message, `configmap "`, `secret "`):
		return missingInput(d)
	}
	return d.withReason(Mount, "cannot mount a volume").
		advise("Provide the volume, or correct its definition in the pod.")
}

func sandboxFailure(d Diagnosis, message string) Diagnosis {
	switch {
	case MentionsPull(message) || strings.Contains(message, "sandbox image"):
		_, description := ClassifyPull(message)
		return d.withReason(SandboxImage, "cannot start: its node cannot pull the sandbox image (%s)", description)
	case strings.Contains(message, "network"):
		return d.withReason(Sandbox, "cannot start: the CNI plugin fails to set up its network")
	}
	return d.withReason(Sandbox, "cannot start: the runtime fails to create its pod sandbox")
}

// latestEvent returns the pod's newest event with one of the reasons, or the zero Event.
func (e *explainer) latestEvent(pod *corev1.Pod, reasons ...string) facts.Event {
	for _, event := range slices.Backward(e.events[string(pod.UID)]) {
		// The kubelet's summary of a mount timeout follows, and hides, the event with the cause.
		if slices.Contains(reasons, event.Reason) && !strings.HasPrefix(event.Message, "Unable to attach or mount") {
			return event
		}
	}
	return facts.Event{}
}

func logsCommand(pod *corev1.Pod, flags string) string {
	return fmt.Sprintf("kubectl -n %s logs %s %s", redact.Quote(pod.Namespace), redact.Quote(pod.Name), flags)
}
