package tracer

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/podnet"
)

// findPeer describes the other end of the connection. A Service without usable endpoints has none.
func (t *tracer) findPeer(ctx context.Context) {
	service, peer := &t.Service.Value, &t.Peer
	translated := t.Service.OK() && !service.Headless() && service.Object.Spec.Type != corev1.ServiceTypeExternalName
	switch {
	case !translated:
		peer.Attempt = t.Attempt
	case len(t.Direct) == 0:
		return
	default:
		// An endpoint that behaves as the Service did is the likeliest to have got the connection.
		same := slices.IndexFunc(t.Direct, func(a facts.Attempt) bool { return a.Result == t.Attempt.Result })
		peer.Attempt = t.Direct[max(same, 0)]
	}
	peer.Address = peer.Attempt.To
	addr := peer.Address.Addr()
	route := t.source.Route(addr)
	// A pod on the host's network sends by the endpoint's route. Under IPVS, the Service's address even looks local.
	if t.Source.HostNetwork && route.OK() && (t.Route.Value.Local || t.Attempt.OK()) {
		t.Route = route
	}
	inSource := route.Value.Local
	peer.OnNode = t.Host.Node.Network.Value.Has(addr) && (!inSource || t.Source.HostNetwork)

	var endpoint facts.ServiceEndpoint
	for _, candidate := range service.Endpoints.Value {
		if candidate.Address.Addr() == addr {
			endpoint = candidate
		}
	}
	switch {
	case t.Target.Kind == facts.ToPod:
		peer.Pod = facts.Known(t.Named)
	case endpoint.Pod != "":
		peer.Pod = facts.Known(t.findPod(ctx, service.Object.Namespace, endpoint.Pod))
	case peer.OnNode:
	case inSource:
		peer.Pod = facts.Known(t.Source)
	default:
		peer.Pod = t.podAt(ctx, addr)
	}
	peer.Node = cmp.Or(peer.Pod.Value.Object.Value.Spec.NodeName, endpoint.Node)
	t.readListeners(ctx)
}

func (t *tracer) readListeners(ctx context.Context) {
	peer := &t.Peer
	var namespace *podnet.Namespace
	if peer.OnNode {
		namespace, _ = podnet.OfNode() // the listeners then stay unknown
	} else {
		namespace = t.enter(ctx, &peer.Pod.Value)
	}
	if namespace == nil {
		return
	}
	defer namespace.Close()
	peer.Listeners = namespace.Listeners(t.Protocol)
	if !peer.OnNode {
		t.Clues.WrongNeighbor = namespace.WrongNeighbor(peer.Address.Addr())
	}
	if source := t.Route.Value.Source; source.IsValid() {
		peer.Pod.Value.HostLink = namespace.Route(source).Value.HostLink
	}
}
