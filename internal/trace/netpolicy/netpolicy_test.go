package netpolicy

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
)

func end(namespace, app, address string) End {
	pod := &corev1.Pod{}
	pod.Namespace = namespace
	pod.Labels = map[string]string{"app": app, "pod-template-hash": "5d4f"}
	pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}
	labels := map[string]string{corev1.LabelMetadataName: namespace}
	return End{Address: netip.MustParseAddr(address), Pod: pod, NamespaceLabels: labels}
}

func TestDenials(t *testing.T) {
	t.Parallel()
	c := Connection{From: end("front", "ui", "10.244.0.5"), To: end("shop", "web", "10.244.1.5"),
		Protocol: facts.TCP, Port: 8080}
	const in, out = "policyTypes: [Ingress]", "policyTypes: [Egress]"
	const front = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: front}}"
	for _, test := range []struct {
		namespace, spec string
		denies          bool
	}{
		{"shop", in, true},
		{"shop", out, false},
		{"front", in, false},
		{"front", out, true},
		{"shop", in + ", podSelector: {matchLabels: {app: db}}", false},
		{"shop", in + ", ingress: [{}]", false},
		{"shop", in + ", ingress: [{from: [{podSelector: {}}]}]", true},
		{"shop", in + ", ingress: [{from: [{namespaceSelector: {}}]}]", false},
		{"shop", in + ", ingress: [{from: [{" + front + ", podSelector: {matchLabels: {app: ui}}}]}]", false},
		{"shop", in + ", ingress: [{from: [{" + front + ", podSelector: {matchLabels: {app: db}}}]}]", true},
		{"shop", in + ", ingress: [{from: [{ipBlock: {cidr: 10.244.0.0/16}}]}]", false},
		{"shop", in + ", ingress: [{from: [{ipBlock: {cidr: 10.244.0.0/16, except: [10.244.0.0/24]}}]}]", true},
		{"shop", in + ", ingress: [{ports: [{port: http}]}]", false},
		{"shop", in + ", ingress: [{ports: [{port: https}, {port: 80}, {port: 8080, protocol: UDP}]}]", true},
		{"front", out + ", egress: [{ports: [{port: 8000, endPort: 8080}]}]", false},
		{"front", out + ", egress: [{ports: [{protocol: TCP}], to: [{podSelector: {}}]}]", true},
	} {
		var policy networkingv1.NetworkPolicy
		policy.Namespace = test.namespace
		if err := yaml.UnmarshalStrict([]byte("{"+test.spec+"}"), &policy.Spec); err != nil {
			t.Fatal(err)
		}
		policies := []networkingv1.NetworkPolicy{policy}
		denials := c.Denials(policies)
		if (len(denials) > 0) != test.denies {
			t.Errorf("%s: %s: %d denials", test.namespace, test.spec, len(denials))
		}
		for _, denial := range denials {
			policies = append(policies, c.Allowing(denial))
		}
		other := c
		other.Port++
		if len(c.Denials(policies)) > 0 || test.denies && len(other.Denials(policies)) == 0 {
			t.Errorf("%s: %s: the new policy does not allow just this connection", test.namespace, test.spec)
		}
	}
}

func TestANewPolicyIsolatesNoFurtherPod(t *testing.T) {
	t.Parallel()
	c := Connection{From: end("shop", "ui", "10.244.0.5"), To: end("shop", "web", "10.244.1.5"),
		Protocol: facts.TCP, Port: 80}
	var policy networkingv1.NetworkPolicy
	policy.Namespace = "shop"
	policy.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	policy.Spec.PodSelector.MatchLabels = map[string]string{"pod-template-hash": "5d4f"}
	allowing := c.Allowing(c.Denials([]networkingv1.NetworkPolicy{policy})[0])
	if selects(&allowing.Spec.PodSelector, map[string]string{"app": "web"}) {
		t.Errorf("it selects %v", allowing.Spec.PodSelector)
	}
}
