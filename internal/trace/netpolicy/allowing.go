package netpolicy

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kdoctor/internal/facts"
)

// Allowing returns a new policy that lifts a denial for this connection, and for the same one between replicas.
func (c Connection) Allowing(denial Denial) networkingv1.NetworkPolicy {
	own, other := c.ends(denial.Direction)
	// A policy also isolates the pods that it selects. So it selects none that is not isolated already.
	selector := denial.Policies[0].Spec.PodSelector.DeepCopy()
	for key, value := range lastingLabels(own.Pod) {
		metav1.AddLabelToSelector(selector, key, value)
	}
	policy := networkingv1.NetworkPolicy{
		TypeMeta: metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "NetworkPolicy"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace:    own.Pod.Namespace,
			GenerateName: fmt.Sprintf("allow-%s-%d-", c.Protocol, c.Port),
		},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *selector,
			PolicyTypes: []networkingv1.PolicyType{denial.Direction},
		},
	}
	peers := []networkingv1.NetworkPolicyPeer{other.asPeer(own.Pod.Namespace)}
	ports := []networkingv1.NetworkPolicyPort{{
		Protocol: new(corev1.Protocol(strings.ToUpper(string(c.Protocol)))),
		Port:     new(intstr.FromInt32(c.Port)),
	}}
	if denial.Direction == networkingv1.PolicyTypeEgress {
		policy.Spec.Egress = []networkingv1.NetworkPolicyEgressRule{{To: peers, Ports: ports}}
	} else {
		policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: peers, Ports: ports}}
	}
	return policy
}

// AllowedByAddress reports whether Allowing has no labels by which to name the other end.
func (c Connection) AllowedByAddress(denial Denial) bool {
	_, other := c.ends(denial.Direction)
	return len(lastingLabels(other.Pod)) == 0
}

func (e End) asPeer(policyNamespace string) networkingv1.NetworkPolicyPeer {
	labels := lastingLabels(e.Pod)
	if len(labels) == 0 {
		cidr := netip.PrefixFrom(e.Address, e.Address.BitLen())
		return networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: cidr.String()}}
	}
	peer := networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{MatchLabels: labels}}
	if e.Pod.Namespace != policyNamespace {
		named := map[string]string{corev1.LabelMetadataName: e.Pod.Namespace}
		peer.NamespaceSelector = &metav1.LabelSelector{MatchLabels: named}
	}
	return peer
}

// lastingLabels leaves out those that change with the next rollout, or from one replica to the next.
func lastingLabels(pod *corev1.Pod) map[string]string {
	if pod == nil {
		return nil
	}
	labels := maps.Clone(pod.Labels)
	changing := []string{
		"pod-template-hash", "controller-revision-hash", "pod-template-generation",
		"controller-uid", "batch.kubernetes.io/controller-uid",
	}
	for _, key := range append(changing, facts.NumberingLabels()...) {
		delete(labels, key)
	}
	return labels
}
