package tracer

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/podnet"
)

func (t *tracer) listSandboxes(ctx context.Context) {
	ctx, cancel := t.step(ctx)
	defer cancel()
	var err error
	t.sandboxes, err = podnet.Sandboxes(ctx, t.runtime)
	t.Running = cri.OutcomeOf(err)
}

func (t *tracer) sandbox(namespace, name string) (podnet.Sandbox, bool) {
	for _, sandbox := range t.sandboxes {
		if sandbox.Namespace == namespace && sandbox.Name == name {
			return sandbox, true
		}
	}
	return podnet.Sandbox{}, false
}

// findPod asks both the runtime and the API, since either may not answer.
func (t *tracer) findPod(ctx context.Context, namespace, name string) facts.TracePod {
	pod := facts.TracePod{Namespace: namespace, Name: name}
	pod.Object = get[corev1.Pod](ctx, t, apiserver.Pods(namespace).Named(name))
	pod.Object.Value = trimPod(&pod.Object.Value)
	if sandbox, found := t.sandbox(namespace, name); found {
		pod.Local = true
		pod.Handler = sandbox.Handler
		pod.HostNetwork = sandbox.HostNetwork
		pod.Addresses = sandbox.Addresses
	}
	pod.HostNetwork = pod.HostNetwork || pod.Object.Value.Spec.HostNetwork
	if len(pod.Addresses) == 0 && !hasExited(&pod.Object.Value) {
		for _, ip := range pod.Object.Value.Status.PodIPs {
			pod.Addresses = append(pod.Addresses, parseAddresses(ip.IP)...)
		}
	}
	return pod
}

// hasExited pods still show an address, which may be another's by now.
func hasExited(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// trimPod keeps no command and no environment, which may hold secrets.
func trimPod(pod *corev1.Pod) corev1.Pod {
	kept := corev1.Pod{
		ObjectMeta: apiserver.TrimMeta(&pod.ObjectMeta),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		trimmed := corev1.Container{Name: container.Name, Ports: container.Ports}
		kept.Spec.Containers = append(kept.Spec.Containers, trimmed)
	}
	return kept
}

// podAt returns the pod that has an address to itself.
func (t *tracer) podAt(ctx context.Context, addr netip.Addr) facts.Fact[facts.TracePod] {
	for _, sandbox := range t.sandboxes {
		if slices.Contains(sandbox.Addresses, addr) {
			return facts.Known(t.findPod(ctx, sandbox.Namespace, sandbox.Name))
		}
	}
	pods := list[corev1.Pod](ctx, t, apiserver.Pods(""), apiserver.Selector{Fields: "status.podIP=" + addr.String()})
	if !pods.OK() {
		return facts.Missing[facts.TracePod](pods.Outcome)
	}
	for i := range pods.Value {
		if pod := &pods.Value[i]; !pod.Spec.HostNetwork && !hasExited(pod) {
			return facts.Known(t.findPod(ctx, pod.Namespace, pod.Name))
		}
	}
	// The selector sees only a pod's first address.
	if len(t.Source.Addresses) == 0 || t.Source.Addresses[0].Is4() != addr.Is4() {
		return facts.Fact[facts.TracePod]{}
	}
	return facts.Missing[facts.TracePod](facts.Outcome{State: facts.Absent})
}

// enter opens the network namespace of a pod on this node, or returns nil.
func (t *tracer) enter(ctx context.Context, pod *facts.TracePod) *podnet.Namespace {
	sandbox, found := t.sandbox(pod.Namespace, pod.Name)
	if !found || pod.HasOwnKernel() {
		return nil
	}
	ctx, cancel := t.step(ctx)
	defer cancel()
	namespace, err := podnet.Enter(ctx, t.runtime, sandbox, t.Host.Node.Kubelet.Settings.Value("root-dir"))
	if err != nil {
		pod.Entered = facts.Outcome{State: facts.Failed, Error: redact.Line(err.Error())}
		return nil
	}
	pod.Entered.State = facts.OK
	pod.Path = namespace.Path()
	return namespace
}

// readInside reads a pod's own routes and rules, which a sidecar or a VPN client may have added to.
func (t *tracer) readInside(ctx context.Context, pod *facts.TracePod) {
	if pod.Entered.OK() && !pod.HostNetwork {
		pod.Network, pod.Firewall = t.readNetwork(ctx, pod.Path)
	}
}

func parseAddresses(texts ...string) []netip.Addr {
	var addresses []netip.Addr
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, addr.Unmap())
		}
	}
	return addresses
}
