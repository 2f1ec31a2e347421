package scheduler

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// Change is one way to let a pod run. Its commands belong together. One without commands needs a
// decision that only the pod's owner can take.
type Change struct {
	Title    string   `json:"title"`
	Commands []string `json:"commands,omitempty"`
	Partial  []string `json:"partialCommands,omitempty"` // needed besides that decision, and not enough without it
}

// changes offers commands only after trying their effect on the model.
func (m *Model) changes(pod *corev1.Pod, verdict Verdict) []Change {
	gated := slices.ContainsFunc(verdict.Everywhere, func(b Blocker) bool { return b.Kind == Gate })
	if gated && len(verdict.Everywhere) == len(pod.Spec.SchedulingGates) && len(verdict.Fits) > 0 {
		command := kubectl("-n", pod.Namespace, "patch", "pod", pod.Name, "--type=json", "-p", `[{"op":"remove","path":"/spec/schedulingGates"}]`)
		return []Change{{Title: "If nothing is going to, lift the gates", Commands: []string{command}}}
	}
	const mostTried, mostOffered = 6, 2
	var sound, lastResort []Change
	offered, decisive := 0, verdict.Decisive()
	for _, group := range decisive[:min(mostTried, len(decisive))] {
		if offered == mostOffered || len(verdict.Everywhere) > 0 {
			break
		}
		ways := m.waysOnto(pod, group)
		if offered += min(1, len(ways)); slices.ContainsFunc(group.Blockers, m.protects) {
			lastResort = append(lastResort, ways...)
		} else {
			sound = append(sound, ways...)
		}
	}
	// Where the pod's rightful nodes are merely full, a way onto other nodes is not the whole answer.
	full := slices.IndexFunc(decisive, merelyFull)
	switch {
	case full >= 0:
		return slices.Concat(sound, []Change{m.byHand(pod, verdict.Everywhere, decisive[full])}, lastResort)
	case offered > 0:
		return slices.Concat(sound, lastResort)
	case len(decisive) > 0:
		return []Change{m.byHand(pod, verdict.Everywhere, decisive[0])}
	case len(verdict.Everywhere) > 0:
		return []Change{m.byHand(pod, verdict.Everywhere, Group{})}
	}
	return nil
}

func merelyFull(group Group) bool {
	return !slices.ContainsFunc(group.Blockers, func(b Blocker) bool {
		return b.absent || !slices.Contains([]Kind{Resources, PodCount, HostPort, AntiAffinity, Spread}, b.Kind)
	})
}

// protects reports whether a blocker is a taint that should stay: a controller's, or that of a
// control plane that has workers.
func (m *Model) protects(blocker Blocker) bool {
	return blocker.Kind == Taint && (facts.OwnerOfTaint(blocker.Taint.Key).Controller || blocker.Taint.Key == facts.ControlPlaneTaint && m.hasWorkers)
}

