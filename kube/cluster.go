package kube

import (
	"context"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/kube/internal/cluster"
)

// Cluster reads nodes, pods, workloads, leases, permissions and settings from the API. What cannot be
// read carries its reason.
func Cluster(ctx context.Context, client *apiserver.Client, scope apiserver.Scope) facts.Cluster {
	return cluster.Collect(ctx, client, scope)
}

// FindTarget looks up a workload or a Service. Without a kind, it tries each. Absent means that there is none.
func FindTarget(ctx context.Context, client *apiserver.Client, wanted facts.Owner) facts.Fact[facts.Target] {
	return cluster.FindTarget(ctx, client, wanted)
}
