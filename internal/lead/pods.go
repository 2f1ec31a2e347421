package lead

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

const eventSandboxFailed = "FailedCreatePodSandBox"

// stoppedStatus is the exit status of a Go program that is a container's first process, and gets SIGTERM without handling it.
const stoppedStatus = 2

// WithNodeLogs returns a copy of the snapshot, with what the node's own logs say about its stuck pods wherever the API did not.
// A kubelet's credentials may read neither events nor logs.
func WithNodeLogs(s *facts.Snapshot) *facts.Snapshot {
	completed := *s
	cluster := &completed.Cluster
	cluster.Logs = map[string]facts.Log{}
	maps.Copy(cluster.Logs, s.Cluster.Logs)
	cluster.Events.Value = slices.Clone(cluster.Events.Value)
	for i := range cluster.Pods.Value {
		pod := &cluster.Pods.Value[i]
		if pod.Spec.NodeName != s.Node.Name || !facts.Stuck(pod) {
			continue
		}
		addContainerLogs(cluster.Logs, pod, s.Node.Sandbox(pod.Namespace, pod.Name))
		if !cluster.Events.OK() {
			cluster.Events.Value = append(cluster.Events.Value, eventsInJournal(s, pod)...)
		}
	}
	return &completed
}

func addContainerLogs(logs map[string]facts.Log, pod *corev1.Pod, sandbox *facts.Sandbox) {
	const keptOfCrash = 5 // as many as are read through the API
	if sandbox == nil {
		return
	}
	crashing := facts.Crashing(pod)
	for _, container := range sandbox.Containers {
		key := facts.LogKey(pod, container.Name)
		if len(logs[key].Lines) > 0 {
			continue
		}
		log := container.Log
		if crashing != nil && crashing.Name == container.Name && container.LastExit != nil {
			log = container.LastExit.Log
			log.Lines = log.Lines[max(0, len(log.Lines)-keptOfCrash):]
		}
		logs[key] = log
	}
}

// eventsInJournal rebuilds the event of a pod sandbox that could not be created from the kubelet's log.
func eventsInJournal(s *facts.Snapshot, pod *corev1.Pod) []facts.Event {
	for _, line := range startFailures(s, pod.Name) {
		if !strings.HasPrefix(line.Text, `"Failed to create sandbox for pod"`) {
			continue
		}
		_, message, _ := strings.Cut(line.Message(), ` err="`)
		message, _, _ = strings.Cut(message, `" pod="`)
		return []facts.Event{{
			Kind:      "Pod",
			Namespace: pod.Namespace,
			Name:      pod.Name,
			UID:       string(pod.UID),
			Reason:    eventSandboxFailed,
			Message:   message,
			Last:      line.Time.Add(s.Cluster.ServerTime.Sub(s.Taken)),
		}}
	}
	return nil
}

