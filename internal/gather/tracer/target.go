package tracer

import (
	"cmp"
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// findAddress turns the target into the address that the pod would connect to.
func (t *tracer) findAddress(ctx context.Context) {
	target := t.Target
	switch target.Kind {
	case facts.ToAddress:
		t.choose([]netip.Addr{target.Address}, target.Port)
		t.findServiceAt(ctx)
	case facts.ToName:
		t.lookUp(ctx, target.Name, target.Port)
		t.findServiceAt(ctx)
	case facts.ToPod:
		t.Named = t.findPod(ctx, t.Namespace, target.Name)
		t.choose(t.Named.Addresses, target.Port)
	case facts.ToService:
		t.findNamedService(ctx)
	}
}

// choose takes the first address to which the pod has a route, as a client with two address families does.
func (t *tracer) choose(addresses []netip.Addr, port int) {
	for _, addr := range addresses {
		if t.source.Route(addr).OK() {
			t.Address = netip.AddrPortFrom(addr, uint16(port))
			return
		}
	}
	if len(addresses) > 0 {
		t.Address = netip.AddrPortFrom(addresses[0], uint16(port))
	}
}

func (t *tracer) lookUp(ctx context.Context, name string, port int) {
	t.Lookup = new(t.source.Lookup(ctx, name, t.Timeout))
	t.choose(t.Lookup.Addresses, port)
	if !t.Address.IsValid() {
		t.findNamesakes(ctx, name)
	}
}

func (t *tracer) findNamedService(ctx context.Context) {
	read := get[corev1.Service](ctx, t, apiserver.Services(t.Namespace).Named(t.Target.Name))
	t.Service.Outcome = read.Outcome
	if !read.OK() {
		return
	}
	t.describeService(ctx, &read.Value, t.Target.Means)
	service, spec := &t.Service.Value, read.Value.Spec
	port := t.Target.Port
	if len(service.Ports) == 1 {
		port = int(service.Ports[0].Port)
	}
	switch {
	case spec.Type == corev1.ServiceTypeExternalName: // it need not list its ports
		if port != 0 {
			t.followAlias(ctx, spec.ExternalName, port)
		}
	case len(service.Ports) != 1:
	case service.Headless():
		if usable := service.Usable(t.Host.Node.Name); len(usable) > 0 {
			// Nothing translates a port that the client names.
			port := cmp.Or(uint16(t.Target.Port), usable[0].Address.Port())
			t.Address = netip.AddrPortFrom(usable[0].Address.Addr(), port)
		}
	default:
		t.choose(parseAddresses(spec.ClusterIPs...), port)
		t.keepFamily()
	}
}

// followAlias puts in the place of an ExternalName the Service that it leads to, if it leads to one.
func (t *tracer) followAlias(ctx context.Context, name string, port int) {
	alias := t.Service
	t.Service = facts.Fact[facts.TraceService]{}
	t.lookUp(ctx, name, port)
	t.findServiceAt(ctx)
	if !t.Service.OK() {
		t.Service = alias
	}
}
