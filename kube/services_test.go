package kube

import (
	"context"
	"testing"

	"kdoctor/internal/fixtures"
)

func TestAServiceThatGotNoTimeIsNotCalledSilent(t *testing.T) {
	healthy := fixtures.Snapshot(t, "healthy")
	healthy.Cluster.APIAddresses = []string{"127.0.0.1"}
	healthy.Cluster.DNSService.Value = []string{"127.0.0.1"}
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	probes := reader{}.probeServices(expired, &Files{Node: healthy.Node}, healthy.Cluster)
	if probes.api.Failed() || probes.dns.Failed() || !probes.cutShort {
		t.Errorf("got %+v", probes)
	}
}
