package scheduler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// nodeEdit is the commands that uncordon and label a node for a pod, and the node as they would leave it.
type nodeEdit struct {
	node     *corev1.Node
	titles   []string
	commands []string
	taints   []corev1.Taint // those that still block the pod
}

// newNodeEdit returns false if there is a blocker that no command removes.
func newNodeEdit(node *nodeState, blockers []Blocker) (*nodeEdit, bool) {
	edit := &nodeEdit{node: node.DeepCopy()}
	for _, blocker := range blockers {
		switch {
		case blocker.Kind == Taint:
			edit.taints = append(edit.taints, blocker.Taint)
		case blocker.Kind == Cordon:
			edit.node.Spec.Unschedulable = false
			edit.removeTaints(func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
			edit.titles = append(edit.titles, "uncordon "+node.Name)
			edit.commands = append(edit.commands, kubectl("uncordon", node.Name))
		case blocker.labelArg != "":
			edit.node.Labels = relabeled(edit.node.Labels, blocker.labelArg)
			edit.titles = append(edit.titles, labelTitle(node, blocker.labelArg))
			edit.commands = append(edit.commands, kubectl("label", "node", node.Name, "--overwrite", blocker.labelArg))
		default:
			return nil, false
		}
	}
	return edit, true
}

func (e *nodeEdit) removeTaints(matches func(corev1.Taint) bool) {
	e.node.Spec.Taints = slices.DeleteFunc(e.node.Spec.Taints, matches)
}

// change returns the edit as a Change, followed by a last step unless its title is empty.
func (e *nodeEdit) change(lastTitle string, lastCommands ...string) Change {
	titles := slices.Clone(e.titles)
	if lastTitle != "" {
		titles = append(titles, lastTitle)
	}
	title := strings.Join(slices.Compact(titles), " and ")
	return Change{Title: strings.ToUpper(title[:1]) + title[1:], Commands: slices.Concat(e.commands, lastCommands)}
}

// suggestions returns up to two ways onto a group's first node: by tolerating its taints, or by
// removing them. It offers commands only after trying their effect on the model.
func (m *Model) suggestions(pod *corev1.Pod, group Group) []Change {
	name := group.Nodes[0]
	edit, ok := newNodeEdit(m.byName[name], group.Blockers)
	if !ok {
		return nil
	}
	if len(edit.taints) == 0 {
		if !m.fitsWith(pod, edit.node) {
			return nil
		}
		return []Change{edit.change("")}
	}

	var tolerations []corev1.Toleration
	untaint := []string{"taint", "node", name}
	for _, taint := range edit.taints {
		tolerations = append(tolerations, toleration(taint))
		untaint = append(untaint, taint.Key+":"+string(taint.Effect)+"-")
	}

	var changes []Change
	tolerant := pod.DeepCopy()
	tolerant.Spec.Tolerations = append(tolerant.Spec.Tolerations, tolerations...)
	if m.fitsWith(tolerant, edit.node) {
		title := "tolerate the taint of " + name
		if slices.ContainsFunc(group.Blockers, Blocker.isControllerTaint) {
			title = "fix node " + name + ", whose taint a controller manages. " +
				"Tolerate the taint only if the pod must run there anyway"
		}
		commands, caveat := tolerate(pod, tolerations)
		changes = append(changes, edit.change(title+caveat, commands...))
	}

	edit.removeTaints(func(taint corev1.Taint) bool { return untolerated(pod, taint) })
	if !slices.ContainsFunc(group.Blockers, m.shouldStay) && m.fitsWith(pod, edit.node) {
		changes = append(changes, edit.change("remove the taint from "+name+", for all pods", kubectl(untaint...)))
	}
	return changes
}

// fitsWith reports whether the pod would fit a node after a change. The node is swapped into the
// model meanwhile, since affinity and topology spread look at all nodes.
func (m *Model) fitsWith(pod *corev1.Pod, changed *corev1.Node) bool {
	state := m.byName[changed.Name]
	original := state.Node
	state.Node = changed
	defer func() { state.Node = original }()
	return m.evaluate(pod, []*nodeState{state}).Schedulable()
}
