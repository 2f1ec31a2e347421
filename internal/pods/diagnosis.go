package pods

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/advice"
	"kdoctor/internal/pods/scheduler"
)

// Diagnosis describes the pods of one owner that are stuck for the same reason.
type Diagnosis struct {
	Owner      facts.Owner        `json:"owner"`
	Pods       []string           `json:"pods"`
	Nodes      []string           `json:"nodes,omitempty"`
	Reason     Reason             `json:"reason"`
	Summary    string             `json:"summary"`
	Evidence   []finding.Evidence `json:"evidence,omitempty"`
	Advice     string             `json:"advice,omitempty"`
	Scheduling *scheduler.Verdict `json:"scheduling,omitempty"`
	Example    string             `json:"example,omitempty"`  // the pod that Scheduling is about, if the others differ in detail
	CausedBy   []finding.Finding  `json:"causedBy,omitempty"` // root causes, when kdoctor runs on the pod's node

	Pod            *corev1.Pod `json:"-"` // the first of them
	Since          time.Time   `json:"-"` // the latest change in its state
	NeedsNodeCheck bool        `json:"-"` // the advice is to run kdoctor on its node
	// FatalError is the end of the log of a program that exited by itself with an error.
	FatalError string `json:"-"`
}

// newDiagnosis describes one pod, without a reason yet.
func newDiagnosis(pod *corev1.Pod) Diagnosis {
	d := Diagnosis{
		Owner: facts.OwnerOf(pod),
		Pods:  []string{pod.Name},
		Pod:   pod,
		Since: pod.CreationTimestamp.Time,
	}
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(d.Since) {
			d.Since = condition.LastTransitionTime.Time
		}
	}
	if pod.Spec.NodeName != "" {
		d.Nodes = []string{pod.Spec.NodeName}
	}
	return d
}

// withReason sets the reason, and a summary that completes a sentence about the pod.
func (d Diagnosis) withReason(reason Reason, format string, args ...any) Diagnosis {
	d.Reason = reason
	d.Summary = fmt.Sprintf(format, args...)
	return d
}

// withEvidence adds evidence, unless its detail is empty.
func (d Diagnosis) withEvidence(source, detail string) Diagnosis {
	if detail != "" {
		d.Evidence = append(d.Evidence, finding.Evidence{Source: source, Detail: detail})
	}
	return d
}

// withPodEvidence adds evidence from the pod's spec or status.
func (d Diagnosis) withPodEvidence(detail string) Diagnosis {
	return d.withEvidence("Pod/"+d.Pod.Name, detail)
}

// withEvent adds the message of one of the pod's events as evidence.
func (d Diagnosis) withEvent(event facts.Event) Diagnosis {
	return d.withEvidence("event of Pod/"+d.Pod.Name, event.Message)
}

func (d Diagnosis) advise(format string, args ...any) Diagnosis {
	d.Advice = fmt.Sprintf(format, args...)
	return d
}

// adviseNodeCheck is for a cause that only the pod's node can show.
func (d Diagnosis) adviseNodeCheck() Diagnosis {
	d.NeedsNodeCheck = true
	return d.advise("Run `sudo kdoctor check` on %s.", d.Pod.Spec.NodeName)
}

// groupKey is equal for pods of one owner that are stuck in the same way, even if each has its own
// claim, as in a StatefulSet, or its own node, as in a DaemonSet.
func (d Diagnosis) groupKey() string {
	parts := []string{d.Owner.String(), string(d.Reason)}
	if d.Reason.IsPull() || d.Scheduling != nil {
		// A group has one summary, so pods whose summaries differ, if only in the image, stay apart.
		parts = append(parts, d.Summary)
	}
	if d.Scheduling == nil {
		return strings.Join(parts, "\n")
	}

	// The name of a StatefulSet's claim contains the name of its pod.
	withoutPodName := func(text string) string { return strings.ReplaceAll(text, d.Pod.Name, "") }
	for _, blocker := range d.Scheduling.Everywhere {
		parts = append(parts, withoutPodName(blocker.Detail))
	}
	for _, group := range d.Scheduling.Decisive() {
		blockers := ""
		for _, blocker := range group.Blockers {
			blockers += string(blocker.Kind) + " " + withoutPodName(blocker.Key) + ";"
		}
		parts = append(parts, blockers)
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

// AddKubectlFlags adds flags to the suggested kubectl commands, so that a paste cannot hit another cluster.
func (d *Diagnosis) AddKubectlFlags(flags []string) {
	kubectl := strings.Join(append([]string{"kubectl"}, flags...), " ")
	addFlags := func(text string) string { return strings.Replace(text, "kubectl ", kubectl+" ", 1) }

	d.Advice = advice.Shell{}.Complete(addFlags(d.Advice))
	if d.Scheduling == nil {
		return
	}
	for _, change := range d.Scheduling.Changes {
		for i, command := range change.Commands {
			change.Commands[i] = addFlags(command)
		}
		for i, command := range change.Partial {
			change.Partial[i] = addFlags(command)
		}
	}
}
