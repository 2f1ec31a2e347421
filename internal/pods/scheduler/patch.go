package scheduler

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// defaultTolerationSeconds is what the DefaultTolerationSeconds admission plugin gives every pod.
const defaultTolerationSeconds = 300

// toleration returns a toleration for this one taint.
func toleration(taint corev1.Taint) corev1.Toleration {
	operator := corev1.TolerationOpEqual
	if taint.Value == "" {
		operator = corev1.TolerationOpExists
	}
	return corev1.Toleration{Key: taint.Key, Operator: operator, Value: taint.Value, Effect: taint.Effect}
}

// tolerate returns the commands that add tolerations to the owning workload, or to the pod where
// the owner's template cannot be changed. caveat tells the reader which pods that affects.
func tolerate(pod *corev1.Pod, added []corev1.Toleration) (commands []string, caveat string) {
	if hasPatchableOwner(pod) {
		return tolerateInOwner(pod, added)
	}
	return tolerateInPod(pod, added)
}

// hasPatchableOwner reports whether kubectl's name for the owner's kind leads to the pod's template.
func hasPatchableOwner(pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	// The API server does not check an owner's name, and kubectl could take it for a flag.
	if ref == nil || len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		return false
	}
	// The template in the ReplicaSet of an Argo Rollout is only a copy.
	if _, ofRollout := pod.Labels["rollouts-pod-template-hash"]; ofRollout {
		return false
	}
	patchable := []string{"apps/v1 ReplicaSet", "apps/v1 DaemonSet", "apps/v1 StatefulSet", "v1 ReplicationController"}
	return slices.Contains(patchable, ref.APIVersion+" "+ref.Kind)
}

func tolerateInPod(pod *corev1.Pod, added []corev1.Toleration) (commands []string, caveat string) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var patch []operation
	if len(pod.Spec.Tolerations) == 0 { // a JSON patch cannot append to a list that does not exist
		patch = []operation{{Op: "add", Path: "/spec/tolerations", Value: added}}
	} else {
		for _, entry := range added {
			patch = append(patch, operation{Op: "add", Path: "/spec/tolerations/-", Value: entry})
		}
	}
	if kind := facts.OwnerOf(pod).Kind; kind != "Pod" {
		caveat = " (in this pod only; the others of its " + kind + " need the same entry in their template)"
	}
	return []string{patchPod(pod, toJSON(patch))}, caveat
}

func tolerateInOwner(pod *corev1.Pod, added []corev1.Toleration) (commands []string, caveat string) {
	// A patch replaces the whole list, so it repeats the pod's own entries, less those that admission adds.
	tolerations := slices.DeleteFunc(slices.Clone(pod.Spec.Tolerations), isDefaultToleration)
	tolerations = append(tolerations, added...)
	patch := `{"spec":{"template":{"spec":{"tolerations":` + toJSON(tolerations) + `}}}}`

	owner := facts.OwnerOf(pod)
	commands = []string{kubectl("-n", pod.Namespace, "patch", strings.ToLower(owner.Kind), owner.Name, "-p", patch)}
	if owner.Kind != "Deployment" && owner.Kind != "DaemonSet" { // the others do not replace a Pending pod
		commands = append(commands, kubectl("-n", pod.Namespace, "delete", "pod", pod.Name))
	}
	if owner.Kind == "ReplicaSet" || owner.Kind == "ReplicationController" {
		return commands, " (delete the " + owner.Kind + "'s other Pending pods too)"
	}
	return commands, " (this also restarts the " + owner.Kind + "'s running pods)"
}

func isDefaultToleration(t corev1.Toleration) bool {
	forNodeProblem := t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	return forNodeProblem && ptr.Deref(t.TolerationSeconds, 0) == defaultTolerationSeconds
}

func toJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func patchPod(pod *corev1.Pod, jsonPatch string) string {
	return kubectl("-n", pod.Namespace, "patch", "pod", pod.Name, "--type=json", "-p", jsonPatch)
}

// kubectl returns a command line that can be pasted into a shell.
func kubectl(args ...string) string {
	command := "kubectl"
	for _, arg := range args {
		command += " " + redact.Quote(arg)
	}
	return command
}
