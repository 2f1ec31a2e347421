package checks

import (
	"slices"
	"testing"

	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/fixtures"
)

// Each of these was taken in the few seconds in which a symptom looks like a cause of its own.
func TestAPassingStateIsNoRootCause(t *testing.T) {
	t.Parallel()
	for name, want := range map[string][]checkid.ID{
		"controlplane-etcd-down-lease-lost": {checkid.PKIFiles},
	} {
		var got []checkid.ID
		for _, f := range Run(fixtures.Snapshot(t, name), Options{}) {
			if f.IsRootCause() {
				got = append(got, f.ID)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: the root causes are %v, and should be %v", name, got, want)
		}
	}
}
