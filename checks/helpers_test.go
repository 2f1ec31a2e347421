package checks

import (
	"fmt"
	"sync"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/fixtures"
)

// recording is a recorded snapshot and its findings. All tests share it, because decoding takes longer than the
// checks do, above all with -race. A test that changes a snapshot gets its own copy from package fixtures.
type recording struct {
	mutex    sync.Mutex
	snapshot *facts.Snapshot
	findings []finding.Finding
}

var recordings sync.Map // of *recording, by name

// withRecording lends a recording to use, which must not change it.
func withRecording(t *testing.T, name string, use func(*recording)) {
	t.Helper()
	entry, _ := recordings.LoadOrStore(name, &recording{})
	r := entry.(*recording)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.snapshot == nil {
		r.snapshot = fixtures.Snapshot(t, name)
		r.findings = Run(r.snapshot, Options{})
	}
	use(r)
}

// forEachRecording runs a parallel subtest for each recording.
func forEachRecording(t *testing.T, test func(*testing.T, *recording)) {
	t.Helper()
	for _, name := range fixtures.Names(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withRecording(t, name, func(r *recording) { test(t, r) })
		})
	}
}

// verdicts lists the problems, and the unknowns that nothing explains, as "status id < cause".
func verdicts(findings []finding.Finding) []string {
	var lines []string
	for _, f := range findings {
		unexplained := f.Status == finding.Unknown && len(f.CausedBy) == 0
		if !f.IsProblem() && !unexplained {
			continue
		}
		line := fmt.Sprintf("%s %s", f.Status, f.ID)
		for _, cause := range f.CausedBy {
			line += " < " + string(cause.ID)
		}
		lines = append(lines, line)
	}
	return lines
}
