package kube

import (
	"context"
	"net/url"
	"strings"

	"kdoctor/internal/client/etcd"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
)

// etcd asks the local member about its cluster, or tries the external servers that the API server names.
func (r reader) etcd(ctx context.Context, node *facts.Node) facts.Etcd {
	local := node.Manifest(facts.EtcdServer) != nil
	if !local && node.Manifest(facts.APIServer) == nil {
		return facts.Etcd{}
	}
	client := etcd.NewClient(r.FS, r.Dialer, node)
	defer client.Close()
	if !local {
		return facts.Etcd{External: probeExternalEtcd(ctx, client, node)}
	}

	state := facts.Etcd{Members: client.Members(ctx)}
	var group task.Group
	group.Go(func() {
		state.Alarms, _ = client.Alarms(ctx) // Members already says why etcd does not answer
	})
	members := state.Members.Value
	for i, member := range members {
		// A single member has no peers that would need its peer port.
		if peer, err := url.Parse(member.PeerURL); err == nil && len(members) > 1 {
			group.Go(func() { members[i].Peer = r.Dialer.TCP(ctx, peer.Host) })
		}
	}
	group.Wait()
	return state
}

func probeExternalEtcd(ctx context.Context, client *etcd.Client, node *facts.Node) []facts.Probe {
	servers := strings.FieldsFunc(node.Flag(facts.APIServer, "etcd-servers"), func(c rune) bool { return c == ',' })
	probes := make([]facts.Probe, len(servers))
	var group task.Group
	for i, server := range servers {
		group.Go(func() { probes[i] = client.Probe(ctx, server) })
	}
	group.Wait()
	return probes
}
