package cluster

import (
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/facts"
)

func TestWhichWritesAWebhookIntercepts(t *testing.T) {
	writes := knownWrites()
	for i := range writes {
		writes[i].namespaceLabels = labels.Set{"name": writes[i].ref.Namespace}
	}
	optIn := &metav1.LabelSelector{MatchLabels: map[string]string{"inject": "yes"}}
	notSystem := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "name", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"kube-system"}},
	}}
	for name, test := range map[string]struct {
		resource            string
		namespaces, objects *metav1.LabelSelector
		want                []facts.Write
	}{
		"pods":                   {resource: "pods", want: []facts.Write{facts.SystemPodWrite, facts.UserPodWrite}},
		"a subresource":          {resource: "pods/exec"},
		"every status":           {resource: "*/status", want: []facts.Write{facts.NodeStatusWrite}},
		"pods that opt in":       {resource: "pods", objects: optIn},
		"pods outside of system": {resource: "pods", namespaces: notSystem, want: []facts.Write{facts.UserPodWrite}},
		"a namespaceSelector does not exempt nodes": {
			resource: "*", namespaces: optIn, want: []facts.Write{facts.NodeUpdateWrite, facts.RegistrationWrite},
		},
	} {
		var webhook configuredWebhook
		webhook.NamespaceSelector, webhook.ObjectSelector = test.namespaces, test.objects
		webhook.Rules = []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.OperationAll},
			Rule: admissionv1.Rule{
				APIGroups:   []string{"*"},
				APIVersions: []string{"*"},
				Resources:   []string{test.resource},
			},
		}}
		if got := webhookOf(webhook, writes).Intercepts; !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestOnlyTheHostOfAWebhooksURLIsKept(t *testing.T) {
	var webhook configuredWebhook
	webhook.ClientConfig.URL = new("https://hooks.example:8443/t0ken")
	if host := webhookOf(webhook, nil).Host; host != "hooks.example:8443" {
		t.Errorf("got %q", host)
	}
}

func TestWhatARefusalNames(t *testing.T) {
	for message, want := range map[string]string{
		`pods "a" is forbidden: failed quota: compute: must specify limits.cpu for: c`:       "ResourceQuota shop/compute",
		`pods "a" is forbidden: status unknown for quota: compute, resources: pods`:          "ResourceQuota shop/compute",
		`pods "a" is forbidden: memory max limit to request ratio per Container is 2, but 4`: "LimitRange shop/",
		`pods "a" is forbidden: pod rejected: RuntimeClass "kata" not found`:                 "RuntimeClass /kata",
		`admission webhook "v.example" denied the request: violates PodSecurity`:             "webhook /v.example",
		`Pod "a" is invalid: spec.containers[0].image: Required value`:                       " /",
	} {
		if got := gateIn(message, "shop").Object.String(); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}