// startFailures returns the kubelet's recent errors over starting a pod, the latest first.
func startFailures(s *facts.Snapshot, pod string) []facts.LogLine {
	var lines []facts.LogLine
	for _, line := range slices.Backward(s.Node.Kubelet.Log.Lines) {
		// The rest only shows that the pod waits, or that the API server is down.
		failedStart := containsAny(line.Text, "Failed to create sandbox for pod", "Error syncing pod", "MountVolume")
		waits := containsAny(line.Text, "CrashLoopBackOff", "network is not ready")
		if failedStart && !waits && strings.Contains(line.Text, pod) && s.Taken.Sub(line.Time) < recent {
			lines = append(lines, line)
		}
	}
	return lines
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// ofSandboxes reports why the pods that are stuck on this node got no sandbox.
func ofSandboxes(s *facts.Snapshot) Report {
	cluster := &s.Cluster
	r := Report{Program: facts.SandboxProgram}
	for i := range cluster.Pods.Value {
		pod := &cluster.Pods.Value[i]
		// What a runtime class needs is not the fault of the whole node.
		if pod.Spec.NodeName != s.Node.Name || !facts.Stuck(pod) || pod.Spec.RuntimeClassName != nil {
			continue
		}
		if event, found := latestEvent(cluster, pod); found && event.Reason == eventSandboxFailed {
			r.addEvent(s, event)
		}
	}
	slices.SortStableFunc(r.Errors, func(a, b facts.ProgramError) int { return b.Time.Compare(a.Time) })
	return r
}

func latestEvent(cluster *facts.Cluster, pod *corev1.Pod) (facts.Event, bool) {
	for _, event := range slices.Backward(cluster.Events.Value) {
		if event.UID == string(pod.UID) {
			return event, true
		}
	}
	return facts.Event{}, false
}

func (r *Report) addEvent(s *facts.Snapshot, event facts.Event) {
	r.add(facts.ProgramError{
		Source: "event of Pod/" + event.Name,
		Text:   event.Message,
		Time:   byNodeClock(s, event.Last),
		Fatal:  true,
		OnHost: true,
	})
}

// byNodeClock converts a time of the API, which is in whole seconds and so is taken at the end of its second.
func byNodeClock(s *facts.Snapshot, t time.Time) time.Time {
	return t.Add(s.Taken.Sub(s.Cluster.ServerTime) + time.Second)
}

// ofAddons reports one pod of each system add-on: one that has crashed, or else a stuck one, and rather one on this node.
func ofAddons(s *facts.Snapshot) []Report {
	cluster := &s.Cluster
	rank := func(pod *corev1.Pod) int {
		rank := 0
		if facts.Crashing(pod) != nil {
			rank += 4
		}
		if facts.Stuck(pod) {
			rank += 2
		}
		if pod.Spec.NodeName == s.Node.Name {
			rank++
		}
		return rank
	}
	chosen := map[string]*corev1.Pod{}
	for i := range cluster.Pods.Value {
		pod := &cluster.Pods.Value[i]
		_, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if !facts.SystemPod(pod) || isMirror || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
			continue
		}
		owner := facts.OwnerOf(pod).String()
		if chosen[owner] == nil || rank(pod) > rank(chosen[owner]) {
			chosen[owner] = pod
		}
	}
	var reports []Report
	for _, owner := range slices.Sorted(maps.Keys(chosen)) {
		reports = append(reports, ofPod(s, chosen[owner]))
	}
	return reports
}

func ofPod(s *facts.Snapshot, pod *corev1.Pod) Report {
	cluster := &s.Cluster
	r := Report{Program: facts.OwnerOf(pod).String(), Pod: pod, Healthy: !facts.Stuck(pod)}
	if r.Healthy {
		if sandbox := s.Node.Sandbox(pod.Namespace, pod.Name); sandbox != nil {
			for _, container := range sandbox.Containers {
				r.addRecent(container.Log, s.Taken)
			}
		}
		return r
	}
	source := "Pod/" + pod.Name
	if status := facts.Waiting(pod, "CreateContainerError", "RunContainerError"); status != nil {
		r.add(facts.ProgramError{Source: source, Text: status.State.Waiting.Message, Time: s.Taken, Fatal: true, OnHost: true})
	}
	if status := facts.Crashing(pod); status != nil {
		r.addCrash(s, facts.LastExit(status), cluster.Logs[facts.LogKey(pod, status.Name)])
		return r
	}
	if event, found := latestEvent(cluster, pod); found && event.Reason == "FailedMount" {
		r.addEvent(s, event)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		r.addRecent(cluster.Logs[facts.LogKey(pod, status.Name)], s.Taken)
	}
	return r
}

func (r *Report) addCrash(s *facts.Snapshot, exit *corev1.ContainerStateTerminated, log facts.Log) {
	exited := byNodeClock(s, exit.FinishedAt.Time)
	if exit.Reason == "StartError" {
		r.add(facts.ProgramError{Source: "Pod/" + r.Pod.Name, Text: exit.Message, Time: exited, Fatal: true, OnHost: true})
	}
	line := log.FatalLine(time.Time{})
	// A panic and a bad flag have that status too, but not a logger's error as their last word.
	wasStopped := exit.ExitCode == stoppedStatus && line.Level == facts.LogError
	if facts.ExitedByItself(int(exit.ExitCode), exit.Reason) && !wasStopped {
		line.Time = exited
		r.addLine(log.Source, line, true)
	}
	r.addRecent(log, exited)
}

// addSchedulerErrors adds what a scheduler that passes its probes has failed over, such as an extender.
func (r *Report) addSchedulerErrors(s *facts.Snapshot, scheduler facts.Component) {
	for i := range s.Cluster.Pods.Value {
		pod := &s.Cluster.Pods.Value[i]
		name := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
		isItsPod := name == corev1.DefaultSchedulerName || slices.Contains(scheduler.Profiles, name)
		if message := facts.SchedulerError(pod); message != "" && isItsPod && r.Healthy {
			r.add(facts.ProgramError{Source: "Pod/" + pod.Name, Text: message, Time: s.Taken, Blocking: true})
		}
	}
}
