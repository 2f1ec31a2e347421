package runtime

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/remedy"
)

// staleDriver finds a program that asked for the cgroup driver when it started, and has missed a change since.
func staleDriver(v *check.View) (f finding.Finding, isStale bool) {
	runtime := v.Node.Runtime
	reported := runtime.CRI.Value.CgroupDriver
	if runtime.Kind == facts.Containerd || reported == "" {
		return f, false
	}
	if now := runtime.Docker.CgroupDriver; now == otherDriver(reported) {
		return staleCRIDockerd(v, now), true
	}
	kubelet := v.Node.Kubelet.Unit.Value
	askedEarlier := kubelet.Running() && !kubelet.Started.IsZero() && kubelet.Started.Before(runtime.Unit.Value.Started)
	if !askedEarlier || !v.KnowsKubeletConfig() || !kubeletTakesDriverFromCRI(v) {
		return f, false
	}
	proof := kubeletUsesOtherDriver(v, reported)
	if proof == nil {
		return f, false
	}
	name := v.RuntimeName()
	fix := remedy.OptIn("Restart the kubelet with the new cgroup driver, which restarts the node's pods", restartKubelet())
	return check.FailIf(refusesOtherDriver(runtime.Kind, reported), subjectCgroupDriver,
		"The kubelet still uses the %s cgroup driver, but %s has changed to %s", otherDriver(reported), name, reported).
		WithEvidence(v.RuntimeSetting(facts.SystemdCgroup)...).
		Evidencef(runtime.Socket, "reports %s over CRI", reported).
		Evidencef(kubelet.Name, "asks only when it starts, and %s was restarted since", name).
		WithEvidence(proof...).
		Advise("Take the change back. Or keep it, which restarts the node's pods: systemctl restart kubelet").
		WithFix(fix), true
}

func staleCRIDockerd(v *check.View, now string) finding.Finding {
	runtime := v.Node.Runtime
	fix := remedy.OptIn("Restart cri-docker with the new cgroup driver", v.RestartRuntime())
	if v.Node.Initialized() && v.Node.Kubelet.Unit.Value.Running() {
		fix.Title = "Restart cri-docker and the kubelet with the new cgroup driver, which restarts the node's pods"
		fix.Actions = append(fix.Actions, restartKubelet())
	}
	return check.FailIf(refusesOtherDriver(runtime.Kind, now), subjectCgroupDriver,
		"cri-docker still uses the %s cgroup driver, but Docker has changed to %s", otherDriver(now), now).
		Evidencef(facts.DockerUnit, "reports %s", now).
		Evidencef(runtime.Unit.Value.Name, "asks only when it starts, and Docker was restarted since").
		Advise("Run: systemctl restart cri-docker kubelet").
		WithFix(fix)
}

func restartKubelet() remedy.Action { return remedy.RestartUnit{Name: "kubelet.service"} }

func otherDriver(driver string) string {
	if driver == driverSystemd {
		return driverCgroupfs
	}
	return driverSystemd
}

// refusesOtherDriver is false for Docker with cgroupfs, which takes the name of a slice for that of a directory.
func refusesOtherDriver(kind, driver string) bool {
	return kind == facts.CRIO || driver == driverSystemd
}

// kubeletUsesOtherDriver returns the evidence that the running kubelet does not use a driver, or nil.
func kubeletUsesOtherDriver(v *check.View, driver string) []finding.Evidence {
	runtime := v.Node.Runtime
	log := v.Node.Kubelet.Log
	for _, line := range slices.Backward(log.Lines) {
		refused := check.MentionsAny(line.Text, "slice as parent", "should be a valid slice") // CRI-O's words, and Docker's
		if refused && line.Time.After(runtime.Unit.Value.Started) {
			return []finding.Evidence{{Source: log.Source, Detail: runtimeError(line.Text)}}
		}
	}
	// With these settings the kubelet's cgroup is elsewhere, and one at the top is left from earlier.
	for _, name := range []string{"cgroupRoot", "cgroup-root", "cgroupsPerQOS", "cgroups-per-qos"} {
		if v.KubeletSetting(name).Source != "" {
			return nil
		}
	}
	if other := otherDriver(driver); slices.Equal(runtime.PodCgroups, []string{other}) {
		return []finding.Evidence{{Source: "/sys/fs/cgroup", Detail: "has a cgroup for pods only as " + other + " names it"}}
	}
	return nil
}

// runtimeError strips a kubelet log line down to what the runtime has answered.
func runtimeError(line string) string {
	detail := innermostLogError(line)
	if _, answer, found := strings.Cut(detail, " desc = "); found {
		return answer
	}
	return detail
}
