package tracer

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// findServiceAt looks for the Service that has the address: as its own, as an external one, or as a node port.
func (t *tracer) findServiceAt(ctx context.Context) {
	if !t.Address.IsValid() {
		return
	}
	services := list[corev1.Service](ctx, t, apiserver.Services(""), apiserver.Selector{})
	if !services.OK() {
		t.Service.Outcome = services.Outcome
		return
	}
	t.Service.State = facts.Absent
	addr, number := t.Address.Addr(), int32(t.Address.Port())
	onNode := !addr.IsLoopback() && t.Host.Node.Network.Value.Has(addr)
	for i := range services.Value {
		service := &services.Value[i]
		isOwn := slices.Contains(parseAddresses(service.Spec.ClusterIPs...), addr)
		isExternal := slices.Contains(externalAddresses(service), addr)
		means := func(port corev1.ServicePort) bool {
			return (isOwn || isExternal) && port.Port == number || !isOwn && onNode && port.NodePort == number
		}
		serves := func(port corev1.ServicePort) bool { return means(port) && t.Protocol.Is(port.Protocol) }
		if isOwn || slices.ContainsFunc(service.Spec.Ports, serves) {
			if !isOwn {
				service.Spec.InternalTrafficPolicy = nil // it is only for the cluster IP
			}
			t.Service.State = facts.OK
			t.describeService(ctx, service, means)
			t.keepFamily()
			return
		}
	}
}

func externalAddresses(service *corev1.Service) []netip.Addr {
	addresses := parseAddresses(service.Spec.ExternalIPs...)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, parseAddresses(ingress.IP)...)
	}
	return addresses
}

// findNamesakes lists the Services that a name which does not resolve may have meant.
func (t *tracer) findNamesakes(ctx context.Context, name string) {
	first, _, _ := strings.Cut(strings.ToLower(name), ".")
	named := apiserver.Selector{Fields: "metadata.name=" + first}
	t.Namesakes = list[corev1.Service](ctx, t, apiserver.Services(""), named).Value
	if len(t.Namesakes) > 0 {
		dns := get[corev1.Service](ctx, t, apiserver.Services("kube-system").Named("kube-dns"))
		t.ClusterDNS = parseAddresses(dns.Value.Spec.ClusterIPs...)
	}
}

func (t *tracer) describeService(ctx context.Context, object *corev1.Service, means func(corev1.ServicePort) bool) {
	service := &t.Service.Value
	service.Object = corev1.Service{ObjectMeta: apiserver.TrimMeta(&object.ObjectMeta), Spec: object.Spec}
	for _, port := range object.Spec.Ports {
		if means(port) && t.Protocol.Is(port.Protocol) {
			service.Ports = append(service.Ports, port)
		}
	}
	if len(service.Ports) != 1 || object.Spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	service.Endpoints = t.endpointsOfSlices(ctx, object, service.Ports[0].Name)
	if service.Endpoints.State == facts.Denied {
		t.slicesDenied = service.Endpoints.Outcome
		service.Endpoints = t.endpointsOfObject(ctx, object, service.Ports[0].Name)
	}
	if service.Endpoints.OK() && len(service.Usable(t.Host.Node.Name)) == 0 {
		service.Pods = listAs(ctx, t, apiserver.Pods(object.Namespace), apiserver.Selector{}, trimPod)
	}
}

// keepFamily drops the endpoints that a Service with two address families has for the other one.
func (t *tracer) keepFamily() {
	own := parseAddresses(t.Service.Value.Object.Spec.ClusterIPs...)
	if t.slicesDenied.State == facts.Denied && len(own) > 1 && own[0].Is4() != t.Address.Addr().Is4() {
		t.Service.Value.Endpoints = facts.Missing[[]facts.ServiceEndpoint](t.slicesDenied)
	}
	endpoints := &t.Service.Value.Endpoints.Value
	*endpoints = slices.DeleteFunc(*endpoints, func(endpoint facts.ServiceEndpoint) bool {
		return endpoint.Address.Addr().Is4() != t.Address.Addr().Is4()
	})
}

func (t *tracer) endpointsOfSlices(
	ctx context.Context, service *corev1.Service, portName string,
) facts.Fact[[]facts.ServiceEndpoint] {
	owned := apiserver.Selector{Labels: discoveryv1.LabelServiceName + "=" + service.Name}
	all := list[discoveryv1.EndpointSlice](ctx, t, apiserver.EndpointSlices(service.Namespace), owned)
	found := facts.Fact[[]facts.ServiceEndpoint]{Outcome: all.Outcome}
	for _, slice := range all.Value {
		var number int32
		for _, port := range slice.Ports {
			if ptr.Deref(port.Name, "") == portName {
				number = ptr.Deref(port.Port, 0)
			}
		}
		for _, endpoint := range slice.Endpoints {
			// The API gives no meaning to more than one address.
			if addresses := parseAddresses(endpoint.Addresses...); len(addresses) > 0 {
				found.Value = append(found.Value, facts.ServiceEndpoint{
					Address: netip.AddrPortFrom(addresses[0], uint16(number)),
					Ready:   ptr.Deref(endpoint.Conditions.Ready, true),
					Pod:     podName(endpoint.TargetRef),
					Node:    ptr.Deref(endpoint.NodeName, ""),
				})
			}
		}
	}
	return found
}

// endpointsOfObject reads the older Endpoints, since a kubelet may read no EndpointSlice.
//
//nolint:staticcheck // deprecated, but still served
func (t *tracer) endpointsOfObject(
	ctx context.Context, service *corev1.Service, portName string,
) facts.Fact[[]facts.ServiceEndpoint] {
	object := get[corev1.Endpoints](ctx, t, apiserver.Endpoints(service.Namespace).Named(service.Name))
	if !object.OK() {
		return facts.Missing[[]facts.ServiceEndpoint](t.slicesDenied)
	}
	var found []facts.ServiceEndpoint
	for _, subset := range object.Value.Subsets {
		var number int32
		for _, port := range subset.Ports {
			if port.Name == portName {
				number = port.Port
			}
		}
		for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			for _, addr := range parseAddresses(address.IP) {
				found = append(found, facts.ServiceEndpoint{
					Address: netip.AddrPortFrom(addr, uint16(number)),
					Ready:   i < len(subset.Addresses),
					Pod:     podName(address.TargetRef),
					Node:    ptr.Deref(address.NodeName, ""),
				})
			}
		}
	}
	return facts.Known(found)
}

func podName(ref *corev1.ObjectReference) string {
	if ref == nil || ref.Kind != "Pod" {
		return ""
	}
	return ref.Name
}
