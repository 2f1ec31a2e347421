package podnet

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/task"
)

// maxCandidates bounds the pods that are looked at in search of one with a network of its own.
const maxCandidates = 12

// ordinary lists the running pods that share the node's kernel, and may have a network of their own.
func ordinary(ctx context.Context, service runtimeapi.RuntimeServiceClient) ([]*runtimeapi.PodSandbox, error) {
	items, err := running(ctx, service)
	return slices.DeleteFunc(items, func(item *runtimeapi.PodSandbox) bool {
		// These two are on the host's network, and asking about each costs time.
		isStatic := item.GetAnnotations()["kubernetes.io/config.source"] == "file"
		isProxy := item.GetLabels()["k8s-app"] == "kube-proxy"
		return isStatic || isProxy || !slices.Contains([]string{"", "runc", "crun"}, item.GetRuntimeHandler())
	}), err
}

// Addressed returns those of these pods that have an address of their own, as far as the runtime tells before ctx ends.
func Addressed(ctx context.Context, service runtimeapi.RuntimeServiceClient) []Sandbox {
	items, _ := ordinary(ctx, service) // Borrow reports that error
	sandboxes := task.Map(items, func(item *runtimeapi.PodSandbox) Sandbox { return describe(ctx, service, item) })
	return slices.DeleteFunc(sandboxes, func(sandbox Sandbox) bool { return len(sandbox.Addresses) == 0 })
}

// Borrow opens the network namespace of some running pod, or returns nil. It prefers kdoctor's own, then the system's,
// which rarely have a NetworkPolicy or a sidecar, and then the oldest, which is the least likely to go.
func Borrow(ctx context.Context, service runtimeapi.RuntimeServiceClient) (Sandbox, *Namespace, error) {
	items, err := ordinary(ctx, service)
	if err != nil {
		return Sandbox{}, nil, err
	}
	rank := func(item *runtimeapi.PodSandbox) int {
		switch {
		case item.GetLabels()[facts.TestPodLabel] != "":
			return 0
		case item.GetMetadata().GetNamespace() == "kube-system":
			return 1
		}
		return 2
	}
	slices.SortFunc(items, func(a, b *runtimeapi.PodSandbox) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.GetCreatedAt(), b.GetCreatedAt()))
	})
	for _, item := range items[:min(len(items), maxCandidates)] {
		sandbox := describe(ctx, service, item)
		if len(sandbox.Addresses) == 0 {
			continue
		}
		if namespace, err := sandbox.Open(ctx, service); err == nil {
			return sandbox, namespace, nil
		}
	}
	return Sandbox{}, nil, ctx.Err()
}

// HasEnded reports whether the runtime says that a pod is gone, so that a failure may have been its own end.
func HasEnded(ctx context.Context, service runtimeapi.RuntimeServiceClient, sandbox Sandbox) bool {
	reply, err := service.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.ID})
	return status.Code(err) == codes.NotFound || err == nil && reply.GetStatus().GetState() != runtimeapi.PodSandboxState_SANDBOX_READY
}
