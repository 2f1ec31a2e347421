package podnet

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// criDockerd has no verbose status of a sandbox, but has one of the container with the same ID.
type criDockerd struct {
	runtimeapi.RuntimeServiceClient
}

func (criDockerd) PodSandboxStatus(
	context.Context, *runtimeapi.PodSandboxStatusRequest, ...grpc.CallOption,
) (*runtimeapi.PodSandboxStatusResponse, error) {
	return &runtimeapi.PodSandboxStatusResponse{}, nil
}

func (criDockerd) ContainerStatus(
	_ context.Context, request *runtimeapi.ContainerStatusRequest, _ ...grpc.CallOption,
) (*runtimeapi.ContainerStatusResponse, error) {
	info := map[string]string{"abc": `{"pid": 42}`}[request.GetContainerId()]
	return &runtimeapi.ContainerStatusResponse{Info: map[string]string{"info": info}}, nil
}

func TestASandboxOfDockerIsFoundAsAContainer(t *testing.T) {
	if info := (Sandbox{ID: "abc"}).info(t.Context(), criDockerd{}); info.Pid != 42 {
		t.Errorf("got %+v", info)
	}
}
