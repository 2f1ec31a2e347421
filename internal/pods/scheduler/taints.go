package scheduler

import (
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"

	"kdoctor/internal/facts"
)

// untolerated reports whether a taint keeps the pod off a node. PreferNoSchedule only lowers a node's score.
func untolerated(pod *corev1.Pod, taint corev1.Taint) bool {
	if taint.Effect == corev1.TaintEffectPreferNoSchedule {
		return false
	}
	const enableComparisonOperators = true
	return !helpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, enableComparisonOperators)
}

// taintFilter models the NodeUnschedulable and TaintToleration plugins.
func taintFilter(pod *corev1.Pod) filter {
	cordonTaint := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	blockedByCordon := untolerated(pod, cordonTaint)
	return func(node *nodeState) (blockers []Blocker) {
		if node.Spec.Unschedulable && blockedByCordon {
			blockers = append(blockers, Blocker{Kind: Cordon, Detail: "cordoned"})
		}
		for _, taint := range node.Spec.Taints {
			repeatsCordon := taint.Key == corev1.TaintNodeUnschedulable && node.Spec.Unschedulable
			if repeatsCordon || !untolerated(pod, taint) {
				continue
			}
			text := taint.ToString()
			blockers = append(blockers, Blocker{Kind: Taint, Key: text, Taint: taint, describe: func() string {
				return "taint " + text + " is not tolerated" + nearToleration(pod, taint)
			}})
		}
		return blockers
	}
}

// nearToleration points out a toleration that was probably meant for the taint.
func nearToleration(pod *corev1.Pod, taint corev1.Taint) string {
	if strings.HasPrefix(taint.Key, "node.kubernetes.io/") { // admission gives every pod a near miss of these
		return ""
	}
	for _, t := range pod.Spec.Tolerations {
		if t.Key == facts.MasterTaint && taint.Key == facts.ControlPlaneTaint {
			return "; the pod tolerates only the deprecated master taint"
		}
		if !strings.EqualFold(t.Key, taint.Key) {
			continue
		}
		switch {
		case t.Key != taint.Key:
			return "; the pod's toleration has the key " + t.Key + ", which differs only in case"
		case t.Effect != "" && t.Effect != taint.Effect:
			return "; the pod's toleration is for the effect " + string(t.Effect)
		case t.Operator == "" || t.Operator == corev1.TolerationOpEqual:
			return "; the pod's toleration is for the value " + strconv.Quote(t.Value)
		}
	}
	return ""
}
