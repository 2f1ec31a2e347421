// Package netpolicy says what NetworkPolicies make of one connection, as the API defines them.
// Whether a cluster enforces them is another question.
package netpolicy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"kdoctor/internal/facts"
)

// End is one end of a connection. Without a Pod, it is only an address.
type End struct {
	Address         netip.Addr
	Pod             *corev1.Pod
	NamespaceLabels map[string]string
}

// Connection is as policies see it: after a Service's translation.
type Connection struct {
	From, To End
	Protocol facts.Protocol
	Port     int32
}

// Denial is the policies that isolate one end, none of which allows the connection.
type Denial struct {
	Direction networkingv1.PolicyType
	Policies  []networkingv1.NetworkPolicy
}

// Denials returns one for each end that forbids the connection.
func (c Connection) Denials(policies []networkingv1.NetworkPolicy) []Denial {
	var denials []Denial
	directions := []networkingv1.PolicyType{networkingv1.PolicyTypeEgress, networkingv1.PolicyTypeIngress}
	for _, direction := range directions {
		own, _ := c.ends(direction)
		isolating := slices.DeleteFunc(slices.Clone(policies), func(policy networkingv1.NetworkPolicy) bool {
			// The API server has filled in policyTypes.
			applies := own.Pod != nil && own.Pod.Namespace == policy.Namespace
			return !applies || !slices.Contains(policy.Spec.PolicyTypes, direction) ||
				!selects(&policy.Spec.PodSelector, own.Pod.Labels)
		})
		allows := func(policy networkingv1.NetworkPolicy) bool { return c.allowedBy(&policy, direction) }
		if len(isolating) > 0 && !slices.ContainsFunc(isolating, allows) {
			denials = append(denials, Denial{Direction: direction, Policies: isolating})
		}
	}
	return denials
}

// ends returns the end that the policies of a direction select, and the one that their rules name.
func (c Connection) ends(direction networkingv1.PolicyType) (own, other End) {
	if direction == networkingv1.PolicyTypeEgress {
		return c.From, c.To
	}
	return c.To, c.From
}

func (c Connection) allowedBy(policy *networkingv1.NetworkPolicy, direction networkingv1.PolicyType) bool {
	_, other := c.ends(direction)
	// An empty list matches all.
	matches := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) bool {
		isOther := func(peer networkingv1.NetworkPolicyPeer) bool { return other.is(peer, policy.Namespace) }
		return (len(peers) == 0 || slices.ContainsFunc(peers, isOther)) &&
			(len(ports) == 0 || slices.ContainsFunc(ports, c.goesTo))
	}
	if direction == networkingv1.PolicyTypeEgress {
		return slices.ContainsFunc(policy.Spec.Egress, func(rule networkingv1.NetworkPolicyEgressRule) bool {
			return matches(rule.To, rule.Ports)
		})
	}
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return matches(rule.From, rule.Ports)
	})
}

func (e End) is(peer networkingv1.NetworkPolicyPeer, policyNamespace string) bool {
	if block := peer.IPBlock; block != nil {
		return e.isIn(block.CIDR) && !slices.ContainsFunc(block.Except, e.isIn)
	}
	if e.Pod == nil {
		return false
	}
	inNamespace := e.Pod.Namespace == policyNamespace
	if peer.NamespaceSelector != nil {
		inNamespace = selects(peer.NamespaceSelector, e.NamespaceLabels)
	}
	return inNamespace && (peer.PodSelector == nil || selects(peer.PodSelector, e.Pod.Labels))
}

func (e End) isIn(cidr string) bool {
	prefix, err := netip.ParsePrefix(cidr)
	return err == nil && prefix.Contains(e.Address)
}

func (c Connection) goesTo(port networkingv1.NetworkPolicyPort) bool {
	switch {
	case !c.Protocol.Is(ptr.Deref(port.Protocol, "")):
		return false
	case port.Port == nil:
		return true
	case port.Port.Type == intstr.Int:
		return port.Port.IntVal <= c.Port && c.Port <= ptr.Deref(port.EndPort, port.Port.IntVal)
	case c.To.Pod == nil:
		return false
	}
	return slices.ContainsFunc(facts.DeclaredPorts(c.To.Pod, c.Protocol), func(declared corev1.ContainerPort) bool {
		return declared.Name == port.Port.StrVal && declared.ContainerPort == c.Port
	})
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}
