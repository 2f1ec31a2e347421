package pods

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
)

// eventLag is how far a repeated event can be behind: after a burst, the kubelet sends one in five minutes.
const eventLag = 15 * time.Minute

// The exit codes of a process that a signal has ended.
const (
	exitSIGKILL = 128 + 9
	exitSIGTERM = 128 + 15
)

// crashed explains a container that has exited.
func (e *explainer) crashed(d Diagnosis, status *corev1.ContainerStatus) Diagnosis {
	exit := facts.LastExit(status)
	d.Since = exit.FinishedAt.Time
	detail := fmt.Sprintf("container %s exited with code %d (%s); restarts: %d: %s",
		status.Name, exit.ExitCode, exit.Reason, status.RestartCount, exit.Message)
	d = d.withPodEvidence(strings.TrimSuffix(detail, ": "))

	for _, line := range e.cluster.Logs[facts.LogKey(d.Pod, status.Name)].Lines {
		d = d.withEvidence("its log", line.Text)
	}

	wrongArchitecture := slices.ContainsFunc(d.Evidence, func(evidence finding.Evidence) bool {
		return strings.Contains(evidence.Detail, "exec format error")
	})
	switch {
	case exit.Reason == "OOMKilled":
		return d.withReason(OutOfMemory, "runs out of memory (OOMKilled)").
			advise("Container %s has %s. Give it more memory, or make it use less.",
				status.Name, describeMemoryLimit(d.Pod, status.Name))
	case wrongArchitecture:
		return d.withReason(Architecture, "has an image for another CPU architecture (exec format error)").
			advise("Use an image for the node's architecture.")
	case exit.Reason == "StartError":
		return cannotStart(d)
	}
	return e.exited(d, status)
}

func describeMemoryLimit(pod *corev1.Pod, name string) string {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		limit := container.Resources.Limits.Memory()
		if container.Name == name && !limit.IsZero() {
			return "a limit of " + limit.String()
		}
	}
	return "no memory limit, so the node ran out of memory"
}

// exited tells a program that failed from one that was stopped.
func (e *explainer) exited(d Diagnosis, status *corev1.ContainerStatus) Diagnosis {
	exit := facts.LastExit(status)
	code := exit.ExitCode
	probe := e.failedProbe(d.Pod, status.Name, exit.StartedAt.Time)
	d = d.withEvent(probe)

	// With any other code, the probe probably failed because the program did.
	mayHaveBeenStopped := code == 0 || code == exitSIGKILL || code == exitSIGTERM
	readLog := "Read the log of its last run: " + logsCommand(d.Pod, "--previous -c "+status.Name)
	switch {
	case probe.Message != "" && mayHaveBeenStopped:
		return d.withReason(Crash, "is crash-looping (CrashLoopBackOff): its %s probe fails", probeType(probe)).
			advise("Correct the probe, or give the program more time with a startup probe. %s", readLog)
	case code == 0:
		return d.withReason(Crash, "is crash-looping (CrashLoopBackOff): it exits with code 0").
			advise("Its command must keep running; for work that finishes, use a Job. %s", readLog)
	case code == exitSIGKILL:
		return d.withReason(Crash, "is crash-looping (CrashLoopBackOff): it is killed (exit code %d)", code).
			advise("The usual cause is an OOM kill, which the runtime does not always report. "+
				"Run `journalctl -k -g oom` on %s. %s", d.Pod.Spec.NodeName, readLog)
	}
	if !mayHaveBeenStopped {
		for _, line := range e.cluster.Logs[facts.LogKey(d.Pod, status.Name)].Lines {
			d.FatalError += line.Text + "\n"
		}
	}
	return d.withReason(Crash, "is crash-looping (CrashLoopBackOff): it exits with code %d", code).
		advise("%s", readLog)
}

// failedProbe returns the latest failure, since a time, of a probe over which the kubelet has stopped the container.
func (e *explainer) failedProbe(pod *corev1.Pod, container string, since time.Time) facts.Event {
	events := e.events[string(pod.UID)]
	for _, event := range slices.Backward(events) {
		if event.Reason != eventProbeFailed || event.Last.Before(since.Add(-eventLag)) {
			continue
		}
		// The failure's message names no container, but that of the kubelet's Killing event does.
		// It starts with "Container", or for a sidecar with "Init container".
		killing := "container " + container + " failed " + probeType(event) + " probe"
		if slices.ContainsFunc(events, func(other facts.Event) bool { return strings.Contains(strings.ToLower(other.Message), killing) }) {
			return event
		}
	}
	return facts.Event{}
}

// probeType returns "liveness" for an event that says "Liveness probe failed".
func probeType(event facts.Event) string {
	word, _, _ := strings.Cut(event.Message, " ")
	return strings.ToLower(word)
}
