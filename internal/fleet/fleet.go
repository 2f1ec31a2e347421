// Package fleet takes a snapshot on each of several nodes, through what operators already have.
package fleet

import (
	"context"
	"net"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/parallel"
	"kdoctor/internal/schedule"
)

// concurrency keeps under sshd's default of ten connections that are starting, for a shared jump host.
const concurrency = 8

// Target is a machine to examine.
type Target struct {
	Name    string
	Address string   // tried if the name does not resolve
	Args    []string // for kdoctor snapshot
}

// Transport runs kdoctor snapshot on a machine.
type Transport interface {
	Snapshot(context.Context, Target) (*facts.Snapshot, error)
}

// Each hands over the results in the order of the targets, and tells how many are done meanwhile.
func Each(ctx context.Context, transport Transport, targets []Target, progress func(done int), take func(Target, *facts.Snapshot, error)) {
	type result struct {
		snapshot *facts.Snapshot
		err      error
	}
	results, next := make([]chan result, len(targets)), make(chan int, len(targets))
	for i := range targets {
		results[i] = make(chan result, 1)
		next <- i
	}
	close(next)
	var workers parallel.Group
	defer workers.Wait()
	for range concurrency {
		workers.Go(func() {
			for i := range next {
				snapshot, err := transport.Snapshot(ctx, targets[i])
				results[i] <- result{snapshot, err}
			}
		})
	}
	for i, target := range targets {
		progress(i)
		r := <-results[i]
		take(target, r.snapshot, r.err)
	}
}

// Peers lists the ports that a node should reach: every API server, and from a control plane a
// sample of kubelets, so that the cost stays linear. apiPorts are by node.
func Peers(name string, nodes []corev1.Node, apiPorts map[string]string) []string {
	const sample = 16
	var peers []string
	own := -1
	for i := range nodes {
		if nodes[i].Name == name {
			own = i
		} else if port := apiPorts[nodes[i].Name]; port != "" && facts.InternalIP(&nodes[i]).IsValid() {
			peers = append(peers, nodes[i].Name+"="+net.JoinHostPort(facts.InternalIP(&nodes[i]).String(), port))
		}
	}
	if own < 0 || !schedule.IsControlPlane(&nodes[own]) {
		return peers
	}
	stride := len(nodes)/(sample+1) + 1
	for i := own % stride; i < len(nodes); i += stride {
		if i != own && facts.InternalIP(&nodes[i]).IsValid() {
			peers = append(peers, nodes[i].Name+"="+net.JoinHostPort(facts.InternalIP(&nodes[i]).String(), "10250"))
		}
	}
	return peers
}
