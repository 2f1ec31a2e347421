package checks

import (
	"fmt"
	"slices"
	"testing"

	"kdoctor/internal/finding"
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

// These are from a cluster in which one of three control planes has lost its etcd member. Its API server then hangs,
// and the load balancer still hands it connections.
func TestAnAPIServerThatHangsHasOneCause(t *testing.T) {
	t.Parallel()
	const (
		requestsHang = "several-nodes-api-hangs"
		notReady     = "several-nodes-api-hangs-not-ready"
		worker       = "several-nodes-api-hangs-worker"
		peer         = "several-nodes-api-hangs-peer"
	)
	for name, want := range map[string]string{
		requestsHang: "fail manifest.missing",
		notReady:     "fail manifest.missing",
		worker:       "unknown api.reachable",
	} {
		got := unexplained(Run(fixtures.Snapshot(t, name), Options{}))
		if !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %v, want only %s", name, got, want)
		}
	}

	for _, names := range [][]string{{notReady, worker}, {requestsHang, peer}} {
		var nodes MultiNode
		for _, name := range names {
			nodes.Add(name, fixtures.Snapshot(t, name))
		}
		if got := unexplained(nodes.Run(Options{})); !slices.Equal(got, []string{"fail manifest.missing"}) {
			t.Errorf("%v: got %v, want only manifest.missing", names, got)
		}
	}
}

// unexplained lists the failed and the unknown findings that have no cause.
func unexplained(findings []finding.Finding) []string {
	var roots []string
	for _, f := range findings {
		if len(f.CausedBy) == 0 && (f.Status == finding.Fail || f.Status == finding.Unknown) {
			roots = append(roots, fmt.Sprint(f.Status, " ", f.ID))
		}
	}
	return roots
}
