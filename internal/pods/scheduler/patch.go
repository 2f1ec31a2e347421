package scheduler

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

func toleration(taint corev1.Taint) corev1.Toleration {
	if taint.Value == "" {
		return corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect}
	}
	return corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect}
}

// hasPatchableOwner reports whether kubectl's name for the owner's kind leads to the pod's template.
func hasPatchableOwner(pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	// The API server does not check an owner's name, and kubectl could take it for a flag.
	if ref == nil || len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return false
	}
	_, ofRollout := pod.Labels["rollouts-pod-template-hash"] // Argo's ReplicaSet, whose template is a copy
	return !ofRollout && slices.Contains([]string{"apps/v1 ReplicaSet", "apps/v1 DaemonSet", "apps/v1 StatefulSet", "v1 ReplicationController"}, ref.APIVersion+" "+ref.Kind)
}

// tolerate patches the owning workload, or the pod where the owner's template cannot be changed.
// reach tells the reader which pods that affects.
func tolerate(pod *corev1.Pod, added []corev1.Toleration) (commands []string, reach string) {
	owner := facts.OwnerOf(pod)
	if !hasPatchableOwner(pod) {
		if owner.Kind != "Pod" {
			reach = " (in this pod only; the others of its " + owner.Kind + " need the same entry in their template)"
		}
		var patch []map[string]any
		for _, one := range added {
			patch = append(patch, map[string]any{"op": "add", "path": "/spec/tolerations/-", "value": one})
		}
		if len(pod.Spec.Tolerations) == 0 {
			patch = []map[string]any{{"op": "add", "path": "/spec/tolerations", "value": added}}
		}
		return []string{kubectl("-n", pod.Namespace, "patch", "pod", pod.Name, "--type=json", "-p", compact(patch))}, reach
	}
	// A patch replaces the whole list, so it repeats the pod's own entries, less those that admission adds.
	own := slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), func(t corev1.Toleration) bool {
		return (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable) && t.TolerationSeconds != nil && *t.TolerationSeconds == 300
	})
	patch := `{"spec":{"template":{"spec":{"tolerations":` + compact(append(own, added...)) + `}}}}`
	commands = []string{kubectl("-n", pod.Namespace, "patch", strings.ToLower(owner.Kind), owner.Name, "-p", patch)}
	if owner.Kind != "Deployment" && owner.Kind != "DaemonSet" { // the others do not replace a Pending pod
		commands = append(commands, kubectl("-n", pod.Namespace, "delete", "pod", pod.Name))
	}
	if owner.Kind == "ReplicaSet" || owner.Kind == "ReplicationController" {
		return commands, " (delete the " + owner.Kind + "'s other Pending pods too)"
	}
	return commands, " (this also restarts the " + owner.Kind + "'s running pods)"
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
