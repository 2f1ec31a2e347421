package report

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/finding"
	"kdoctor/internal/pods"
	"kdoctor/internal/pods/scheduler"
)

func TestWhyKeepsToAScreen(t *testing.T) {
	crash := pods.Diagnosis{Pods: []string{"p"}, Reason: pods.Crash, Evidence: make([]finding.Evidence, 20)}
	text := Why{Cases: slices.Repeat([]pods.Diagnosis{crash}, 30)}.Text(Style{})
	if strings.Count(text, "\n") > 45 || !strings.Contains(text, "and 21 more") {
		t.Error(text)
	}
}

func TestWhyWording(t *testing.T) {
	const command = "kubectl patch with many words that are wider than the terminal"
	for want, c := range map[string]pods.Diagnosis{
		"✓":         {Reason: pods.Finished, Pod: &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}},
		"might fit": {Scheduling: &scheduler.Verdict{Fits: []string{"a"}, Unknown: []string{"other pods"}}},
		command:     {Scheduling: &scheduler.Verdict{Changes: []scheduler.Change{{Title: "T", Partial: []string{command}}}}},
		"  Tolerate": {
			CausedBy: make([]finding.Finding, 1),
			Scheduling: &scheduler.Verdict{Changes: []scheduler.Change{
				{Title: "Hidden"},
				{Title: "Tolerate", Commands: []string{command}},
			}},
		},
	} {
		c.Pods = []string{"p"}
		if text := (Why{Cases: []pods.Diagnosis{c}}).Text(Style{Width: 40}); !strings.Contains(text, want) {
			t.Errorf("lacks %q:\n%s", want, text)
		}
	}
}
