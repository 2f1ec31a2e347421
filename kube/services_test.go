package kube

import (
	"context"
	"slices"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
	"kdoctor/internal/sys/collect"
)

func TestAServiceThatGotNoTimeIsNotCalledSilent(t *testing.T) {
	healthy := fixtures.Snapshot(t, "healthy")
	healthy.Cluster.APIAddresses = []string{"127.0.0.1"}
	healthy.Cluster.DNSService.Value = []string{"127.0.0.1"}
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()

	run := collect.NewRun(collect.Target{}, t.Context().Done())
	cluster := collect.Start(run, facts.FromAPI, func() facts.Cluster { return healthy.Cluster })
	startServices(expired, run, &Files{Node: healthy.Node}, cluster)
	var got facts.Snapshot
	run.Finish(&got)
	if got.Cluster.APIService.Failed() || got.Cluster.DNSQuery.Failed() {
		t.Errorf("got %+v", got.Cluster)
	}
	if lost := got.LostCollectors(); !slices.Equal(lost, []facts.Collector{facts.FromServices}) {
		t.Errorf("lost: %v", lost)
	}
}
