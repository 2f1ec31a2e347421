package schedule

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// Change is one way to let a pod run. Its commands belong together. One without commands needs a
// decision that only the pod's owner can take.
type Change struct {
	Title    string   `json:"title"`
	Commands []string `json:"commands,omitempty"`
}

// changes offers commands only after trying their effect on the model.
func (m *Model) changes(pod *corev1.Pod, verdict Verdict) []Change {
	var changes []Change
	gated := slices.ContainsFunc(verdict.Everywhere, func(b Blocker) bool { return b.Kind == Gate })
	if gated && len(verdict.Everywhere) == len(pod.Spec.SchedulingGates) && len(verdict.Fits) > 0 {
		command := kubectl("-n", pod.Namespace, "patch", "pod", pod.Name, "--type=json", "-p", `[{"op":"remove","path":"/spec/schedulingGates"}]`)
		return []Change{{Title: "If nothing is going to, lift the gates", Commands: []string{command}}}
	}
	const mostTried, mostOffered = 6, 2
	offered := 0
	decisive := verdict.Decisive()
	for _, group := range decisive[:min(mostTried, len(decisive))] {
		if ways := m.waysOnto(pod, group); len(ways) > 0 && offered < mostOffered && len(verdict.Everywhere) == 0 {
			changes, offered = append(changes, ways...), offered+1
		}
	}
	if len(changes) > 0 {
		return changes
	}
	blockers := verdict.Everywhere
	if len(decisive) > 0 {
		blockers = slices.Concat(blockers, decisive[0].Blockers)
	}
	var steps []string
	for _, blocker := range blockers {
		steps = append(steps, byHand(pod, blocker))
	}
	if len(steps) > 0 {
		changes = []Change{{Title: "To let it run: " + strings.Join(slices.Compact(steps), "; ")}}
	}
	return changes
}

func byHand(pod *corev1.Pod, blocker Blocker) string {
	switch blocker.Kind {
	case Taint:
		return "tolerate the taint with " + compact(toleration(blocker.Taint)) + " (" + tolerate(pod, []corev1.Toleration{toleration(blocker.Taint)})[0] + ")"
	case Resources:
		return fmt.Sprintf("request %s less %s, or make room", amount(blocker.Key, blocker.short), blocker.Key)
	}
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
	removable := true
	for _, blocker := range group.Blockers {
		switch {
		case blocker.Kind == Taint:
			tolerations = append(tolerations, toleration(blocker.Taint))
			untaint = append(untaint, blocker.Taint.Key+":"+string(blocker.Taint.Effect)+"-")
			removable = removable && !OwnerOf(blocker.Taint.Key).Controller
		case blocker.Kind == Cordon:
			changed.Spec.Unschedulable = false
			changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable })
			onNode, titles = append(onNode, kubectl("uncordon", node.Name)), append(titles, "uncordon "+node.Name)
		case len(blocker.labels) > 0:
			changed.Labels = relabelled(changed.Labels, blocker.labels[0])
			onNode, titles = append(onNode, kubectl("label", "node", node.Name, "--overwrite", blocker.labels[0])), append(titles, "label "+node.Name)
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
	switch {
	case !m.fitsWith(tolerant, changed):
	case len(tolerations) == 0:
		return []Change{change("")}
	case removable:
		ways = append(ways, change("tolerate the taint of "+node.Name, tolerate(pod, tolerations)...))
	default:
		ways = append(ways, change("mend "+node.Name+", whose taint a controller owns. Only if the pod must run there as it is, tolerate it", tolerate(pod, tolerations)...))
	}
	changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, func(t corev1.Taint) bool { return untolerated(pod, t) })
	if len(untaint) > 0 && removable && m.fitsWith(pod, changed) {
		ways = append(ways, change("remove the taint from "+node.Name+", for all pods", kubectl(append([]string{"taint", "node", node.Name}, untaint...)...)))
	}
	return ways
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
	return m.judge(pod).Schedulable()
}

func toleration(taint corev1.Taint) corev1.Toleration {
	if taint.Value == "" {
		return corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect}
	}
	return corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect}
}

// tolerate patches the owning workload, or the pod where the owner's template cannot be changed.
func tolerate(pod *corev1.Pod, added []corev1.Toleration) []string {
	owner := facts.OwnerOf(pod)
	if !slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController"}, owner.Kind) {
		var patch []map[string]any
		for _, one := range added {
			patch = append(patch, map[string]any{"op": "add", "path": "/spec/tolerations/-", "value": one})
		}
		if len(pod.Spec.Tolerations) == 0 {
			patch = []map[string]any{{"op": "add", "path": "/spec/tolerations", "value": added}}
		}
		return []string{kubectl("-n", pod.Namespace, "patch", "pod", pod.Name, "--type=json", "-p", compact(patch))}
	}
	// A patch replaces the whole list, so it repeats the pod's own entries, less those that admission adds.
	own := slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), func(t corev1.Toleration) bool {
		return (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable) && t.TolerationSeconds != nil && *t.TolerationSeconds == 300
	})
	patch := `{"spec":{"template":{"spec":{"tolerations":` + compact(append(own, added...)) + `}}}}`
	commands := []string{kubectl("-n", pod.Namespace, "patch", strings.ToLower(owner.Kind), owner.Name, "-p", patch)}
	if owner.Kind != "Deployment" && owner.Kind != "DaemonSet" { // the others do not replace a Pending pod
		commands = append(commands, kubectl("-n", pod.Namespace, "delete", "pod", pod.Name))
	}
	return commands
}

func compact(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func kubectl(args ...string) string {
	command := "kubectl"
	for _, arg := range args {
		command += " " + redact.Quote(arg)
	}
	return command
}
