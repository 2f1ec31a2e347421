package podnet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

// Sandbox is a running pod of this node.
type Sandbox struct {
	ID, UID         string
	Namespace, Name string
	Addresses       []netip.Addr // none with HostNetwork
	HostNetwork     bool
	Handler         string // its runtime, such as kata; "" for the default

	info verboseInfo
}

// verboseInfo is the part of a verbose status that containerd and CRI-O have in common.
type verboseInfo struct {
	Pid         int
	RuntimeSpec struct {
		Linux struct {
			Namespaces []struct{ Type, Path string }
		}
	}
}

func decodeInfo(verbose map[string]string) verboseInfo {
	var info verboseInfo
	_ = json.Unmarshal([]byte(verbose["info"]), &info) // Enter says so if no way in is left
	return info
}

func running(ctx context.Context, service runtimeapi.RuntimeServiceClient) ([]*runtimeapi.PodSandbox, error) {
	ready := &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}
	request := &runtimeapi.ListPodSandboxRequest{Filter: &runtimeapi.PodSandboxFilter{State: ready}}
	list, err := service.ListPodSandbox(ctx, request)
	return list.GetItems(), err
}

// Sandboxes lists the running pods, newest first.
func Sandboxes(ctx context.Context, service runtimeapi.RuntimeServiceClient) ([]Sandbox, error) {
	items, err := running(ctx, service)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(items, func(a, b *runtimeapi.PodSandbox) int {
		return cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt())
	})
	sandboxes := task.Map(items, func(item *runtimeapi.PodSandbox) Sandbox { return describe(ctx, service, item) })
	return sandboxes, ctx.Err()
}

func describe(ctx context.Context, service runtimeapi.RuntimeServiceClient, item *runtimeapi.PodSandbox) Sandbox {
	request := &runtimeapi.PodSandboxStatusRequest{PodSandboxId: item.GetId(), Verbose: true}
	reply, _ := service.PodSandboxStatus(ctx, request) // one that has just gone has no address and no way in
	status := reply.GetStatus()
	sandbox := Sandbox{
		ID:          item.GetId(),
		UID:         item.GetMetadata().GetUid(),
		Namespace:   item.GetMetadata().GetNamespace(),
		Name:        item.GetMetadata().GetName(),
		HostNetwork: status.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE,
		Handler:     item.GetRuntimeHandler(),
		info:        decodeInfo(reply.GetInfo()),
	}
	addresses := []string{status.GetNetwork().GetIp()}
	for _, additional := range status.GetNetwork().GetAdditionalIps() {
		addresses = append(addresses, additional.GetIp())
	}
	for _, text := range addresses {
		if addr, err := netip.ParseAddr(text); err == nil && !sandbox.HostNetwork {
			sandbox.Addresses = append(sandbox.Addresses, addr)
		}
	}
	return sandbox
}

// Enter opens the network namespace of a pod.
func Enter(ctx context.Context, service runtimeapi.RuntimeServiceClient, sandbox Sandbox) (*Namespace, error) {
	// Only a container has the pod's /etc/hosts, and CRI-O may run no process for the sandbox at all.
	pid := cmp.Or(containerPid(ctx, service, sandbox), sandbox.info.Pid)
	path := sandbox.networkPath(pid)
	if path == "" {
		return nil, errors.New("the container runtime does not say where it is")
	}
	namespace, err := Open(path)
	if err == nil && pid != 0 {
		namespace.files = &rootfs.FS{Root: fmt.Sprintf("/proc/%d/root", pid)}
	}
	return namespace, err
}

// networkPath returns the file of the pod's network namespace, or "". pid is that of any of its processes, or 0.
func (s Sandbox) networkPath(pid int) string {
	for _, namespace := range s.info.RuntimeSpec.Linux.Namespaces {
		if namespace.Type == "network" && namespace.Path != "" {
			return namespace.Path
		}
	}
	if pid == 0 {
		return ""
	}
	return fmt.Sprintf("/proc/%d/ns/net", pid)
}

// containerPid returns the process of a running container, or 0.
func containerPid(ctx context.Context, service runtimeapi.RuntimeServiceClient, sandbox Sandbox) int {
	running := &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}
	filter := &runtimeapi.ContainerFilter{PodSandboxId: sandbox.ID, State: running}
	list, _ := service.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
	for _, container := range list.GetContainers() {
		request := &runtimeapi.ContainerStatusRequest{ContainerId: container.GetId(), Verbose: true}
		reply, _ := service.ContainerStatus(ctx, request) // it may have exited since it was listed
		if pid := decodeInfo(reply.GetInfo()).Pid; pid != 0 {
			return pid
		}
	}
	return 0
}
