// Package remote takes a snapshot on each of several nodes, through what operators already have.
package remote

import (
	"cmp"
	"context"
	"fmt"
	"net"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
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

// Each hands over the results in the order of the targets. Meanwhile it tells which target it waits
// for, and how many are done.
func Each(ctx context.Context, transport Transport, targets []Target, progress func(awaited Target, done int), take func(Target, *facts.Snapshot, error)) {
	type result struct {
		index    int
		snapshot *facts.Snapshot
		err      error
	}
	results, next := make(chan result, len(targets)), make(chan int, len(targets))
	for i := range targets {
		next <- i
	}
	close(next)
	var workers task.Group
	for range concurrency {
		workers.Go(func() {
			for i := range next {
				results <- func() (r result) {
					defer func() { // a panic costs one node; its result would otherwise be awaited for ever
						if problem := recover(); problem != nil {
							r = result{i, nil, fmt.Errorf("a bug in kdoctor: %v", problem)}
						}
					}()
					snapshot, err := transport.Snapshot(ctx, targets[i])
					return result{i, snapshot, err}
				}()
			}
		})
	}
	defer workers.Wait()
	early := map[int]result{}
	for i, target := range targets {
		for _, ok := early[i]; !ok; _, ok = early[i] {
			progress(target, i+len(early))
			r := <-results
			early[r.index] = r
		}
		take(target, early[i].snapshot, early[i].err)
		delete(early, i)
	}
}

// Peers lists the ports that a node should reach: every API server, and from a control plane a
// sample of kubelets, so that the cost stays linear. apiPorts are by node.
func Peers(name string, nodes []corev1.Node, apiPorts map[string]string) []string {
	const sample = 16
	var peers []string
	add := func(node *corev1.Node, port string) {
		// A zone means nothing on another machine, and may be any text.
		if address := facts.InternalIP(node); address.IsValid() && address.Zone() == "" {
			peers = append(peers, node.Name+"="+net.JoinHostPort(address.String(), port))
		}
	}
	own := -1
	for i := range nodes {
		if nodes[i].Name == name {
			own = i
		} else if port := apiPorts[nodes[i].Name]; port != "" {
			add(&nodes[i], port)
		}
	}
	if own < 0 || !facts.IsControlPlaneNode(&nodes[own]) {
		return peers
	}
	stride := len(nodes)/(sample+1) + 1
	for i := own % stride; i < len(nodes); i += stride {
		if i != own {
			add(&nodes[i], fmt.Sprint(cmp.Or(nodes[i].Status.DaemonEndpoints.KubeletEndpoint.Port, 10250)))
		}
	}
	return peers
}
