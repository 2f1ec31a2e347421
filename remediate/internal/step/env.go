package step

import (
	"context"
	"io"

	"github.com/coreos/go-systemd/v22/dbus"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// Runner runs one of the node's programs, which it finds by name, and returns its standard output.
type Runner func(ctx context.Context, argv ...string) ([]byte, error)

// Env connects to the daemons that steps talk to.
type Env interface {
	// APIServer returns a client, or nil and the reason why there is none.
	APIServer(context.Context, apiserver.KubeconfigFlags) (*apiserver.Client, facts.Outcome)
	Systemd(context.Context) (Systemd, error)
	Runtime(socket string) (Runtime, error)
	// Etcd returns a client for this node's member, as the manifests describe it now.
	Etcd(context.Context) Etcd
}

// Systemd is the part of go-systemd's connection that fixes use.
type Systemd interface {
	EnableUnitFilesContext(ctx context.Context, units []string, runtime, force bool) (bool, []dbus.EnableUnitFileChange, error)
	DisableUnitFilesContext(ctx context.Context, units []string, runtime bool) ([]dbus.DisableUnitFileChange, error)
	MaskUnitFilesContext(ctx context.Context, units []string, runtime, force bool) ([]dbus.MaskUnitFileChange, error)
	UnmaskUnitFilesContext(ctx context.Context, units []string, runtime bool) ([]dbus.UnmaskUnitFileChange, error)
	GetUnitPropertiesContext(ctx context.Context, unit string) (map[string]any, error)
	ReloadContext(ctx context.Context) error
	ResetFailedUnitContext(ctx context.Context, unit string) error
	RestartUnitContext(ctx context.Context, unit, mode string, result chan<- string) (int, error)
	StopUnitContext(ctx context.Context, unit, mode string, result chan<- string) (int, error)
	Close()
}

// Runtime is the part of CRI that fixes use.
type Runtime interface {
	Status(context.Context, *runtimeapi.StatusRequest, ...grpc.CallOption) (*runtimeapi.StatusResponse, error)
	ListContainers(context.Context, *runtimeapi.ListContainersRequest, ...grpc.CallOption) (*runtimeapi.ListContainersResponse, error)
	StopContainer(context.Context, *runtimeapi.StopContainerRequest, ...grpc.CallOption) (*runtimeapi.StopContainerResponse, error)
	Close() error
}

// Etcd is the part of etcd's API that steps use.
type Etcd interface {
	Members(context.Context) facts.Fact[[]facts.EtcdMember]
	UpdatePeerURL(ctx context.Context, member uint64, peerURL string) error
	Snapshot(context.Context, io.Writer) error
	Close()
}
