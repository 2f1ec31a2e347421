//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// report is the part of `kdoctor check -o json` that scenarios assert on.
type report struct{ Findings []verdict }

type verdict struct {
	ID, Subject, Status string
	Starting            bool
	CausedBy            []struct{ ID, Subject string }
}

// roots lists the IDs of the root causes, sorted. A question mark follows one that is unknown.
func (r report) roots() []string {
	var ids []string
	for _, f := range r.Findings {
		if len(f.CausedBy) > 0 {
			continue
		}
		switch f.Status {
		case "fail":
			ids = append(ids, f.ID)
		case "unknown":
			ids = append(ids, f.ID+"?")
		}
	}
	slices.Sort(ids)
	return ids
}

// falseRoots lists the failed root causes beyond the wanted ones. An unknown one claims nothing, so it is not false.
func (r report) falseRoots(want []string) []string {
	extra := slices.DeleteFunc(r.roots(), func(id string) bool { return strings.HasSuffix(id, "?") })
	for _, id := range want {
		if i := slices.Index(extra, id); i >= 0 {
			extra = slices.Delete(extra, i, i+1)
		}
	}
	return extra
}

func (r report) failures() string {
	var text strings.Builder
	for _, f := range r.Findings {
		if f.Status == "fail" {
			fmt.Fprintln(&text, f)
		}
	}
	return text.String()
}

// diagnosis is one look at a node: a live check, then a snapshot and its replay.
type diagnosis struct {
	liveOutput     output
	snapshot       string
	live, replayed report
}

func (s *script) diagnose(node, flags string) diagnosis {
	var d diagnosis
	d.liveOutput = s.lab.shell(node, "kdoctor check -o json "+flags)
	d.snapshot = s.lab.shell(node, "kdoctor snapshot --file - "+flags).stdout
	// Output that is no report leaves no findings, which never matches.
	_ = json.Unmarshal([]byte(d.liveOutput.stdout), &d.live)
	_ = json.Unmarshal([]byte(s.replay(d.snapshot, "-o", "json")), &d.replayed)
	return d
}

// replay runs outside the lab, as it reads nothing but the snapshot.
func (s *script) replay(snapshot string, flags ...string) string {
	args := append([]string{"check", "--from", "-"}, flags...)
	result := execute(exec.Command(s.lab.binary(), args...), snapshot)
	return result.stdout + result.stderr
}

func (d diagnosis) matches(want []string) bool {
	if len(d.live.Findings) == 0 || len(d.replayed.Findings) == 0 {
		return false
	}
	return slices.Equal(d.live.roots(), want) && slices.Equal(d.replayed.roots(), want) && d.live.failures() == d.replayed.failures()
}

// causes waits for the wanted root causes, live and in the replay alike. Any other root cause ends the wait:
// a user who ran kdoctor at that moment would have been misled.
func (s *script) causes(ts *testscript.TestScript, _ bool, args []string) {
	node := args[0]
	firstFlag := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if firstFlag < 0 {
		firstFlag = len(args)
	}
	want := slices.Sorted(slices.Values(args[1:firstFlag]))
	flags := strings.Join(args[firstFlag:], " ")

	deadline := time.Now().Add(*pollTimeout)
	for {
		d := s.diagnose(node, flags)
		switch {
		case len(d.live.falseRoots(want)) > 0 || len(d.replayed.falseRoots(want)) > 0:
			s.reject(ts, "false root cause", d, want)
		case d.matches(want):
			s.accept(ts, d)
			return
		case time.Now().After(deadline):
			s.reject(ts, "timed out", d, want)
		}
		time.Sleep(pollInterval)
	}
}

func (s *script) accept(ts *testscript.TestScript, d diagnosis) {
	s.latest = d.live
	s.diagnoses++
	// The variants would write the same names.
	if *record != "" && s.scenario.variant.name == "" {
		ts.Check(recordSnapshot(*record, s.scenario.name, s.diagnoses, d.snapshot))
	}
	finish(ts, false, output{stdout: s.replay(d.snapshot)})
}

// reject fails the scenario. It keeps the live report too, as the snapshot is from a moment later.
func (s *script) reject(ts *testscript.TestScript, reason string, d diagnosis, want []string) {
	base := filepath.Join(*failureDir, s.scenario.title())
	ts.Check(os.MkdirAll(*failureDir, 0o700))
	ts.Check(os.WriteFile(base+".json", []byte(d.snapshot), 0o600))
	ts.Check(os.WriteFile(base+".live.json", []byte(d.liveOutput.stdout), 0o600))
	ts.Logf("%s%s", d.liveOutput.stderr, s.replay(d.snapshot))
	ts.Fatalf("%s: the root causes are %v, in the replay %v, and should be %v; see %s.json and .live.json",
		reason, d.live.roots(), d.replayed.roots(), want, base)
}

// finding asserts that the latest diagnosis has a finding with that ID and status.
func (s *script) finding(ts *testscript.TestScript, negated bool, args []string) {
	id := args[0]
	status := regexp.MustCompile("^(" + args[1] + ")$")
	withID := slices.DeleteFunc(slices.Clone(s.latest.Findings), func(f verdict) bool { return f.ID != id })
	found := slices.ContainsFunc(withID, func(f verdict) bool { return status.MatchString(f.Status) })
	if found == negated {
		ts.Fatalf("the findings of %s are %v", id, withID)
	}
}

// symptom asserts that each of the checks has a finding with a cause.
func (s *script) symptom(ts *testscript.TestScript, _ bool, ids []string) {
	for _, id := range ids {
		isSymptom := func(f verdict) bool { return f.ID == id && f.Status != "unknown" && len(f.CausedBy) > 0 }
		if !slices.ContainsFunc(s.latest.Findings, isSymptom) {
			ts.Fatalf("%s is no symptom", id)
		}
	}
}

func TestFalseRoots(t *testing.T) {
	r := report{Findings: []verdict{
		{ID: "wanted", Status: "fail"},
		{ID: "twice", Subject: "a", Status: "fail"},
		{ID: "twice", Subject: "b", Status: "fail"},
		{ID: "other", Status: "fail"},
		{ID: "unseen", Status: "unknown"},
		{ID: "warning", Status: "warn"},
		{ID: "symptom", Status: "fail", CausedBy: []struct{ ID, Subject string }{{ID: "wanted"}}},
	}}
	got := r.falseRoots([]string{"late", "twice", "wanted"})
	if want := []string{"other", "twice"}; !slices.Equal(got, want) {
		t.Errorf("the false root causes are %v, and should be %v", got, want)
	}
}
