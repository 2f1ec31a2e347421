package tracer

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

// object is a pointer to a type of the API.
type object[T any] interface {
	*T
	runtime.Object
}

// unreached is the outcome of every request without a client. It is never Absent, which would speak of the object.
func (t *tracer) unreached() facts.Outcome {
	return facts.Outcome{State: facts.Failed, Error: t.Host.Cluster.Access.Error}
}

func get[T any, P object[T]](ctx context.Context, t *tracer, ref apiserver.Ref) facts.Fact[T] {
	if t.Client == nil {
		return facts.Missing[T](t.unreached())
	}
	ctx, cancel := t.step(ctx)
	defer cancel()
	var value T
	err := t.Client.Get(ctx, ref, P(&value))
	return apiserver.FactOf(value, err)
}

func list[T any, P object[T]](
	ctx context.Context, t *tracer, ref apiserver.Ref, selector apiserver.Selector,
) facts.Fact[[]T] {
	return listAs[T, P](ctx, t, ref, selector, func(item P) T { return *item })
}

// listAs keeps only a part of each item.
func listAs[T any, P object[T]](
	ctx context.Context, t *tracer, ref apiserver.Ref, selector apiserver.Selector, trim func(P) T,
) facts.Fact[[]T] {
	if t.Client == nil {
		return facts.Missing[[]T](t.unreached())
	}
	ctx, cancel := t.step(ctx)
	defer cancel()
	var items []T
	err := apiserver.List(ctx, t.Client, ref, selector, func(item P) { items = append(items, trim(item)) })
	return apiserver.FactOf(items, err)
}

// readPolicies reads all that decides whether NetworkPolicies allow the connection, or none of it.
func (t *tracer) readPolicies(ctx context.Context) {
	names := []string{t.Source.Namespace}
	if t.Peer.Pod.OK() {
		names = slices.Compact(append(names, t.Peer.Pod.Value.Namespace))
	}
	var all []networkingv1.NetworkPolicy
	t.NamespaceLabels = map[string]map[string]string{}
	for _, name := range names {
		policies := list[networkingv1.NetworkPolicy](ctx, t, apiserver.NetworkPolicies(name), apiserver.Selector{})
		if !policies.OK() {
			t.Policies = policies
			return
		}
		namespace := get[corev1.Namespace](ctx, t, apiserver.Namespaces().Named(name))
		if !namespace.OK() {
			t.Policies.Outcome = namespace.Outcome
			return
		}
		all = append(all, policies.Value...)
		t.NamespaceLabels[name] = namespace.Value.Labels
	}
	t.Policies = facts.Known(all)
}

// readLayout reads which addresses are those of nodes, pods and Services.
func (t *tracer) readLayout(ctx context.Context) {
	t.Nodes = listAs(ctx, t, apiserver.Nodes(), apiserver.Selector{}, trimNode)
	if t.Nodes.State == facts.Denied { // a kubelet may still read its own
		own := get[corev1.Node](ctx, t, apiserver.Nodes().Named(t.Host.Node.Name))
		t.Nodes.Value = []corev1.Node{trimNode(&own.Value)}
	}
	config := get[corev1.ConfigMap](ctx, t, apiserver.ConfigMaps("kube-system").Named(facts.KubeadmConfigMap))
	settings := conf.Flatten("", []byte(config.Value.Data["ClusterConfiguration"]))
	t.PodSubnets = parsePrefixes(settings.Value("networking.podSubnet"))
	t.ServiceSubnets = parsePrefixes(settings.Value("networking.serviceSubnet"))
}

func trimNode(node *corev1.Node) corev1.Node {
	var kept corev1.Node
	kept.Name = node.Name
	kept.Spec.PodCIDRs = node.Spec.PodCIDRs
	kept.Status.Addresses = node.Status.Addresses
	return kept
}

func parsePrefixes(text string) []netip.Prefix {
	var prefixes []netip.Prefix
	for part := range strings.SplitSeq(text, ",") {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(part)); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	return prefixes
}
