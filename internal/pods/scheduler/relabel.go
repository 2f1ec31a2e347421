package scheduler

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// successorOf returns the label that has replaced a deprecated one, or "".
func successorOf(key string) string {
	switch key {
	case facts.MasterTaint:
		return facts.ControlPlaneTaint
	case corev1.LabelInstanceType:
		return corev1.LabelInstanceTypeStable
	}
	if name, ok := strings.CutPrefix(key, "failure-domain.beta.kubernetes.io/"); ok {
		return "topology.kubernetes.io/" + name
	}
	if stable, ok := strings.CutPrefix(key, "beta."); ok {
		return stable
	}
	return ""
}

// labelArg returns the argument of kubectl label that makes the node meet the requirement. It
// returns "" if that would misstate a fact about the machine.
func (r *requirement) labelArg(node *nodeState) string {
	_, present := node.Labels[r.Key]
	successor := successorOf(r.Key)
	successorValue, hasSuccessor := node.Labels[successor]

	claimsControlPlane := r.Key == facts.ControlPlaneTaint || (r.Key == facts.MasterTaint && !hasSuccessor)
	if r.onField || claimsControlPlane {
		return ""
	}
	// A deprecated label may only repeat its successor.
	if r.Key != facts.MasterTaint && hasSuccessor && !present {
		listed := r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, successorValue)
		if listed || r.Operator == corev1.NodeSelectorOpExists {
			return r.Key + "=" + successorValue
		}
		return ""
	}
	changesLocation := present && (isLocation(r.Key) || isLocation(successor))
	if isDiscovered(r.Key) || isDiscovered(successor) || changesLocation {
		return ""
	}

	switch {
	case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0:
		return r.Key + "=" + r.Values[0]
	case r.Operator == corev1.NodeSelectorOpExists:
		return r.Key + "="
	case r.Operator == corev1.NodeSelectorOpNotIn, r.Operator == corev1.NodeSelectorOpDoesNotExist:
		return r.Key + "-"
	}
	return ""
}

// isDiscovered reports whether a program sets the label from what it finds on the machine.
func isDiscovered(key string) bool {
	switch key {
	case corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelHostname,
		corev1.LabelWindowsBuild, corev1.LabelInstanceTypeStable:
		return true
	}
	return strings.HasPrefix(key, "feature.node.kubernetes.io/")
}

// isLocation reports whether volumes and traffic follow the label. Without a cloud it is set by
// hand, so it may be added, but not changed.
func isLocation(key string) bool { return strings.HasPrefix(key, "topology.") }

// labelTitle describes what an argument of kubectl label does to the node.
func labelTitle(node *nodeState, arg string) string {
	key, _, _ := strings.Cut(arg, "=")
	key = strings.TrimSuffix(key, "-")
	if old, present := node.Labels[key]; present {
		return "relabel " + node.Name + " (other pods may rely on its " + key + "=" + old + ")"
	}
	return "label " + node.Name
}

// relabeled returns a copy of the labels with an argument of kubectl label applied.
func relabeled(labels map[string]string, arg string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, labels)
	if key, value, sets := strings.Cut(arg, "="); sets {
		changed[key] = value
	} else {
		delete(changed, strings.TrimSuffix(arg, "-"))
	}
	return changed
}
