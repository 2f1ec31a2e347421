package datapath

import (
	"context"
	"net/netip"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/podnet"
)

// tryLocalPods sends from the node to each of its pods, as the kubelet's probes do. No NetworkPolicy may forbid that.
func (p Prober) tryLocalPods(
	ctx context.Context, service runtimeapi.RuntimeServiceClient, node *podnet.Namespace,
) (answering int, silent []facts.PodPath) {
	listing, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	sandboxes := podnet.Addressed(listing, service)
	var paths []facts.PodPath
	for _, sandbox := range sandboxes {
		pod := facts.PathPod{Namespace: sandbox.Namespace, Name: sandbox.Name, Node: p.Node.Name}
		to := netip.AddrPortFrom(sandbox.Addresses[0], discardPort)
		paths = append(paths, facts.PodPath{End: facts.EndPod, Pod: pod, Protocol: facts.TCP, To: to})
	}
	paths = allAtOnce(paths, func(path facts.PodPath) facts.PodPath {
		path.Attempt = attempt(ctx, node, path)
		return path
	})
	for i, path := range paths {
		if path.Answered() {
			answering++
			continue
		}
		if !path.Broken() {
			continue
		}
		path.Route = node.Route(path.To.Addr())
		if p.examine(ctx, service, sandboxes[i], &path) {
			silent = append(silent, path)
		}
	}
	return answering, silent
}

// examine adds how a silent pod is attached. It returns false if the pod may be silent on purpose, or has just gone.
func (p Prober) examine(ctx context.Context, service runtimeapi.RuntimeServiceClient, sandbox podnet.Sandbox, path *facts.PodPath) bool {
	if !path.Route.OK() {
		return false
	}
	pod, err := sandbox.Open(ctx, service)
	if err != nil {
		return false
	}
	defer pod.Close()
	path.HostLink = pod.Route(path.Route.Value.Source).Value.HostLink
	path.Clues.WrongNeighbor = pod.WrongNeighbor(path.To.Addr())
	// A node never reaches a pod on macvlan or the like.
	return path.HostLink != "" && !p.hasOwnRules(ctx, pod) && !podnet.HasEnded(ctx, service, sandbox) && ctx.Err() == nil
}
