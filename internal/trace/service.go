package trace

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kdoctor/internal/facts"
)

func isAlias(service *facts.TraceService) bool {
	return service.Object.Spec.Type == corev1.ServiceTypeExternalName
}

func portsOf(service *facts.TraceService) string {
	var ports []string
	for _, port := range service.Object.Spec.Ports {
		ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	return joinOrNone(ports)
}

func (e *explainer) wouldFitUDP() bool {
	return slices.ContainsFunc(e.Service.Value.Object.Spec.Ports, func(port corev1.ServicePort) bool {
		return e.Target.Means(port) && facts.UDP.Is(port.Protocol)
	})
}

func (e *explainer) serviceName() string { return "Service " + e.Service.Value.Key() }

func (e *explainer) serviceHops() []Hop {
	service := &e.Service.Value
	switch {
	case !e.Service.OK() && e.Target.Kind == facts.ToService:
		hop := unknown(KindService, NotTried, "The Service %s could not be read", e.Target.Name).
			with("the API server", "%s", e.whyUnread(e.Service.Outcome, "it")).
			advise("Give the target as NAME:PORT or IP:PORT, which need no API server.")
		return []Hop{hop}
	case !e.Service.OK(), isAlias(service):
		return nil
	case len(service.Ports) == 0:
		hop := fail(KindService, ServicePort, "%s has no %s port %d",
			e.serviceName(), e.protocolName(), e.Address.Port()).
			with("its ports", "%s", portsOf(service)).
			advise("Connect to a port of the Service. Its targetPort is open only on the pods themselves.")
		return []Hop{hop}
	case !service.Endpoints.OK():
		reason := Reason("")
		if !e.Address.IsValid() {
			reason = NotTried
		}
		hop := unknown(KindService, reason, "The endpoints of %s could not be read", e.serviceName()).
			with("the API server", "%s", e.whyUnread(service.Endpoints.Outcome, "EndpointSlices"))
		return []Hop{hop}
	case len(service.Usable(e.node)) == 0:
		return []Hop{e.noUsableEndpoint()}
	}
	return []Hop{e.endpointsHop()}
}

// endpointsHop warns of endpoints that fail, since the next connection may go to one of them.
func (e *explainer) endpointsHop() Hop {
	service := &e.Service.Value
	usable := service.Usable(e.node)
	failing := slices.DeleteFunc(slices.Clone(e.Direct), func(a facts.Attempt) bool { return !provesFailure(a) })
	if len(failing) == 0 || !slices.ContainsFunc(e.Direct, func(a facts.Attempt) bool { return a.OK() }) {
		var addresses []string
		for _, endpoint := range usable {
			addresses = append(addresses, endpoint.Address.String())
		}
		if len(usable) > 2 {
			addresses = []string{strconv.Itoa(len(usable)) + " ready endpoints"}
		}
		return pass(KindService, "%s leads to %s", e.serviceName(), joinOrNone(addresses))
	}
	hop := warn(KindService, "", "Some connections to %s fail: %d of %d endpoints tried do not answer",
		e.serviceName(), len(failing), len(e.Direct))
	for _, attempt := range failing {
		hop = hop.with(attempt.To.String(), "%s", describe(attempt))
	}
	if e.reached() {
		hop = hop.advise("To see why, run: %s", e.traceCommand(e.Namespace, e.Pod, failing[0].To.String()))
	}
	return hop
}

func (e *explainer) noUsableEndpoint() Hop {
	service := &e.Service.Value
	var ready, unready []facts.ServiceEndpoint
	for _, endpoint := range service.Endpoints.Value {
		if endpoint.Ready {
			ready = append(ready, endpoint)
		} else {
			unready = append(unready, endpoint)
		}
	}
	hop := fail(KindService, NoEndpoints, "%s has no ready endpoints", e.serviceName())
	switch {
	case slices.ContainsFunc(ready, func(endpoint facts.ServiceEndpoint) bool { return endpoint.Address.Port() != 0 }):
		hop.Summary += " on " + e.node
		return hop.with("internalTrafficPolicy", "Local, so it takes a pod only to endpoints on the pod's own node").
			advise("Run one of its pods on %s, or let it use those of other nodes:", e.node).
			run(e.patchService(map[string]any{"internalTrafficPolicy": "Cluster"}))
	case len(service.Object.Spec.Selector) == 0:
		return hop.with("its selector", "none, and no EndpointSlice has a ready address for this port").
			advise("Give it a selector, or an EndpointSlice whose port has the name of the Service's.")
	case len(ready) > 0:
		return e.unknownPortName()
	case len(unready) > 0:
		for _, endpoint := range unready[:min(len(unready), maxEvidence)] {
			hop = hop.with("pod "+endpoint.Pod, "is not ready")
		}
		return hop.advise("To find out why, run: %s", whyCommand(service.Object.Namespace, unready[0].Pod))
	}
	return e.noEndpointAtAll(hop)
}

// maxEvidence bounds a list of things of one kind.
const maxEvidence = 3

func (e *explainer) selectedPods() []corev1.Pod {
	selector := labels.SelectorFromSet(e.Service.Value.Object.Spec.Selector)
	return slices.DeleteFunc(slices.Clone(e.Service.Value.Pods.Value), func(pod corev1.Pod) bool {
		return !selector.Matches(labels.Set(pod.Labels))
	})
}

func (e *explainer) noEndpointAtAll(hop Hop) Hop {
	service := &e.Service.Value
	selector := labels.Set(service.Object.Spec.Selector)
	why := whyCommand(service.Object.Namespace, "svc/"+service.Object.Name)
	if !service.Pods.OK() {
		return hop.with("its selector", "%s", selector).
			with("its pods", "%s", e.whyUnread(service.Pods.Outcome, "the pods of other nodes")).
			advise("To find out why, run `%s` on a control plane node.", why)
	}
	if selected := e.selectedPods(); len(selected) > 0 {
		return hop.with("pod "+selected[0].Name, "is %s, and not among its endpoints", selected[0].Status.Phase).
			advise("To find out why, run: %s", why)
	}
	hop = hop.with("its selector", "%s, which no pod of the namespace has", selector)
	if pod, key := mistypedLabel(selector, service.Pods.Value); pod != nil {
		return hop.with("pod "+pod.Name, "has %s=%s", key, pod.Labels[key]).
			advise("If that pod is meant, correct the selector:").
			run(e.patchService(map[string]any{"selector": map[string]string{key: pod.Labels[key]}}))
	}
	return hop.advise("Start its pods, or correct the selector: %s",
		command("kubectl", "-n", service.Object.Namespace, "edit", "service", service.Object.Name))
}

// mistypedLabel returns a pod that a selector misses only by a slip in the value of one label.
func mistypedLabel(selector labels.Set, pods []corev1.Pod) (*corev1.Pod, string) {
	for i := range pods {
		differing := slices.DeleteFunc(slices.Collect(maps.Keys(selector)), func(key string) bool {
			return pods[i].Labels[key] == selector[key]
		})
		if len(differing) == 1 && isSlip(selector[differing[0]], pods[i].Labels[differing[0]]) {
			return &pods[i], differing[0]
		}
	}
	return nil, ""
}

// isSlip reports whether two words differ in one added, changed or swapped letter. Shorter words,
// such as v1 and v2, differ so on purpose.
func isSlip(a, b string) bool {
	const shortest = 3
	if min(len(a), len(b)) < shortest {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return swapped || len(a) <= 1 && len(b) <= 1
}

// unknownPortName is for ready pods that have no port of the targetPort's name.
func (e *explainer) unknownPortName() Hop {
	name := e.Service.Value.Ports[0].TargetPort.String()
	hop := fail(KindService, TargetPort, "%s has the targetPort %s, but its pods have no port of that name",
		e.serviceName(), name)
	var declared []int
	if pods := e.selectedPods(); len(pods) > 0 {
		var described []string
		for _, port := range facts.DeclaredPorts(&pods[0], e.Protocol) {
			declared = append(declared, int(port.ContainerPort))
			described = append(described, describePort(port))
		}
		hop = hop.with("pod "+pods[0].Name, "declares the ports: %s", joinOrNone(described))
	}
	return e.adviseTargetPort(hop, declared)
}

func describePort(port corev1.ContainerPort) string {
	if port.Name == "" {
		return strconv.Itoa(int(port.ContainerPort))
	}
	return fmt.Sprintf("%d (%s)", port.ContainerPort, port.Name)
}

// adviseTargetPort gives a command only if one port is left to choose.
func (e *explainer) adviseTargetPort(hop Hop, candidates []int) Hop {
	service := &e.Service.Value
	if len(candidates) != 1 || len(service.Object.Spec.Selector) == 0 {
		return hop.advise("Correct targetPort: %s",
			command("kubectl", "-n", service.Object.Namespace, "edit", "service", service.Object.Name))
	}
	// A merge goes by the port's number, which TCP and UDP may share, so the patch goes by its position.
	at := slices.IndexFunc(service.Object.Spec.Ports, func(port corev1.ServicePort) bool {
		return port.Name == service.Ports[0].Name
	})
	patch := []map[string]any{{
		"op":    "replace",
		"path":  fmt.Sprintf("/spec/ports/%d/targetPort", at),
		"value": intstr.FromInt(candidates[0]),
	}}
	return hop.advise("If port %d is meant, correct targetPort:", candidates[0]).
		run(e.kubectl("-n", service.Object.Namespace, "patch", "service", service.Object.Name,
			"--type=json", "-p", encode(patch)))
}
