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
