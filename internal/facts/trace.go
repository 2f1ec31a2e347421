package facts

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// TraceRequest is what trace is asked.
type TraceRequest struct {
	Namespace string // of the pod, and of a target that is a pod or a Service
	Pod       string
	Target    TraceTarget
	Protocol  Protocol
}

// TargetKind is the form of a TraceTarget.
type TargetKind string

// The forms.
const (
	ToAddress TargetKind = "address"
	ToName    TargetKind = "name"
	ToService TargetKind = "service"
	ToPod     TargetKind = "pod"
)

// TraceTarget is where a pod wants to get to.
type TraceTarget struct {
	Text    string // as it was typed
	Kind    TargetKind
	Name    string
	Address netip.Addr
	Port    int
	// PortName may take the place of a Service's Port. Without either, its only port is meant.
	PortName string
}

// Trace is all that trace collects, in that order. Collecting ends where there is nothing more to try.
type Trace struct {
	TraceRequest
	// Host has the node's files, runtime, network and firewall, and the access to the cluster.
	Host    Snapshot
	Running Outcome // of asking the runtime for its pods
	Source  TracePod
	Named   TracePod // the target, if that is a pod

	Lookup *NameLookup
	// Namesakes are the Services that are called like the first label of a name that does not resolve.
	Namesakes []corev1.Service
	// ClusterDNS are the addresses of the Service kube-dns. They are read only if there are Namesakes.
	ClusterDNS []netip.Addr
	Service    Fact[TraceService] // Absent if the target is none
	Address    netip.AddrPort     // what the pod connects to
	Route      Fact[PodRoute]
	Attempt    Attempt
	// Direct are attempts at some of a Service's ready endpoints, without the Service.
	Direct []Attempt
	Peer   TracePeer
	MTU    PathMTU

	// The rest is read only if the attempt did not succeed.

	FromNode        Attempt // the same attempt, from the node itself
	Clues           Clues
	Nodes           Fact[[]corev1.Node]
	PodSubnets      []netip.Prefix
	ServiceSubnets  []netip.Prefix
	Policies        Fact[[]networkingv1.NetworkPolicy] // of the namespaces at both ends
	NamespaceLabels map[string]map[string]string
}

// TracePod is a pod at one end of a trace.
type TracePod struct {
	Namespace, Name string
	Object          Fact[corev1.Pod]
	Addresses       []netip.Addr
	HostNetwork     bool

	// The rest is known only of a pod that runs on this node.

	Local    bool
	Handler  string  // its runtime, unless that is the default
	Entered  Outcome // of opening its network namespace
	Path     string  // of that namespace
	HostLink string  // the node's end of its veth pair
	Network  Fact[Network]
	Firewall Fact[Firewall]
}

// Key is NAMESPACE/NAME.
func (p *TracePod) Key() string { return p.Namespace + "/" + p.Name }

// HasOwnKernel reports whether the pod's programs bypass the sockets of its network namespace.
func (p *TracePod) HasOwnKernel() bool {
	return slices.ContainsFunc([]string{"kata", "runsc", "gvisor"}, func(name string) bool {
		return strings.Contains(p.Handler, name)
	})
}

// TracePeer is where a connection ends: at its address, or at the endpoint of a Service that tells the most.
type TracePeer struct {
	Address netip.AddrPort
	Attempt Attempt        // at Address itself
	Pod     Fact[TracePod] // Absent if no pod has the address
	Node    string         // the pod's, if that is known
	OnNode  bool           // the address is one of this node's own
	// Listeners are known if the peer is this node, or one of its pods.
	Listeners Fact[[]Listener]
	// Declared are attempts at the other ports that a Service's pod declares, if its targetPort is closed.
	Declared []Attempt
}

// TraceService is a Service, and what is behind one of its ports.
type TraceService struct {
	Object corev1.Service
	// Ports are those that the target can mean. The rest is read only if there is exactly one.
	Ports     []corev1.ServicePort
	Endpoints Fact[[]ServiceEndpoint]
	// Pods are some of its namespace. They are read only if no endpoint is usable.
	Pods Fact[[]corev1.Pod]
}

// ServiceEndpoint is one address behind a port of a Service.
type ServiceEndpoint struct {
	Address netip.AddrPort // its port is 0 if the pod has none of the targetPort's name
	Ready   bool
	Pod     string
	Node    string
}

// Key is NAMESPACE/NAME.
func (s *TraceService) Key() string { return s.Object.Namespace + "/" + s.Object.Name }

// Headless reports whether the Service has no address, so that its name stands for its endpoints.
func (s *TraceService) Headless() bool { return s.Object.Spec.ClusterIP == corev1.ClusterIPNone }

// NodeLocal reports whether the Service takes a pod only to endpoints on its own node.
func (s *TraceService) NodeLocal() bool {
	policy := s.Object.Spec.InternalTrafficPolicy
	return policy != nil && *policy == corev1.ServiceInternalTrafficPolicyLocal && !s.Headless()
}

// Usable returns the endpoints to which the Service takes the pods of a node. That node's own come first.
func (s *TraceService) Usable(node string) []ServiceEndpoint {
	var own, others []ServiceEndpoint
	for _, endpoint := range s.Endpoints.Value {
		switch {
		case !endpoint.Ready || endpoint.Address.Port() == 0:
		case endpoint.Node == node:
			own = append(own, endpoint)
		case !s.NodeLocal():
			others = append(others, endpoint)
		}
	}
	return append(own, others...)
}

// Is reports whether a protocol of the API, which is TCP unless it is set, is this one.
func (p Protocol) Is(other corev1.Protocol) bool {
	return strings.EqualFold(string(p), string(other)) || other == "" && p == TCP
}

// Means reports whether a target that is a Service can mean this port of it.
func (t TraceTarget) Means(port corev1.ServicePort) bool {
	return (t.Port == 0 || t.Port == int(port.Port)) && (t.PortName == "" || t.PortName == port.Name)
}

// DeclaredPorts returns the ports of a protocol that a pod's containers declare.
func DeclaredPorts(pod *corev1.Pod, protocol Protocol) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range container.Ports {
			if protocol.Is(port.Protocol) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
