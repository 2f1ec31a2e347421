package scheduler

import (
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"

	"kdoctor/internal/facts"
)

func untolerated(pod *corev1.Pod, taint corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !helpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true)
}

func taintFilter(pod *corev1.Pod) filter {
	mindsCordon := untolerated(pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	return func(node *nodeState) (blockers []Blocker) {
		if node.Spec.Unschedulable && mindsCordon {
			blockers = append(blockers, Blocker{Kind: Cordon, Detail: "cordoned"})
		}
		for _, taint := range node.Spec.Taints {
			if untolerated(pod, taint) && (taint.Key != corev1.TaintNodeUnschedulable || !node.Spec.Unschedulable) {
				text := taint.ToString()
				blockers = append(blockers, Blocker{Kind: Taint, Key: text, Taint: taint, word: func() string {
					return "taint " + text + " is not tolerated" + nearToleration(pod, taint)
				}})
			}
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
		switch {
		case t.Key == facts.MasterTaint && taint.Key == facts.ControlPlaneTaint:
			return "; the pod tolerates only the retired master taint"
		case !strings.EqualFold(t.Key, taint.Key):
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
