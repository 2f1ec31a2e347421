package checks

import (
	"slices"
	"strings"
	"testing"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/fixtures"
)

func rootCauseIDs(findings []finding.Finding) string {
	var ids []string
	for _, f := range check.Filter(findings, finding.Finding.IsRootCause) {
		ids = append(ids, string(f.ID))
	}
	return strings.Join(ids, " ")
}

func TestALeadCountsOnlyIfTheSecondLookConfirmsIt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		recording string
		change    func(*facts.Lead)
		want      string
	}{
		"a missing program":     {"error-runtime-binary", func(*facts.Lead) {}, "error.file"},
		"a line that is edited": {"error-reservation", func(l *facts.Lead) { l.Outdated = true }, "kubelet.unit"},
		"a request that is allowed by now": {
			"error-permission-3", func(l *facts.Lead) { l.Request.StillDenied.Value = nil }, "",
		},
		"a request that could not be tried again": {
			"error-permission-3", func(l *facts.Lead) { l.Request.StillDenied.State = facts.Denied }, "",
		},
		"a refusal that a component only passes on": {
			"error-permission-3", func(l *facts.Lead) { l.Request.User = "system:serviceaccount:shop:operator" }, "",
		},
		"a setting that a failed connection quotes": {
			"error-reservation", func(l *facts.Lead) { l.Error.Text = "dial unix /run/x.sock: connect: no such file" }, "kubelet.unit",
		},
		"a kind from a later release": {"error-reservation", func(l *facts.Lead) { l.Kind = "other" }, "kubelet.unit"},
	} {
		snapshot := fixtures.Snapshot(t, test.recording)
		if len(snapshot.Leads) == 0 {
			t.Fatalf("%s has no leads", test.recording)
		}
		for i := range snapshot.Leads {
			test.change(&snapshot.Leads[i])
		}
		if got := rootCauseIDs(Run(snapshot, Options{})); got != test.want {
			t.Errorf("%s: the root causes are %q, want %q", name, got, test.want)
		}
	}
}

func TestASymptomWithoutACauseShowsItsRecentErrors(t *testing.T) {
	t.Parallel()
	snapshot := fixtures.Snapshot(t, "error-reservation-2")
	snapshot.Leads = nil
	causes := check.Filter(Run(snapshot, Options{}), finding.Finding.IsRootCause)
	if len(causes) != 1 || !causes[0].CauseNotIdentified {
		t.Fatalf("got %+v", causes)
	}
	quotesError := func(e finding.Evidence) bool { return strings.Contains(e.Detail, "Node Allocatable") }
	if !slices.ContainsFunc(causes[0].RecentErrors, quotesError) {
		t.Errorf("its recent errors are %+v", causes[0].RecentErrors)
	}
}

func TestOnlyARootCauseIsMarkedAsNotIdentified(t *testing.T) {
	t.Parallel()
	forEachRecording(t, func(t *testing.T, r *recording) {
		for _, f := range r.findings {
			if (f.CauseNotIdentified || len(f.RecentErrors) > 0) && !f.IsRootCause() {
				t.Errorf("%s: %+v", f.ID, f)
			}
		}
	})
}
