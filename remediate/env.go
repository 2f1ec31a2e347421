package remediate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/etcd"
	"kdoctor/internal/facts"
	"kdoctor/internal/gather"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
	"kdoctor/remediate/internal/step"
)

// runProgram is the step.Runner of a real node.
func runProgram(ctx context.Context, argv ...string) ([]byte, error) {
	program := argv[0]
	if !filepath.IsAbs(program) {
		program = rootfs.FS{}.Which(program)
	}
	if program == "" {
		return nil, fmt.Errorf("%s is not installed", argv[0])
	}
	output, err := proc.Output(ctx, program, argv[1:]...)
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		err = errors.New(redact.Line(string(exit.Stderr) + " (" + exit.Error() + ")"))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", step.CommandLine(argv), err)
	}
	return output, nil
}

// liveEnv is the step.Env of a real node.
type liveEnv struct {
	options gather.Options
}

func (e liveEnv) APIServer(ctx context.Context, credentials apiserver.KubeconfigFlags) (*apiserver.Client, facts.Outcome) {
	options := e.options
	options.Credentials = credentials
	return gather.Connect(ctx, options)
}

func (liveEnv) Systemd(ctx context.Context) (step.Systemd, error) {
	conn, err := systemd.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

type criClient struct {
	runtimeapi.RuntimeServiceClient
	io.Closer
}

func (liveEnv) Runtime(socket string) (step.Runtime, error) {
	conn, err := cri.Dial(socket)
	if err != nil {
		return nil, err
	}
	return criClient{RuntimeServiceClient: runtimeapi.NewRuntimeServiceClient(conn), Closer: conn}, nil
}

func (e liveEnv) Etcd(ctx context.Context) step.Etcd {
	return etcd.NewClient(e.options.FS(), e.options.Dialer(), gather.NodeFiles(ctx, e.options))
}
