package scheduler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// The limits on suggestions, in groups of nodes. Each try runs the filters again.
const (
	maxGroupsTried   = 6
	maxGroupsOffered = 2
)

// Change is one way to let a pod run. Its commands belong together. One without commands needs a
// decision that only the pod's owner can take.
type Change struct {
	Title    string   `json:"title"`
	Commands []string `json:"commands,omitempty"`
	Partial  []string `json:"partialCommands,omitempty"` // needed besides that decision, and not enough without it
}

// changes lists what would let the pod run, the soundest first.
func (m *Model) changes(pod *corev1.Pod, verdict Verdict) []Change {
	gateCount := len(pod.Spec.SchedulingGates)
	onlyGated := gateCount > 0 && len(verdict.Everywhere) == gateCount
	if onlyGated && len(verdict.Fits) > 0 {
		command := patchPod(pod, `[{"op":"remove","path":"/spec/schedulingGates"}]`)
		return []Change{{Title: "If no controller will do it, remove the scheduling gates", Commands: []string{command}}}
	}

	decisive := verdict.Decisive()
	var sound, lastResort []Change
	if len(verdict.Everywhere) == 0 { // otherwise no change to a node is enough
		sound, lastResort = m.suggestForGroups(pod, decisive)
	}
	// Where the pod's rightful nodes are merely full, a way onto other nodes is not the whole answer.
	full := slices.IndexFunc(decisive, merelyFull)
	switch {
	case full >= 0:
		return slices.Concat(sound, []Change{m.manualChange(pod, verdict.Everywhere, decisive[full])}, lastResort)
	case len(sound)+len(lastResort) > 0:
		return slices.Concat(sound, lastResort)
	case len(decisive) > 0:
		return []Change{m.manualChange(pod, verdict.Everywhere, decisive[0])}
	case len(verdict.Everywhere) > 0:
		return []Change{m.manualChange(pod, verdict.Everywhere, Group{})}
	}
	return nil
}

// suggestForGroups collects the suggestions for the first groups that have any. Those that get past
// a taint that should stay are a last resort.
func (m *Model) suggestForGroups(pod *corev1.Pod, groups []Group) (sound, lastResort []Change) {
	offered := 0
	for _, group := range groups[:min(maxGroupsTried, len(groups))] {
		suggestions := m.suggestions(pod, group)
		if len(suggestions) == 0 {
			continue
		}
		if slices.ContainsFunc(group.Blockers, m.shouldStay) {
			lastResort = append(lastResort, suggestions...)
		} else {
			sound = append(sound, suggestions...)
		}
		offered++
		if offered == maxGroupsOffered {
			break
		}
	}
	return sound, lastResort
}

// merelyFull reports whether only other pods keep the pod off the group's nodes.
func merelyFull(group Group) bool {
	byOtherPods := []Kind{Resources, PodCount, HostPort, AntiAffinity, Spread}
	for _, blocker := range group.Blockers {
		if blocker.absent || !slices.Contains(byOtherPods, blocker.Kind) {
			return false
		}
	}
	return true
}

// shouldStay reports whether a blocker is a taint that must not be removed: a controller's, or that
// of a control plane that has workers.
func (m *Model) shouldStay(blocker Blocker) bool {
	guardsControlPlane := blocker.Kind == Taint && blocker.Taint.Key == facts.ControlPlaneTaint && m.hasWorkers
	return guardsControlPlane || blocker.isControllerTaint()
}

// manualChange says in words what must be done about blockers that no command removes.
func (m *Model) manualChange(pod *corev1.Pod, everywhere []Blocker, group Group) Change {
	var steps []string
	var tolerations []corev1.Toleration
	for _, blocker := range slices.Concat(everywhere, group.Blockers) {
		if blocker.Kind == Taint {
			tolerations = append(tolerations, toleration(blocker.Taint))
		}
		step := m.manualStep(pod, blocker, group)
		if step != "" && !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	var commands []string
	if len(tolerations) > 0 {
		var caveat string
		commands, caveat = tolerate(pod, tolerations)
		steps = append(steps, "while "+group.Nodes[0]+" is tainted, also add a toleration"+caveat)
	}
	return Change{Title: "To let it run: " + strings.Join(steps, "; "), Partial: commands}
}

// manualStep says what to do about one blocker. It returns "" for a taint that only needs a toleration.
func (m *Model) manualStep(pod *corev1.Pod, blocker Blocker, group Group) string {
	switch blocker.Kind {
	case Taint:
		if blocker.isControllerTaint() {
			return "fix node " + group.Nodes[0] + ", whose taint a controller manages"
		}
	case Resources:
		if blocker.absent {
			resource := strings.TrimPrefix(blocker.Key, missingKey)
			return "add a node that offers " + resource + ", or fix whatever should offer it, such as a device plugin"
		}
		return m.adviseOnResources(pod, group)
	case Cordon:
		return "uncordon a node"
	case Selector:
		return "correct nodeSelector, or add a node that matches"
	case NodeAffinity:
		return "correct the node affinity, or add a node that matches"
	case PodCount:
		return "remove a pod, or raise the kubelet's maxPods"
	case HostPort:
		return "use another host port, or add a node"
	case Volume:
		return "provide a volume for the claim that the node can use"
	case PodAffinity:
		return "start the pod that it must run near, or make the affinity preferred"
	case AntiAffinity:
		return "add a node, or make the anti-affinity preferred"
	case Spread:
		return "add a node to the domain with the fewest pods, or use whenUnsatisfiable: ScheduleAnyway"
	case Gate:
		return "remove the scheduling gate"
	case Provisioning:
		return "install or repair the provisioner " + blocker.Key + "; the events of the claim have its errors"
	case ResourceClaim:
		return "create " + blocker.Key
	case NoScheduler:
		if blocker.heldBack {
			return "create any ResourceClaim that it names; if it names none, run kdoctor check on a control plane node"
		}
		return "start the scheduler " + blocker.Key + ", or set schedulerName to one that is running"
	case NoNodes:
		return "join a node"
	}
	return ""
}
