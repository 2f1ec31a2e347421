package report

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/finding"
	"kdoctor/internal/schedule"
	"kdoctor/internal/stuck"
)

func TestWhyKeepsToAScreen(t *testing.T) {
	crash := stuck.Case{Pods: []string{"p"}, Reason: stuck.Crash, Evidence: make([]finding.Evidence, 20)}
	if text := (Why{Cases: slices.Repeat([]stuck.Case{crash}, 30)}).Text(Style{}); strings.Count(text, "\n") > 45 || !strings.Contains(text, "and 21 more") {
		t.Error(text)
	}
}

func TestWhyWording(t *testing.T) {
	const command = "kubectl patch with many words that are wider than the terminal"
	for want, c := range map[string]stuck.Case{
		"✓":          {Reason: stuck.Finished, Pod: &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}},
		"might fit":  {Scheduling: &schedule.Verdict{Fits: []string{"a"}, Unseen: []string{"other pods"}}},
		command:      {Scheduling: &schedule.Verdict{Changes: []schedule.Change{{Title: "T", Partial: []string{command}}}}},
		"  Tolerate": {CausedBy: make([]finding.Finding, 1), Scheduling: &schedule.Verdict{Changes: []schedule.Change{{Title: "Hidden"}, {Title: "Tolerate", Commands: []string{command}}}}},
	} {
		c.Pods = []string{"p"}
		if text := (Why{Cases: []stuck.Case{c}}).Text(Style{Width: 40}); !strings.Contains(text, want) {
			t.Errorf("lacks %q:\n%s", want, text)
		}
	}
}
