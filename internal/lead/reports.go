// Package lead follows an error to the thing that it names. It picks the errors of each program that is unhealthy,
// extracts what they name, and finds the lines of configuration that set it. It does no I/O: package follow takes the
// second look, and the error.* checks judge what that found.
package lead

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/capability"
)

// recent is how old an error may be and still count. Clients retry at least once a minute.
const recent = 90 * time.Second

// Report is the errors of one program: the fatal one first, then the latest first.
type Report struct {
	Program string
	Pod     *corev1.Pod // of an add-on
	Errors  []facts.ProgramError
	Healthy bool
}

// Reports covers the kubelet, the runtime, the pod sandboxes, the static pods and the system add-ons.
// It takes the result of WithNodeLogs.
func Reports(s *facts.Snapshot) []Report {
	reports := []Report{ofKubelet(s), ofRuntime(s), ofSandboxes(s)}
	for _, component := range s.Node.Components {
		reports = append(reports, ofStaticPod(s, component))
	}
	reports = append(reports, ofAddons(s)...)
	return slices.DeleteFunc(reports, func(r Report) bool { return len(r.Errors) == 0 })
}

// addLine adds a line of a log, unless it is empty or already there.
func (r *Report) addLine(source string, line facts.LogLine, fatal bool) {
	r.add(facts.ProgramError{Source: source, Text: line.Message(), Time: line.Time, Fatal: fatal})
}

func (r *Report) add(e facts.ProgramError) {
	known := slices.ContainsFunc(r.Errors, func(other facts.ProgramError) bool { return other.Text == e.Text })
	if e.Text != "" && !known {
		r.Errors = append(r.Errors, e)
	}
}

// addRecent adds what was logged shortly before a time, errors before warnings.
func (r *Report) addRecent(log facts.Log, before time.Time) {
	for _, warnings := range []bool{false, true} {
		for _, line := range slices.Backward(log.Lines) {
			isRecent := line.Time.IsZero() || before.Sub(line.Time) < recent
			// Plain lines are also banners and versions.
			isError := line.Level != facts.LogPlain || containsAny(strings.ToLower(line.Text), "error", "fail", "forbidden")
			if isRecent && isError && (line.Level == facts.LogWarning) == warnings {
				r.addLine(log.Source, line, false)
			}
		}
	}
}

func ofKubelet(s *facts.Snapshot) Report {
	kubelet := s.Node.Kubelet
	r := Report{Program: facts.KubeletName}
	if !s.Node.Initialized() { // until then it exits by design
		return r
	}
	if line := s.Node.KubeletFatalLine(); line.Text != "" {
		r.addLine(kubelet.FailedRun.Source, line, true)
		r.addRecent(kubelet.FailedRun, line.Time)
		return r
	}
	own := s.Cluster.Node(s.Node.Name)
	isReady := own != nil && facts.NodeCondition(own, corev1.NodeReady).Status == corev1.ConditionTrue
	r.Healthy = s.Node.KubeletWorks() && (isReady || !s.Cluster.Nodes.OK())
	// It also logs the errors of every pod, which are not its own.
	log := kubelet.Log
	log.Lines = slices.DeleteFunc(slices.Clone(log.Lines), isAboutPod)
	r.addRecent(log, s.Taken)
	return r
}

func isAboutPod(line facts.LogLine) bool {
	return strings.Contains(line.Text, ` pod="`) || strings.Contains(line.Text, "from runtime service failed")
}

func ofRuntime(s *facts.Snapshot) Report {
	runtime := s.Node.Runtime
	r := Report{Program: facts.RuntimeProgram, Healthy: runtime.CRI.OK()}
	if !runtime.Unit.Value.Running() {
		r.addLine(runtime.Log.Source, runtime.Log.FatalLine(time.Time{}), true)
	}
	// containerd runs on without a plugin that fails to load, and logs that as a warning.
	for _, line := range runtime.Log.Lines {
		if strings.Contains(line.Text, "failed to load plugin") && strings.Contains(line.Text, ".cri") {
			r.addLine(runtime.Log.Source, line, true)
		}
	}
	r.addRecent(runtime.Log, s.Taken)
	return r
}

func ofStaticPod(s *facts.Snapshot, component facts.Component) Report {
	r := Report{Program: component.Name}
	container := s.Node.Container(component.Name)
	runs := container != nil && container.Running
	passesProbes := !component.Health.Failed() && !component.Ready.Failed()
	r.Healthy = runs && passesProbes && !lacksLeader(s, component) && !MayExitAgain(container, s.Taken)
	if !runs {
		r.addKubeletLinesAbout(s, component.Pod)
	}
	if component.Name == facts.Scheduler {
		r.addSchedulerErrors(s, component)
	}
	if container == nil {
		return r
	}
	if exit := container.CurrentExit(s.Taken); exit != nil && !r.Healthy {
		line := exit.FatalLine()
		r.add(facts.ProgramError{
			Source: exit.Log.Source,
			Text:   line.Message(),
			Time:   line.Time,
			Fatal:  true,
			OnHost: len(exit.Log.Lines) == 0,
		})
		r.addRecent(exit.Log, exit.Finished)
	}
	r.addRecent(container.Log, s.Taken)
	return r
}

// MayExitAgain reports whether a container has yet to get past the point at which its last run gave up. One that
// fails only after it has won its lease passes its probes for most of its crash loop.
func MayExitAgain(container *facts.Container, now time.Time) bool {
	// A run shorter than this never passed a probe, so one that does is further already.
	const margin = 5 * time.Second
	if container == nil || !container.Running || container.CurrentExit(now) == nil {
		return false
	}
	exit := container.LastExit
	reason := exit.FatalLine().Text
	ownFault := reason != "" && !capability.Mentions(reason, capability.ConnectionErrors()...)
	lastRun := exit.Finished.Sub(exit.Started)
	failedOnItsWayUp := lastRun > margin && lastRun < time.Minute
	return ownFault && failedOnItsWayUp && now.Sub(container.Started) < lastRun+margin
}

func lacksLeader(s *facts.Snapshot, component facts.Component) bool {
	if component.Lease == "" || component.NoLeaderElection || !s.Cluster.Leases.OK() {
		return false
	}
	return !slices.ContainsFunc(s.Cluster.Leases.Value, func(lease facts.Lease) bool {
		return lease.Name == component.Lease && lease.HeldAt(s.Cluster.ServerTime)
	})
}

// addKubeletLinesAbout adds why the kubelet could not start a pod.
func (r *Report) addKubeletLinesAbout(s *facts.Snapshot, pod string) {
	for _, line := range startFailures(s, pod) {
		r.add(facts.ProgramError{Source: s.Node.Kubelet.Log.Source, Text: line.Message(), Time: line.Time, Fatal: true, OnHost: true})
	}
}
