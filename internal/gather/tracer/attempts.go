package tracer

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/podnet"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/task"
)

const (
	// maxSideAttempts bounds the endpoints of a Service, and the other ports of a pod, that are tried.
	maxSideAttempts = 8
	// sideWait is the time for an attempt that only adds evidence. It covers one retransmission.
	sideWait = 1500 * time.Millisecond
	// mtuSteps is how many timeouts the search for the largest packet may take.
	mtuSteps = 3
)

// attempt makes the real attempt and, at the same time, those at a Service's endpoints.
func (t *tracer) attempt(ctx context.Context) {
	service := &t.Service.Value
	// The kernel would translate to such an endpoint, and no guard would see it.
	for _, endpoint := range service.Endpoints.Value {
		if probe.IsMetadata(endpoint.Address.Addr()) {
			t.Attempt.Detail = probe.ErrMetadata.Error()
			return
		}
	}
	addresses := []netip.AddrPort{t.Address}
	if !service.Headless() {
		for _, endpoint := range service.Usable(t.Host.Node.Name) {
			addresses = append(addresses, endpoint.Address)
		}
	}
	if service.Key() == "kube-system/kube-dns" {
		t.source.OwnNames = map[netip.Addr]string{}
		for _, address := range addresses {
			t.source.OwnNames[address.Addr()] = t.Host.Node.Kubelet.APIServiceName()
		}
	}
	attempts := t.tryAll(ctx, t.source, t.Timeout, addresses[:min(len(addresses), 1+maxSideAttempts)])
	t.Attempt, t.Direct = attempts[0], attempts[1:]
}

func (t *tracer) tryAll(
	ctx context.Context, from *podnet.Namespace, wait time.Duration, addresses []netip.AddrPort,
) []facts.Attempt {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	attempts := make([]facts.Attempt, len(addresses))
	var group task.Group
	for i, address := range addresses {
		group.Go(func() { attempts[i] = from.Try(ctx, t.Protocol, address) })
	}
	group.Wait()
	return attempts
}

// attemptFromNode tells a target that nobody reaches from one that only pods do not.
func (t *tracer) attemptFromNode(ctx context.Context) {
	if t.Source.HostNetwork || t.Route.Value.Local || t.Peer.OnNode || t.Peer.Pod.OK() || !t.Attempt.AnswerDue {
		return
	}
	node, err := podnet.OfNode()
	if err != nil || !t.Peer.Address.IsValid() {
		return
	}
	defer node.Close()
	node.Named = t.Target.Address
	t.FromNode = t.tryAll(ctx, node, min(t.Timeout, sideWait), []netip.AddrPort{t.Peer.Address})[0]
}

// attemptDeclaredPorts looks for the port that a Service should have named, on a pod whose sockets cannot be seen.
func (t *tracer) attemptDeclaredPorts(ctx context.Context) {
	peer := &t.Peer
	if !t.Service.OK() || peer.Attempt.Result != facts.Refused || peer.Listeners.OK() {
		return
	}
	var addresses []netip.AddrPort
	for _, port := range facts.DeclaredPorts(&peer.Pod.Value.Object.Value, t.Protocol) {
		addresses = append(addresses, netip.AddrPortFrom(peer.Address.Addr(), uint16(port.ContainerPort)))
	}
	if !slices.Contains(addresses, peer.Address) {
		addresses = addresses[:min(len(addresses), maxSideAttempts)]
		peer.Declared = t.tryAll(ctx, t.source, min(t.Timeout, sideWait), addresses)
	}
}

// measure sends full-size packets. They go to the endpoint itself, since a Service would spread them over several.
func (t *tracer) measure(ctx context.Context) {
	// A Service whose endpoints are not known is left out: a ping to its address would leave the cluster.
	if t.Protocol != facts.TCP || t.Attempt.Proxied || !t.Peer.Attempt.OK() {
		return
	}
	route := t.source.Route(t.Peer.Address.Addr())
	if !route.OK() || route.Value.Local {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, mtuSteps*t.Timeout)
	defer cancel()
	t.MTU = t.source.PathMTU(ctx, route.Value, t.Peer.Address)
	if t.MTU.Echo.Largest != 0 { // what that means depends on whose address it is
		t.readLayout(ctx)
	}
}
