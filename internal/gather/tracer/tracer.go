// Package tracer collects the facts of a trace: it finds the pod and the target, makes the attempt, and reads
// what lies between the two.
package tracer

import (
	"cmp"
	"context"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/podnet"
	"kdoctor/internal/sys/task"
)

// Tools is what a trace is made with.
type Tools struct {
	Client      *apiserver.Client // nil if the cluster was not reached
	Timeout     time.Duration     // of each step
	ReadNetwork func(ctx context.Context, namespace string) (facts.Fact[facts.Network], facts.Fact[facts.Firewall])
}

type tracer struct {
	Tools
	*facts.Trace
	runtime   runtimeapi.RuntimeServiceClient
	sandboxes []podnet.Sandbox
	source    *podnet.Namespace
	// slicesDenied is set if the Service's endpoints come from its Endpoints, which has only the first address family.
	slicesDenied facts.Outcome
}

// Run fills in a trace that has its request and its Host.
func Run(ctx context.Context, trace *facts.Trace, tools Tools) {
	t := &tracer{Tools: tools, Trace: trace}
	if socket := t.Host.Node.Runtime.Socket; socket != "" {
		conn, err := cri.Dial(socket)
		if t.Running = cri.OutcomeOf(err); err == nil {
			defer conn.Close()
			t.runtime = runtimeapi.NewRuntimeServiceClient(conn)
			t.listSandboxes(ctx)
		}
	}
	t.Source = t.findPod(ctx, t.Namespace, t.Pod)
	if t.source = t.enter(ctx, &t.Source); t.source == nil {
		return
	}
	defer t.source.Close()
	t.source.Named = t.Target.Address

	t.Host.Node.Network, t.Host.Node.Firewall = t.readNetwork(ctx, "")
	if t.findAddress(ctx); !t.Address.IsValid() {
		return
	}
	t.Route = t.source.Route(t.Address.Addr())
	dropsBefore := podnet.ReversePathDrops()
	if t.attempt(ctx); t.Attempt.Result == facts.NotProbed {
		return
	}
	t.Clues.ReversePathDrops = podnet.ReversePathDrops() - dropsBefore
	t.findPeer(ctx)
	if t.Attempt.OK() {
		t.measure(ctx)
		return
	}
	t.Clues.TunnelEnd = podnet.TunnelEnd(cmp.Or(t.Peer.Address, t.Address).Addr())
	var group task.Group
	group.Go(func() { t.attemptFromNode(ctx) })
	group.Go(func() { t.attemptDeclaredPorts(ctx) })
	group.Go(func() { t.readPolicies(ctx) })
	group.Go(func() { t.readLayout(ctx) })
	group.Wait()
	t.readInside(ctx, &t.Source)
	t.readInside(ctx, &t.Peer.Pod.Value)
}

// step returns the context of one step.
func (t *tracer) step(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, t.Timeout)
}

func (t *tracer) readNetwork(
	ctx context.Context, path string,
) (facts.Fact[facts.Network], facts.Fact[facts.Firewall]) {
	ctx, cancel := t.step(ctx)
	defer cancel()
	return t.ReadNetwork(ctx, path)
}
