package facts

import "net/netip"

// TestPodLabel marks the pod of check --test-pod.
const TestPodLabel = "kdoctor-test-pod"

// DataPath is what became of the packets that check sends from a pod of this node.
type DataPath struct {
	Outcome
	// From is the pod whose network namespace was borrowed. It is empty if there was none, and the node's own was used.
	From PathPod `json:"from,omitzero"`
	// HasOwnRules means that this pod has firewall rules of its own. It is read only if something failed.
	HasOwnRules bool      `json:"hasOwnRules,omitzero"`
	Paths       []PodPath `json:"paths,omitzero"`
	// AnsweringPods counts the pods of this node that have answered the node itself. SilentPods are the others.
	AnsweringPods int       `json:"answeringPods,omitzero"`
	SilentPods    []PodPath `json:"silentPods,omitzero"`
	// InsideName and OutsideName are lookups through the cluster's DNS.
	InsideName  LookupQuery `json:"insideName,omitzero"`
	OutsideName LookupQuery `json:"outsideName,omitzero"`
	// Isolated are those namespaces at the ends of a failed path that have any NetworkPolicy.
	Isolated Fact[[]string] `json:"isolated,omitzero"`
}

// PathPod is a pod at one end of a path.
type PathPod struct {
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name,omitzero"`
	Node      string `json:"node,omitzero"`
}

// PathEnd is the kind of thing that a path leads to.
type PathEnd string

// The ends of paths.
const (
	EndPod        PathEnd = "pod"
	EndNode       PathEnd = "node"
	EndAPIService PathEnd = "apiService"
	EndDNS        PathEnd = "dns"
	EndOutside    PathEnd = "outside"
)

// PodPath is one destination, and the attempt at it.
type PodPath struct {
	End      PathEnd        `json:"end,omitzero"`
	Pod      PathPod        `json:"pod,omitzero"`
	Protocol Protocol       `json:"protocol,omitzero"`
	To       netip.AddrPort `json:"to,omitzero"`
	Route    Fact[PodRoute] `json:"route,omitzero"`
	Attempt  Attempt        `json:"attempt,omitzero"`
	FromNode Attempt        `json:"fromNode,omitzero"` // the same from the node itself, for a host outside the cluster
	MTU      PathMTU        `json:"mtu,omitzero"`
	// SecondFamily says that To is the second address of a dual-stack pod.
	SecondFamily bool  `json:"secondFamily,omitzero"`
	Clues        Clues `json:"clues,omitzero"`
	// HostLink is the node's end of the veth of one of DataPath.SilentPods.
	HostLink string `json:"hostLink,omitzero"`
}

// Answered reports whether the other end's kernel has replied. A pod or a node that closes the port has been reached too.
func (p PodPath) Answered() bool {
	isReset := p.Attempt.Result == Refused && !p.Attempt.Reporter.IsValid()
	return p.Attempt.OK() || isReset && (p.End == EndPod || p.End == EndNode)
}

// Broken reports whether the attempt failed, or full-size packets were lost.
func (p PodPath) Broken() bool {
	return p.Attempt.Failed() && !p.Answered() || p.MTU.Out.Largest != 0 || p.MTU.Echo.Largest != 0
}

// APIPath is what became of full-size packets from this node to the kubelet's API server, if that is on another machine.
type APIPath struct {
	To    netip.AddrPort `json:"to,omitzero"`
	Route PodRoute       `json:"route,omitzero"`
	MTU   PathMTU        `json:"mtu,omitzero"`
}
