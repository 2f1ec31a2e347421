package podnet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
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
	_ = json.Unmarshal([]byte(verbose["info"]), &info) // open says so if no way in is left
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
	request := &runtimeapi.PodSandboxStatusRequest{PodSandboxId: item.GetId()}
	reply, _ := service.PodSandboxStatus(ctx, request) // one that has just gone has no address
	status := reply.GetStatus()
	sandbox := Sandbox{
		ID:          item.GetId(),
		UID:         item.GetMetadata().GetUid(),
		Namespace:   item.GetMetadata().GetNamespace(),
		Name:        item.GetMetadata().GetName(),
		HostNetwork: status.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE,
		Handler:     item.GetRuntimeHandler(),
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

// Open opens the network namespace of a pod, for attempts at addresses.
func (s Sandbox) Open(ctx context.Context, service runtimeapi.RuntimeServiceClient) (*Namespace, error) {
	info := s.info(ctx, service)
	return info.open(info.Pid)
}

// Enter opens the network namespace of a pod, with the files by which it looks up names.
func Enter(ctx context.Context, service runtimeapi.RuntimeServiceClient, sandbox Sandbox, kubeletDir string) (*Namespace, error) {
	info := sandbox.info(ctx, service)
	// CRI-O may run no process for the sandbox at all.
	container := containerPid(ctx, service, sandbox)
	pid := cmp.Or(container, info.Pid)
	namespace, err := info.open(pid)
	if err != nil || pid == 0 {
		return namespace, err
	}
	namespace.files = &rootfs.FS{Root: fmt.Sprintf("/proc/%d/root", pid)}
	if container == 0 { // only a container has the pod's /etc/hosts
		namespace.hosts, _ = rootfs.FS{Root: kubeletDir}.Batch(1).Read(path.Join("/pods", sandbox.UID, "etc-hosts"))
	} else {
		namespace.hosts, _ = namespace.files.Batch(1).Read("/etc/hosts")
	}
	return namespace, nil
}

func (s Sandbox) info(ctx context.Context, service runtimeapi.RuntimeServiceClient) verboseInfo {
	request := &runtimeapi.PodSandboxStatusRequest{PodSandboxId: s.ID, Verbose: true}
	reply, _ := service.PodSandboxStatus(ctx, request) // one that has just gone has no way in
	if reply == nil || len(reply.GetInfo()) > 0 {
		return decodeInfo(reply.GetInfo())
	}
	// cri-dockerd says no more about a sandbox. To Docker it is a container, and as such it has a process.
	container, _ := service.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: s.ID, Verbose: true})
	return decodeInfo(container.GetInfo())
}

// open takes any process of the pod, or 0.
func (info verboseInfo) open(pid int) (*Namespace, error) {
	for _, namespace := range info.RuntimeSpec.Linux.Namespaces {
		if namespace.Type == "network" && namespace.Path != "" {
			return Open(namespace.Path)
		}
	}
	if pid == 0 {
		return nil, errors.New("the container runtime does not say where it is")
	}
	return Open(fmt.Sprintf("/proc/%d/ns/net", pid))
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
