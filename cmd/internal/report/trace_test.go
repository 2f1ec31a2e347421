package report

import (
	"strings"
	"testing"
	"unicode"

	"kdoctor/internal/finding"
	"kdoctor/internal/trace"
)

func TestTraceEscapesEveryText(t *testing.T) {
	const hostile = "a\x1b[2J\u202e\r"
	hop := trace.Hop{
		Kind:     trace.KindFilter,
		Status:   finding.Fail,
		Reason:   trace.Firewall,
		Summary:  hostile,
		Evidence: []finding.Evidence{{Source: hostile, Detail: hostile}},
		Advice:   hostile,
		Commands: []string{hostile},
	}
	result := Trace{Report: trace.Report{
		Pod:     trace.Pod{Namespace: hostile, Name: hostile, Node: hostile},
		Target:  hostile,
		Result:  trace.NotReached,
		Summary: hostile,
		Hops:    []trace.Hop{hop, hop},
	}}
	for _, style := range []Style{{}, {Width: 40}} {
		text := result.Text(style)
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%q", text)
		}
	}
}
