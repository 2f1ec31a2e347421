package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// eventLag is how far a repeated event can be behind: after a burst, the kubelet sends one in five minutes.
const eventLag = 15 * time.Minute

// notRunning explains a pod that has a node.
func (e *explainer) notRunning(c Diagnosis) Diagnosis {
	pod, node := c.Pod, c.Pod.Spec.NodeName
	source := "Pod/" + pod.Name
	if known := e.nodes[node]; known != nil && facts.NodeCondition(known, corev1.NodeReady).Status == corev1.ConditionUnknown {
		return c.is(NodeDown, "is on a node that has stopped reporting").see("Node/"+node, facts.NodeCondition(known, corev1.NodeReady).Message).onNode()
	} else if known == nil && e.cluster.Nodes.OK() && !e.cluster.Access.Value.KubeletCredentials {
		return c.is(NodeDown, "is bound to a node that does not exist").see(source, "nodeName: "+node).advise("Correct nodeName, or leave it out for the scheduler to fill in.")
	}
	if status := facts.Pulling(pod); status != nil {
		return e.pullFailure(c, status)
	}
	if status := facts.Waiting(pod, "CreateContainerConfigError"); status != nil {
		if c = c.see(source, status.State.Waiting.Message); strings.Contains(status.State.Waiting.Message, "not found") || strings.Contains(status.State.Waiting.Message, "find key") {
			return c.missingInput()
		}
		return c.is(CannotStart, "has a container that the kubelet refuses to create").advise("Correct the setting that the message names.")
	}
	if status := facts.Waiting(pod, "CreateContainerError", "RunContainerError"); status != nil {
		return c.is(CannotStart, "has a container that cannot be started").see(source, status.State.Waiting.Message).advise("Check the container's command, mounts and user.")
	}
	event, running := e.latest(pod, "FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume", "NetworkNotReady"), slices.ContainsFunc(
		slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
	if status := facts.Crashing(pod); status != nil && !event.Last.After(facts.LastExit(status).FinishedAt.Time) {
		return e.crashed(c, status)
	}
	switch quoted := c.see("event of "+source, event.Message); {
	case running && pod.Status.Phase == corev1.PodPending:
		return c.is(Creating, "is still running an init container").advise("%s", logsCommand(pod, "--all-containers"))
	case running:
		return c.is(NotReady, "runs, but is not ready").see("event of "+source, e.latest(pod, "Unhealthy").Message).advise("%s", logsCommand(pod, "--all-containers"))
	case event.Reason == "NetworkNotReady":
		return quoted.is(NoNetwork, "waits for its node's pod network").onNode()
	case event.Reason == "FailedCreatePodSandBox" && (strings.Contains(event.Message, "sandbox image") || strings.Contains(event.Message, "failed to pull image")):
		_, why := ClassifyPull(event.Message)
		return quoted.is(SandboxImage, "cannot start, since its node cannot pull the sandbox image: %s", why).onNode()
	case event.Reason == "FailedCreatePodSandBox" && strings.Contains(event.Message, "network"):
		return quoted.is(Sandbox, "cannot start, since the CNI plugin fails to set up its network").onNode()
	case event.Reason == "FailedCreatePodSandBox":
		return quoted.is(Sandbox, "cannot start, since the runtime fails to create its sandbox").onNode()
	case strings.HasSuffix(event.Message, "not found") && (strings.Contains(event.Message, `configmap "`) || strings.Contains(event.Message, `secret "`)):
		return quoted.missingInput()
	case event.Reason != "":
		return quoted.is(Mount, "cannot mount a volume").advise("Provide the volume, or correct its definition in the pod.")
	case !e.cluster.Events.OK() && e.cluster.Events.State != facts.NotCollected:
		c = c.see("events", "could not be read: "+e.cluster.Events.Error)
	}
	return c.is(Creating, "has not started yet").onNode()
}

func (c Diagnosis) onNode() Diagnosis {
	return c.advise("Run `sudo kdoctor check` on %s.", c.Pod.Spec.NodeName)
}

func (c Diagnosis) missingInput() Diagnosis {
	return c.is(MissingInput, "needs a ConfigMap or Secret that is missing").advise("Create it in namespace %s, or correct the name in the pod.", c.Pod.Namespace)
}

func (e *explainer) latest(pod *corev1.Pod, reasons ...string) facts.Event {
	for _, event := range slices.Backward(e.events[string(pod.UID)]) {
		// The kubelet's summary of a mount timeout follows, and hides, the event with the cause.
		if slices.Contains(reasons, event.Reason) && !strings.HasPrefix(event.Message, "Unable to attach or mount") {
			return event
		}
	}
	return facts.Event{}
}

func (e *explainer) crashed(c Diagnosis, status *corev1.ContainerStatus) Diagnosis {
	exit := facts.LastExit(status)
	detail := fmt.Sprintf("container %s exited with code %d (%s); restarts: %d", status.Name, exit.ExitCode, exit.Reason, status.RestartCount)
	c = c.see("Pod/"+c.Pod.Name, strings.TrimSuffix(detail+": "+exit.Message, ": "))
	log, read := e.cluster.Logs[facts.LogKey(c.Pod, status.Name)]
	for _, line := range log.Lines {
		c = c.see("its log", line.Text)
	}
	if c.Since = exit.FinishedAt.Time; !read {
		c = c.advise("%s", logsCommand(c.Pod, "--previous -c "+status.Name))
	}
	text := fmt.Sprint(c.Evidence)
	switch {
	case exit.Reason == "OOMKilled":
		limit := "no limit of its own, so the node ran out"
		for _, container := range slices.Concat(c.Pod.Spec.InitContainers, c.Pod.Spec.Containers) {
			if memory := container.Resources.Limits.Memory(); container.Name == status.Name && !memory.IsZero() {
				limit = "a limit of " + memory.String()
			}
		}
		return c.is(OutOfMemory, "is killed for lack of memory").advise("Container %s has %s. Give it more, or make it use less.", status.Name, limit)
	case strings.Contains(text, "exec format error"):
		return c.is(Architecture, "has an image built for another processor").advise("Use an image for the node's architecture.")
	case exit.Reason == "StartError":
		return c.is(CannotStart, "has a container that cannot be started").advise("Check the container's command, mounts and user.")
	}
	return e.ended(c, status.Name, exit)
}

// ended tells a program that gave up from one that was stopped.
func (e *explainer) ended(c Diagnosis, container string, exit *corev1.ContainerStateTerminated) Diagnosis {
	const killed, terminated = 128 + 9, 128 + 15
	probe := e.failedProbe(c.Pod, container, exit.StartedAt.Time)
	if probe.Message != "" {
		c = c.see("event of Pod/"+c.Pod.Name, probe.Message)
	}
	switch code := exit.ExitCode; {
	case probe.Message != "" && (code == 0 || code == killed || code == terminated):
		return c.is(Crash, "keeps being restarted, since its %s probe fails", strings.ToLower(strings.Fields(probe.Message)[0])).
			advise("Correct the probe, or give the program more time with a startup probe.")
	case code == 0:
		return c.is(Crash, "keeps ending without an error").advise("Its command must keep running; for work that ends, use a Job.")
	case code == killed:
		return c.is(Crash, "keeps being killed (exit code %d)", code).
			advise("The usual cause is lack of memory, which the runtime does not always report. Run `journalctl -k -g oom` on %s.", c.Pod.Spec.NodeName)
	}
	c.Advice = cmp.Or(c.Advice, "Its log says why it ends.")
	return c.is(Crash, "keeps crashing with exit code %d", exit.ExitCode)
}

// failedProbe returns a failure, since a time, of a probe over which the kubelet has stopped the container.
func (e *explainer) failedProbe(pod *corev1.Pod, container string, since time.Time) facts.Event {
	events := e.events[string(pod.UID)]
	for _, event := range slices.Backward(events) {
		kind, _, _ := strings.Cut(strings.ToLower(event.Message), " ")
		stopped := func(other facts.Event) bool {
			return strings.HasPrefix(other.Message, "Container "+container+" failed "+kind+" probe")
		}
		if event.Reason == "Unhealthy" && !event.Last.Before(since.Add(-eventLag)) && slices.ContainsFunc(events, stopped) {
			return event
		}
	}
	return facts.Event{}
}

func logsCommand(pod *corev1.Pod, options string) string {
	return fmt.Sprintf("Read its log: kubectl -n %s logs %s %s", redact.Quote(pod.Namespace), redact.Quote(pod.Name), options)
}
