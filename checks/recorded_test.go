package checks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/redact"
	"kdoctor/internal/snapshot"
)

// The tests in this file state what must be true of the findings of every recording.

func TestEveryRootCauseHasEvidenceAndAdvice(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		for _, f := range check.Filter(r.findings, finding.Finding.IsRootCause) {
			if len(f.Evidence) == 0 || f.Advice == "" {
				t.Errorf("%s lacks evidence or advice: %+v", f.ID, f)
			}
		}
	})
}

func TestEveryMessageIsWellFormed(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		// gRPC logs bad format verbs of its own, which a finding may quote.
		recorded, err := json.Marshal(r.snapshot)
		if err != nil {
			t.Fatal(err)
		}
		badVerb := regexp.MustCompile(`%!\w?\(\w*`)
		for _, f := range r.findings {
			if f.Summary == "" || strings.Contains(f.Summary+f.Advice, "%!") {
				t.Errorf("%s has a bad summary or advice: %+v", f.ID, f)
			}
			for _, verb := range badVerb.FindAllString(fmt.Sprint(f.Evidence), -1) {
				if !bytes.Contains(recorded, []byte(verb)) {
					t.Errorf("%s has a bad format verb in its evidence: %+v", f.ID, f.Evidence)
				}
			}
		}
	})
}

func TestEveryCauseIsReported(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		for _, f := range r.findings {
			if len(finding.Causes(r.findings, f)) < len(f.CausedBy) {
				t.Errorf("%s names a cause that is not among the findings: %v", f.ID, f.CausedBy)
			}
		}
	})
}

// The version 1 recordings still have the values that collectors now mask.
func TestMaskingValuesKeepsTheVerdicts(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		masked := *r.snapshot
		mask := func(settings *facts.Settings) {
			*settings = slices.Clone(*settings)
			for i, setting := range *settings {
				// No recording has these unmasked. Their collector goes by the name of the flag, or by each path.
				if !strings.Contains(setting.Name, ".extraArgs.") && !strings.HasSuffix(setting.Name, ".extraVolumes") {
					(*settings)[i].Value = redact.Value(setting.Name, setting.Value)
				}
			}
		}
		node := &masked.Node
		mask(&node.Kubelet.Flags)
		mask(&node.Kubelet.RunningFlags)
		mask(&node.Kubelet.Settings)
		node.Manifests = slices.Clone(node.Manifests)
		for i := range node.Manifests {
			mask(&node.Manifests[i].Flags)
		}
		masked.Cluster.Settings = maps.Clone(masked.Cluster.Settings)
		for name, configMap := range masked.Cluster.Settings {
			mask(&configMap.Value)
			masked.Cluster.Settings[name] = configMap
		}
		sameSummary := func(a, b finding.Finding) bool { return a.Status == b.Status && a.Summary == b.Summary }
		findings := Run(&masked, Options{})
		if diff := cmp.Diff(verdicts(r.findings), verdicts(findings)); diff != "" {
			t.Errorf("the verdicts differ (-original +masked):\n%s", diff)
		}
		if !slices.EqualFunc(r.findings, findings, sameSummary) {
			t.Error("a summary has changed")
		}
	})
}

func TestAnonymizingHidesNamesAndKeepsTheVerdicts(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		anonymized, err := snapshot.Anonymize(r.snapshot)
		if err != nil {
			t.Fatal(err)
		}
		findings := Run(anonymized, Options{})
		if diff := cmp.Diff(verdicts(r.findings), verdicts(findings)); diff != "" {
			t.Errorf("the verdicts differ (-original +anonymized):\n%s", diff)
		}
		sameStatus := func(a, b finding.Finding) bool { return a.ID == b.ID && a.Status == b.Status }
		if !slices.EqualFunc(r.findings, findings, sameStatus) {
			t.Error("a finding that is no problem has changed, so snapshot --anonymize would refuse")
		}
		data, err := snapshot.Encode(anonymized, "")
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{`"cp1"`, "-cp1", `"w1"`, "192.0.2.11", "lab.test"} {
			if i := bytes.Index(data, []byte(name)); i >= 0 {
				t.Errorf("%s is still in the snapshot: %s", name, data[max(0, i-60):i+20])
			}
		}
	})
}