func (m *Model) byHand(pod *corev1.Pod, everywhere []Blocker, group Group) Change {
	var steps []string
	var tolerations []corev1.Toleration
	for _, blocker := range slices.Concat(everywhere, group.Blockers) {
		step := advice(blocker)
		switch {
		case blocker.Kind == Taint:
			if tolerations = append(tolerations, toleration(blocker.Taint)); facts.OwnerOfTaint(blocker.Taint.Key).Controller {
				step = "mend " + group.Nodes[0] + ", whose taint a controller owns"
			} else {
				continue
			}
		case blocker.absent:
			step = "add a node that offers " + strings.TrimPrefix(blocker.Key, "no ") + ", or mend whatever should offer it, such as a device plugin"
		case blocker.Kind == Resources:
			step = m.lessResources(pod, group)
		}
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	var commands []string
	if len(tolerations) > 0 {
		var reach string
		commands, reach = tolerate(pod, tolerations)
		steps = append(steps, "while "+group.Nodes[0]+" is tainted, also tolerate that"+reach)
	}
	return Change{Title: "To let it run: " + strings.Join(steps, "; "), Partial: commands}
}

func advice(blocker Blocker) string {
	return map[Kind]string{
		Cordon: "uncordon a node", Selector: "correct nodeSelector, or add a node that matches", NodeAffinity: "correct the node affinity, or add a node that matches",
		PodCount: "remove a pod, or raise the kubelet's maxPods", HostPort: "use another host port, or add a node",
		Volume: "provide a volume for the claim that the node can use", PodAffinity: "start the pod that it wants to be near, or make the affinity preferred",
		AntiAffinity: "add a node, or make the anti-affinity preferred", Spread: "add a node to the emptiest domain, or use whenUnsatisfiable: ScheduleAnyway",
		Gate: "have the gate removed", NoScheduler: "get scheduler " + blocker.Key + " running, or name one that is", NoNodes: "join a node",
	}[blocker.Kind]
}

// waysOnto returns up to two ways onto a group's first node: by tolerating its taints, or by removing them.
func (m *Model) waysOnto(pod *corev1.Pod, group Group) []Change {
	node := m.byName[group.Nodes[0]]
	changed := node.DeepCopy()
	var tolerations []corev1.Toleration
	var onNode, titles, untaint []string
	owned := false
	for _, blocker := range group.Blockers {
		switch {
		case blocker.Kind == Taint:
			tolerations = append(tolerations, toleration(blocker.Taint))
			untaint = append(untaint, blocker.Taint.Key+":"+string(blocker.Taint.Effect)+"-")
			owned = owned || facts.OwnerOfTaint(blocker.Taint.Key).Controller
		case blocker.Kind == Cordon:
			changed.Spec.Unschedulable = false
			changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
			onNode, titles = append(onNode, kubectl("uncordon", node.Name)), append(titles, "uncordon "+node.Name)
		case len(blocker.labels) > 0:
			changed.Labels = relabelled(changed.Labels, blocker.labels[0])
			onNode, titles = append(onNode, kubectl("label", "node", node.Name, "--overwrite", blocker.labels[0])), append(titles, labelTitle(node, blocker.labels[0]))
		default:
			return nil
		}
	}
	change := func(title string, commands ...string) Change {
		title = strings.Join(slices.DeleteFunc(slices.Compact(slices.Concat(titles, []string{title})), func(s string) bool { return s == "" }), " and ")
		return Change{Title: strings.ToUpper(title[:1]) + title[1:], Commands: slices.Concat(onNode, commands)}
	}
	var ways []Change
	tolerant := pod.DeepCopy()
	tolerant.Spec.Tolerations = append(tolerant.Spec.Tolerations, tolerations...)
	switch commands, reach := tolerate(pod, tolerations); {
	case !m.fitsWith(tolerant, changed):
	case len(tolerations) == 0:
		return []Change{change("")}
	case owned:
		ways = append(ways, change("mend "+node.Name+", whose taint a controller owns. Only if the pod must run there as it is, tolerate it"+reach, commands...))
	default:
		ways = append(ways, change("tolerate the taint of "+node.Name+reach, commands...))
	}
	changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, func(t corev1.Taint) bool { return untolerated(pod, t) })
	if len(untaint) > 0 && !slices.ContainsFunc(group.Blockers, m.protects) && m.fitsWith(pod, changed) {
		ways = append(ways, change("remove the taint from "+node.Name+", for all pods", kubectl(append([]string{"taint", "node", node.Name}, untaint...)...)))
	}
	return ways
}

func labelTitle(node *nodeState, argument string) string {
	key, _, _ := strings.Cut(argument, "=")
	key = strings.TrimSuffix(key, "-")
	if old, present := node.Labels[key]; present {
		return "relabel " + node.Name + " (other pods may rely on its " + key + "=" + old + ")"
	}
	return "label " + node.Name
}

func relabelled(labels map[string]string, argument string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, labels)
	if key, value, sets := strings.Cut(argument, "="); sets {
		changed[key] = value
	} else {
		delete(changed, strings.TrimSuffix(argument, "-"))
	}
	return changed
}

func (m *Model) fitsWith(pod *corev1.Pod, changed *corev1.Node) bool {
	state := m.byName[changed.Name]
	original := state.Node
	state.Node = changed
	defer func() { state.Node = original }()
	return m.judge(pod, []*nodeState{state}).Schedulable()
}
