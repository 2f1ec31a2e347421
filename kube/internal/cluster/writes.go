package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
)

// answerTimeout bounds what waits for a webhook or a pod. The API server would wait longer than kdoctor has.
const answerTimeout = 1500 * time.Millisecond

// write is a request as a webhook's rules and selectors see it.
type write struct {
	name            facts.Write
	operation       admissionv1.OperationType
	ref             apiserver.Ref
	subresource     string
	namespaceLabels labels.Set
}

func knownWrites() []write {
	const create, update = admissionv1.Create, admissionv1.Update
	return []write{
		{name: facts.SystemPodWrite, operation: create, ref: apiserver.Pods(metav1.NamespaceSystem)},
		{name: facts.LeaderLeaseWrite, operation: update, ref: apiserver.Leases(metav1.NamespaceSystem)},
		{name: facts.NodeLeaseWrite, operation: update, ref: apiserver.Leases(corev1.NamespaceNodeLease)},
		{name: facts.NodeStatusWrite, operation: update, ref: apiserver.Nodes(), subresource: "status"},
		{name: facts.NodeUpdateWrite, operation: update, ref: apiserver.Nodes()},
		{name: facts.RegistrationWrite, operation: create, ref: apiserver.Nodes()},
		{name: facts.UserPodWrite, operation: create, ref: apiserver.Pods(metav1.NamespaceDefault)},
	}
}

// writesFor returns the writes that the rules of some webhook match, with the labels of their namespaces.
func (r *reader) writesFor(ctx context.Context, webhooks []configuredWebhook) []write {
	writes := slices.DeleteFunc(knownWrites(), func(w write) bool {
		return !slices.ContainsFunc(webhooks, func(webhook configuredWebhook) bool {
			return slices.ContainsFunc(webhook.Rules, w.matches)
		})
	})
	return task.Map(writes, func(w write) write {
		var namespace corev1.Namespace
		name := w.ref.Namespace
		if name != "" && r.client.GetCached(ctx, apiserver.Namespaces().Named(name), &namespace) == nil {
			w.namespaceLabels = namespace.Labels
		}
		return w
	})
}

// isInterceptedBy is false if the labels that would tell could not be read.
func (w write) isInterceptedBy(webhook configuredWebhook) bool {
	inNamespace := w.ref.Namespace == "" || selects(webhook.NamespaceSelector, w.namespaceLabels)
	return inNamespace && selects(webhook.ObjectSelector, labels.Set{}) && slices.ContainsFunc(webhook.Rules, w.matches)
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && (parsed.Empty() || set != nil && parsed.Matches(set))
}

// matches follows the API server's matcher of rules. "*" is every resource, and "*/*" their subresources too.
func (w write) matches(rule admissionv1.RuleWithOperations) bool {
	scope := admissionv1.NamespacedScope
	if w.ref.Namespace == "" {
		scope = admissionv1.ClusterScope
	}
	hasResource := slices.ContainsFunc(rule.Resources, func(pattern string) bool {
		resource, subresource, _ := strings.Cut(pattern, "/")
		return includes(w.ref.Resource.Resource, resource) && includes(w.subresource, subresource)
	})
	return hasResource &&
		includes(w.operation, rule.Operations...) &&
		includes(w.ref.Resource.Group, rule.APIGroups...) &&
		includes(w.ref.Resource.Version, rule.APIVersions...) &&
		(rule.Scope == nil || includes(scope, *rule.Scope))
}

func includes[T ~string](value T, patterns ...T) bool {
	return slices.Contains(patterns, value) || slices.Contains(patterns, "*")
}

// dryRuns tries the writes that a fail-closed webhook intercepts, and so none in a cluster without one.
func (r *reader) dryRuns(ctx context.Context) []facts.DryRun {
	writes := slices.DeleteFunc(knownWrites(), func(w write) bool {
		return !slices.ContainsFunc(r.webhooks().Value, func(webhook facts.Webhook) bool {
			return !webhook.FailsOpen && slices.Contains(webhook.Intercepts, w.name)
		})
	})
	if len(writes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	results := make([]facts.DryRun, len(writes))
	var group task.Group
	for i, w := range writes {
		group.Go(func() { results[i] = facts.DryRun{Write: w.name, Outcome: r.try(ctx, w)} })
	}
	group.Wait()
	return results
}

func (r *reader) try(ctx context.Context, w write) facts.Outcome {
	meta := metav1.ObjectMeta{GenerateName: "kdoctor-dry-run-"}
	switch w.name {
	case facts.SystemPodWrite, facts.UserPodWrite:
		return r.client.TryCreate(ctx, w.ref, &corev1.Pod{ObjectMeta: meta, Spec: harmlessPod()})
	case facts.RegistrationWrite:
		return r.client.TryCreate(ctx, w.ref, &corev1.Node{ObjectMeta: meta})
	case facts.LeaderLeaseWrite:
		return r.client.TryUpdate(ctx, w.ref.Named(facts.ControllerManager), "")
	default:
		return r.tryOnAnyNode(ctx, w)
	}
}

// tryOnAnyNode updates a Node, or its Lease, which has the same name.
func (r *reader) tryOnAnyNode(ctx context.Context, w write) facts.Outcome {
	var name string
	keep := func(node *corev1.Node) { name = node.Name }
	err := apiserver.ListSome(ctx, r.client, apiserver.Nodes(), apiserver.Selector{}, 1, keep)
	if err != nil || name == "" {
		return facts.Outcome{}
	}
	return r.client.TryUpdate(ctx, w.ref.Named(name), w.subresource)
}

// harmlessPod meets the restricted Pod Security level, which is checked before validating webhooks are called.
func harmlessPod() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name:  "pause",
		Image: "registry.k8s.io/pause:3.10",
		SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}}}
}
