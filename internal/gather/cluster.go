package gather

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/probe"
	"kdoctor/kube"
)

// Connect returns a client for the cluster that a snapshot with these options would read, or the
// reason why there is none.
func Connect(ctx context.Context, options Options) (*apiserver.Client, facts.Outcome) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(options.Timeout, DefaultTimeout))
	defer cancel()
	target := options.target()
	var files kube.Files
	if !options.Credentials.Explicit() {
		files = readFiles(ctx, target, options)
	}
	client, unread := connect(ctx, target, options.Credentials, &files)
	if client == nil {
		return nil, unread.Access.Outcome
	}
	return client, facts.Outcome{State: facts.OK}
}

// connect returns a client, or else all that can be said of a cluster that was not reached.
func connect(
	ctx context.Context, target collect.Target, flags apiserver.KubeconfigFlags, files *kube.Files,
) (*apiserver.Client, facts.Cluster) {
	var unread facts.Cluster
	candidates, whyNone := flags.Candidates(target.FS, &files.Node, files.Kubeconfigs)
	if len(candidates) == 0 {
		unread.Access.Outcome = whyNone
		return nil, unread
	}
	client, err := apiserver.Connect(ctx, target.Dialer, candidates)
	if err != nil {
		unread.Access.Outcome = facts.Outcome{State: facts.Failed, Error: err.Error()}
		unread.OffMachine = errors.Is(err, probe.ErrOffMachine)
		if failure, ok := errors.AsType[*apiserver.ConnectError](err); ok {
			unread.AttemptedServer = failure.Server
		}
		return nil, unread
	}
	client.Access.Chosen = flags.Explicit()
	return client, unread
}

func startCluster(
	ctx context.Context, run *collect.Run, options Options, files *kube.Files, taken time.Time,
	connected *atomic.Pointer[apiserver.Client],
) *collect.Result[facts.Cluster] {
	node := &files.Node
	return collect.Ask(ctx, run, facts.FromAPI, func() facts.Cluster {
		// Before init or join there is no cluster, unless the user names one.
		hasCluster := node.InCluster() || options.Credentials.Explicit()
		if !run.FS.Live() || !hasCluster {
			return facts.Cluster{}
		}
		client, unread := connect(ctx, run.Target, options.Credentials, files)
		if client == nil {
			return unread
		}
		connected.Store(client)
		scope := apiserver.Scope{Taken: taken, AllPods: options.AllPods}
		if node.InCluster() {
			scope.Node = node.Name
			scope.Overdue = kube.RotationOverdue(node, taken)
			scope.Serving = node.Kubelet.Settings.IsTrue("serverTLSBootstrap")
		}
		return kube.Cluster(ctx, client, scope)
	}).Store(func(s *facts.Snapshot, cluster facts.Cluster) { s.Cluster = cluster })
}

func startPeers(ctx context.Context, run *collect.Run, peers []string) {
	for _, peer := range peers {
		name, address, _ := strings.Cut(peer, "=")
		collect.Ask(ctx, run, facts.FromPeers, func() facts.Peer {
			return facts.Peer{Node: name, Probe: run.Dialer.TCP(ctx, address)}
		}).Store(func(s *facts.Snapshot, peer facts.Peer) { s.Node.Peers = append(s.Node.Peers, peer) })
	}
}
