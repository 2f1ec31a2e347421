// Package datapath sends the packets with which check proves the pod network, from a pod of this node.
package datapath

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/podnet"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

const (
	// answerWait covers one retransmission.
	answerWait = 1500 * time.Millisecond
	// upstreamWait is longer, since CoreDNS gives an upstream server two seconds before it tries the next.
	upstreamWait = 3 * time.Second
)

// Prober has what the probes need. Cluster and Client may wait for the API server.
type Prober struct {
	Node        *facts.Node
	Runtime     facts.Runtime
	Cluster     func() facts.Cluster
	Client      func() *apiserver.Client
	ReadNetwork func(ctx context.Context, namespace string) (facts.Fact[facts.Network], facts.Fact[facts.Firewall])
}

// Run sends nothing unless the Node is Ready: until then no route need exist, and packets would leave the cluster.
func (p Prober) Run(ctx context.Context) facts.DataPath {
	if !p.Runtime.CRI.OK() {
		return facts.DataPath{}
	}
	conn, err := cri.Dial(p.Runtime.Socket)
	if err != nil {
		return facts.DataPath{Outcome: cri.OutcomeOf(err)}
	}
	defer conn.Close()
	service := runtimeapi.NewRuntimeServiceClient(conn)
	sandbox, pod, err := podnet.Borrow(ctx, service)
	if err != nil {
		return facts.DataPath{Outcome: cri.OutcomeOf(err)}
	}
	if pod != nil {
		defer pod.Close()
	}
	node, err := podnet.OfNode()
	if err != nil {
		return facts.DataPath{Outcome: rootfs.OutcomeOf(err)}
	}
	defer node.Close()

	cluster := p.Cluster()
	if own := cluster.Node(p.Node.Name); own == nil || !facts.NodeIsReady(own) {
		return facts.DataPath{}
	}
	s := sender{from: cmp.Or(pod, node), node: node}
	dropsBefore := podnet.ReversePathDrops()
	found := p.send(ctx, service, s, targets{Prober: p, cluster: &cluster, source: sandbox})
	if !slices.ContainsFunc(found.Paths, facts.PodPath.Broken) {
		return found
	}
	if pod != nil && podnet.HasEnded(ctx, service, sandbox) {
		return facts.DataPath{}
	}
	drops := podnet.ReversePathDrops() - dropsBefore
	for i := range found.Paths {
		if path := &found.Paths[i]; path.Broken() {
			path.Clues = facts.Clues{TunnelEnd: podnet.TunnelEnd(path.To.Addr()), ReversePathDrops: drops}
		}
	}
	found.HasOwnRules = pod != nil && p.hasOwnRules(ctx, pod)
	found.Isolated = p.isolatedNamespaces(ctx, found)
	return found
}

func (p Prober) hasOwnRules(ctx context.Context, pod *podnet.Namespace) bool {
	_, firewall := p.ReadNetwork(ctx, pod.Path())
	hasRules := func(chain facts.Chain) bool { return len(chain.Rules) > 0 || chain.Policy == "drop" }
	return slices.ContainsFunc(firewall.Value.Chains, hasRules)
}

func (p Prober) send(ctx context.Context, service runtimeapi.RuntimeServiceClient, s sender, t targets) facts.DataPath {
	found := facts.DataPath{Outcome: facts.Outcome{State: facts.OK}}
	if t.fromPod() {
		found.From = facts.PathPod{Namespace: t.source.Namespace, Name: t.source.Name, Node: p.Node.Name}
	}
	s.from.OwnNames = map[netip.Addr]string{t.clusterDNS(): p.Node.Kubelet.APIServiceName()}
	servers := t.dnsPods(ctx)
	var toPods, toOthers []facts.PodPath
	var group task.Group
	group.Go(func() { toPods = s.tryAll(ctx, t.pods(ctx, servers)) })
	group.Go(func() { toOthers = s.tryAll(ctx, t.others(servers)) })
	group.Go(func() { found.AnsweringPods, found.SilentPods = p.tryLocalPods(ctx, service, s.node) })
	// The node asks, since a CoreDNS pod might be sent to itself.
	if server := t.clusterDNS(); server.IsValid() && len(servers) > 0 {
		group.Go(func() { found.InsideName = s.lookUp(ctx, answerWait, server, p.Node.Kubelet.APIServiceName()) })
		group.Go(func() { found.OutsideName = s.lookUp(ctx, upstreamWait, server, t.outsideName()) })
	}
	group.Wait()
	found.Paths = slices.Concat(toPods, toOthers)
	return found
}

// sender sends from a pod or, if there is none, from the node.
type sender struct{ from, node *podnet.Namespace }

func (s sender) tryAll(ctx context.Context, paths []facts.PodPath) []facts.PodPath {
	return allAtOnce(paths, func(path facts.PodPath) facts.PodPath { return s.try(ctx, path) })
}

// allAtOnce lets no silent path take the time of another.
func allAtOnce(paths []facts.PodPath, try func(facts.PodPath) facts.PodPath) []facts.PodPath {
	var group task.Group
	for i := range paths {
		group.Go(func() { paths[i] = try(paths[i]) })
	}
	group.Wait()
	return paths
}

func (s sender) try(ctx context.Context, path facts.PodPath) facts.PodPath {
	path.Route = s.from.Route(path.To.Addr())
	var group task.Group
	group.Go(func() { path.Attempt = attempt(ctx, s.from, path) })
	if path.End == facts.EndOutside {
		group.Go(func() { path.FromNode = attempt(ctx, s.node, path) })
	}
	group.Wait()
	if path.End == facts.EndPod && path.Answered() && !path.Attempt.Proxied && path.Route.OK() {
		path.MTU = s.from.PathMTU(ctx, path.Route.Value, path.To)
	}
	return path
}

// attempt counts as not made if the end of the run cut it short.
func attempt(ctx context.Context, from *podnet.Namespace, path facts.PodPath) facts.Attempt {
	limited, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	result := from.Try(limited, path.Protocol, path.To)
	if result.Result == facts.Timeout && ctx.Err() != nil {
		return facts.Attempt{To: path.To}
	}
	return result
}

func (s sender) lookUp(ctx context.Context, wait time.Duration, server netip.Addr, name string) facts.LookupQuery {
	if name == "" {
		return facts.LookupQuery{}
	}
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	query, _ := s.node.Query(limited, server, name, false)
	if query.Result == facts.Timeout && ctx.Err() != nil {
		return facts.LookupQuery{}
	}
	return query
}

func (p Prober) isolatedNamespaces(ctx context.Context, found facts.DataPath) facts.Fact[[]string] {
	names := []string{found.From.Namespace}
	for _, path := range found.Paths {
		if path.Broken() {
			names = append(names, path.Pod.Namespace)
		}
	}
	slices.Sort(names)
	var isolated []string
	for _, name := range slices.Compact(names) {
		if name == "" {
			continue
		}
		note := func(*networkingv1.NetworkPolicy) { isolated = append(isolated, name) }
		if err := apiserver.ListSome(ctx, p.Client(), apiserver.NetworkPolicies(name), apiserver.Selector{}, 1, note); err != nil {
			return facts.Missing[[]string](apiserver.OutcomeOf(err))
		}
	}
	return facts.Known(isolated)
}
