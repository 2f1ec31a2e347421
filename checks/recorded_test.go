package checks

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/fixtures"
	"kdoctor/internal/snapshot"
)

func verdicts(findings []finding.Finding) []string {
	var lines []string
	for _, f := range findings {
		line := fmt.Sprintf("%s %s", f.Status, f.ID)
		for _, cause := range f.CausedBy {
			line += " < " + string(cause.ID)
		}
		if f.IsProblem() || f.Status == finding.Unknown && len(f.CausedBy) == 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestEveryCauseHasEvidenceAndANextStep(t *testing.T) {
	for _, name := range fixtures.Names(t) {
		findings := Run(fixtures.Snapshot(t, name), Options{})
		for _, f := range findings {
			own := check.Filter(f.Evidence, func(e finding.Evidence) bool { return e.Source != "its log" }) // gRPC logs bad verbs of its own
			if f.IsRootCause() && (len(f.Evidence) == 0 || f.Advice == "") || f.Summary == "" || strings.Contains(fmt.Sprint(f.Summary, f.Advice, own), "%!") {
				t.Errorf("%s: %+v", name, f)
			}
			if len(finding.Causes(findings, f)) < len(f.CausedBy) {
				t.Errorf("%s: %s names a cause that is not there", name, f.ID)
			}
		}
	}
}

func TestAnonymizingKeepsTheVerdict(t *testing.T) {
	for _, name := range fixtures.Names(t) {
		original := fixtures.Snapshot(t, name)
		changed, err := snapshot.Anonymize(original)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(verdicts(Run(original, Options{})), verdicts(Run(changed, Options{}))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		data, _ := snapshot.Encode(changed, "")
		for _, telling := range []string{`"cp1"`, "-cp1", `"w1"`, "192.0.2.11", "lab.test"} {
			if i := strings.Index(string(data), telling); i >= 0 {
				t.Errorf("%s still holds %s", name, data[max(0, i-60):i+20])
			}
		}
	}
}

func TestAPanicBecomesOneUnknown(t *testing.T) {
	crashing := check.Check{ID: "test.crash", Run: func(*check.View) []finding.Finding { panic("boom") }}
	got := verdicts(evaluate(check.NewView(fixtures.Snapshot(t, "healthy")), append(All(), crashing)))
	if !slices.Equal(got, []string{"unknown test.crash"}) {
		t.Errorf("got %v", got)
	}
}

func TestNoCheckCrashesOnMissingFacts(t *testing.T) {
	strip := []func(*facts.Snapshot){
		func(s *facts.Snapshot) { s.Cluster = facts.Cluster{} },
		func(s *facts.Snapshot) { s.Cluster = facts.Cluster{Access: s.Cluster.Access} },
		func(s *facts.Snapshot) { s.Node = facts.Node{} },
		func(s *facts.Snapshot) { s.Node.Runtime, s.Node.CNI = facts.Runtime{}, facts.CNI{} },
		func(s *facts.Snapshot) { s.Node.Kubeconfigs, s.Node.PKI = nil, nil },
		func(s *facts.Snapshot) { s.Root = "/mnt" },
	}
	for _, name := range fixtures.Names(t) {
		for i, remove := range strip {
			s := fixtures.Snapshot(t, name)
			remove(s)
			for _, f := range Run(s, Options{}) {
				if strings.Contains(f.Summary, "crashed") {
					t.Errorf("%s, variant %d: %s: %s", name, i, f.ID, f.Summary)
				}
			}
		}
	}
}

func TestAPanicInACheckIsOneUnknown(t *testing.T) {
	broken := check.Check{ID: "host.broken", Run: func(*check.View) []finding.Finding { panic("out of range") }}
	if got := broken.Evaluate(&check.View{Snapshot: &facts.Snapshot{}}); len(got) != 1 || got[0].Status != finding.Unknown || !strings.Contains(got[0].Summary, "out of range") {
		t.Errorf("got %+v", got)
	}
}

func TestTheManualComesFromTheChecks(t *testing.T) {
	text := "# The checks\n\n`kdoctor explain ID` prints the same text. It is kept beside each check in `checks`; do not edit it here.\n"
	all := All()
	slices.SortFunc(all, func(a, b check.Check) int { return strings.Compare(string(a.ID), string(b.ID)) })
	for i, check := range all {
		if i > 0 && all[i-1].ID == check.ID {
			t.Errorf("%s is there twice", check.ID)
		}
		text += "\n## " + string(check.ID) + "\n\n" + check.Title + ".\n\n"
		for _, section := range check.Explanation() {
			if text += "- **" + section[0] + ":** " + section[1] + "\n"; section[1] == "" {
				t.Errorf("%s lacks %q", check.ID, section[0])
			}
		}
	}
	fixtures.Golden(t, "docs/checks.md", text)
}

func TestAFleetShowsASharedFindingOnce(t *testing.T) {
	var fleet MultiNode
	fleet.Add("cp1", fixtures.Snapshot(t, "healthy"))
	for _, name := range []string{"a", "b", "c"} {
		s := fixtures.Snapshot(t, "sysctl-overridden-2")
		s.Node.Name, s.Node.Machine.MachineID, s.Node.Kubeconfigs = name, name, nil
		s.Cluster.Nodes.Value[0].Name = name
		s.Node.Network.Value.Addresses[1].MTU = map[bool]int{true: 1400, false: 1500}[name == "c"]
		fleet.Add(name, s)
	}
	fleet.AddUnreachable("d", "no route to host")
	var got []string
	for _, f := range fleet.Run(Options{Only: []string{"sysctl.ip-forward", "nodes"}}) {
		if f.Status != finding.Pass {
			got = append(got, fmt.Sprint(f.Status, " ", f.ID, " ", f.Node, f.Nodes))
		}
	}
	if diff := cmp.Diff([]string{"fail sysctl.ip-forward a[a b c]", "unknown nodes.reached d[d]", "warn nodes.mtu c[c]"}, got); diff != "" {
		t.Error(diff)
	}
}

// BenchmarkFleet decodes and judges 1,000 snapshots, one in ten of a broken worker.
func BenchmarkFleet(b *testing.B) {
	files := [][]byte{}
	for _, name := range []string{"healthy", "healthy-2", "resolver-empty"} {
		data, _ := snapshot.Encode(fixtures.Snapshot(b, name), "")
		files = append(files, data)
	}
	for b.Loop() {
		var fleet MultiNode
		for i := range 1000 {
			name, file := fmt.Sprint("w", i), files[1]
			if i == 0 {
				name, file = "cp1", files[0]
			} else if i%10 == 0 {
				file = files[2]
			}
			s, err := snapshot.Decode(strings.NewReader(strings.ReplaceAll(string(file), "w1", name)))
			if err != nil {
				b.Fatal(err)
			}
			s.Node.Machine.MachineID = name
			fleet.Add(name, s)
		}
		fleet.Run(Options{})
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MB")
}

func TestAWorkerCutOffByItsControlPlaneIsASymptom(t *testing.T) {
	var fleet MultiNode
	worker := fixtures.Snapshot(t, "healthy-2")
	worker.Cluster = facts.Cluster{Access: facts.Missing[facts.Access](facts.Outcome{State: facts.Failed, Error: "https://192.0.2.11:6443 with /etc/kubernetes/kubelet.conf: no answer"})}
	fleet.Add("cp1", fixtures.Snapshot(t, "manifest-unmounted"))
	fleet.Add("w1", worker)
	if roots := check.Filter(fleet.Run(Options{}), finding.Finding.IsRootCause); len(roots) != 1 || roots[0].ID != "manifest.paths" || roots[0].Node != "cp1" {
		t.Errorf("got %v", verdicts(roots))
	}
}
