package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"kdoctor/cmd/internal/report"
	"kdoctor/internal/fixtures"
	"kdoctor/internal/snapshot"
)

// replay runs kdoctor on a snapshot, with at most 1 GiB of memory.
func replay(t *testing.T, file []byte, args ...string) (output string, status int) {
	t.Helper()
	script := `ulimit -d 1048576 && exec kdoctor "$@" --from -`
	if raceDetector { // it maps far more than it uses
		script = `exec kdoctor "$@" --from -`
	}
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, "sh"}, args...)...)
	command.Stdin = bytes.NewReader(file)
	data, err := command.CombinedOutput()
	if command.ProcessState == nil {
		t.Fatal(err)
	}
	return string(data), command.ProcessState.ExitCode()
}

func repeated(item string, count int) string { return strings.Repeat(item+",", count-1) + item }

func snapshotWith(fields string) []byte {
	return []byte(`{"formatVersion":1,"snapshot":{"taken":"2026-01-02T03:04:05Z",` + fields + `}}`)
}

func withPods(pods string) []byte {
	return snapshotWith(`"cluster":{"pods":{"state":"ok","value":[` + pods + `]}}`)
}

func TestASnapshotOfTooManyItemsIsRefusedInLittleMemory(t *testing.T) {
	var pending []string
	for i := range 20_000 {
		pending = append(pending, fmt.Sprintf(`{"metadata":{"name":"p%d"}}`, i))
	}
	manyNodes := `"nodes":{"value":[` + repeated("{}", 20_000) + `]}`
	for name, file := range map[string][]byte{
		"pods":          withPods(repeated("{}", 1_000_000)),
		"nulls":         withPods(repeated("null", 1_000_000)),
		"wrong types":   withPods(repeated("0", 1_000_000)),
		"containers":    withPods(repeated(`{"spec":{"containers":[`+repeated("{}", 1000)+`]}}`, 3000)),
		"in upper case": snapshotWith(`"NODE":{"Manifests":[` + repeated("{}", 200_000) + `]}`),
		"manifests":     snapshotWith(`"node":{"manifests":[` + repeated(`{"state":"ok"}`, 3000) + `]}`),
		"strings":       snapshotWith(`"unfinished":[` + repeated(`""`, 5_000_000) + `]`),
		"placements":    snapshotWith(`"cluster":{` + manyNodes + `,"pods":{"value":[` + strings.Join(pending, ",") + `]}}`),
		"exponent":      withPods(`{"spec":{"overhead":{"cpu":"1e-2000000000"}}}`),
	} {
		output, status := replay(t, file, "check")
		if status != exitUsage || !strings.Contains(output, "the snapshot is too large") {
			t.Errorf("%s: exit status %d: %.300s", name, status, output)
		}
	}
}

func TestASnapshotAtTheLimitsFitsInMemory(t *testing.T) {
	if raceDetector {
		t.Skip("memory cannot be capped")
	}
	large := fixtures.Snapshot(t, "healthy")
	cluster := &large.Cluster
	node := cluster.Nodes.Value[0]
	for i := range 5000 {
		node.Name = fmt.Sprint("node-", i)
		cluster.Nodes.Value = append(cluster.Nodes.Value, node)
		for _, pod := range cluster.Pods.Value[:5] {
			pod.Name += "-" + node.Name
			pod.Spec.NodeName = node.Name
			cluster.Pods.Value = append(cluster.Pods.Value, pod)
		}
	}
	encoded, err := snapshot.Encode(large, "")
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string][]byte{
		"5,000 nodes": encoded,
		"pods":        withPods(repeated("{}", 100_000)),
		"containers":  withPods(repeated(`{"spec":{"containers":[`+repeated("{}", 1000)+`]}}`, 600)),
	} {
		output, _ := replay(t, file, "check", "-o", "json")
		var result report.Report
		if err := json.Unmarshal([]byte(output), &result); err != nil || len(result.Findings) == 0 {
			t.Errorf("%s: %.300s", name, output)
		}
	}
}

func TestNoFormatPrintsAControlCharacter(t *testing.T) {
	const controls = `\u001b[2J\u009b\u202e\u2066\r`
	commands := [][]string{{"why", "-o", "text"}, {"why", "-o", "json"}, {"why", "-o", "yaml"}}
	for _, format := range report.Formats() {
		commands = append(commands, []string{"check", "-o", format})
	}
	// The other fields must stay as they are to be decoded, or for the checks to get anywhere.
	texts := regexp.MustCompile(`"(text|message|error|detail|name|namespace|image|key|source|role|version|server|user)":"`)
	for _, name := range []string{"why-running", "taint-user-pod", "manifest-bad-value", "taint-other-2"} {
		file, err := snapshot.Encode(fixtures.Snapshot(t, name), "")
		if err != nil {
			t.Fatal(err)
		}
		file = texts.ReplaceAll(file, []byte("${0}"+controls))
		for _, args := range commands {
			output, status := replay(t, file, append(args, "-v")...)
			at := strings.IndexFunc(output, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
			if at >= 0 || status == exitUsage {
				t.Errorf("%s, %v: exit status %d: %.200q", name, args, status, output[max(0, at-80):])
			}
		}
	}
}
