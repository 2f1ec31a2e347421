package checks

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
	"kdoctor/internal/snapshot"
)

// BenchmarkFleet decodes and checks the snapshots of 1,000 nodes: one control plane, and workers of which
// one in ten is broken.
func BenchmarkFleet(b *testing.B) {
	controlPlane := encodedRecording(b, "healthy")
	healthyWorker := encodedRecording(b, "healthy-2")
	brokenWorker := encodedRecording(b, "resolver-empty")
	for b.Loop() {
		var nodes MultiNode
		nodes.Add("cp1", decodeAs(b, "cp1", controlPlane))
		for i := 1; i < 1000; i++ {
			encoded := healthyWorker
			if i%10 == 0 {
				encoded = brokenWorker
			}
			name := fmt.Sprint("w", i)
			nodes.Add(name, decodeAs(b, name, encoded))
		}
		nodes.Run(Options{})
	}
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MB")
}

func encodedRecording(b *testing.B, name string) string {
	data, err := snapshot.Encode(fixtures.Snapshot(b, name), "")
	if err != nil {
		b.Fatal(err)
	}
	return string(data)
}

// decodeAs decodes a recording as if its worker, w1, had another name.
func decodeAs(b *testing.B, name, encoded string) *facts.Snapshot {
	s, err := snapshot.Decode(strings.NewReader(strings.ReplaceAll(encoded, "w1", name)))
	if err != nil {
		b.Fatal(err)
	}
	s.Node.Machine.MachineID = name
	return s
}
