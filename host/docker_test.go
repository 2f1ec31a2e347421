package host

import (
	"context"
	"net"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
)

func TestDaemonJSONIsReadAsDockerDoes(t *testing.T) {
	for text, errorLine := range map[string]int{
		"":                          0,
		"\ufeff{}":                  0,
		"\xff\xfe{\x00}\x00":        0,
		"{\n\"debug\": true,\n}\n":  3,
		"{}\n{\"debug\": true}\n\n": 2,
	} {
		file := below(t, map[string]string{"/etc/docker/daemon.json": text}).dockerConfig(nil)
		if file.OK() != (errorLine == 0) || file.ErrorLine != errorLine {
			t.Errorf("%q: got %+v", text, file.Outcome)
		}
	}
}

func TestAnotherEngineIsNotTakenForTheUsualDocker(t *testing.T) {
	r := below(t, map[string]string{"/etc/docker/daemon.json": "{}"})
	for endpoint, isUsual := range map[string]bool{"unix:///var/run/docker.sock": true, "unix:///run/user/1000/docker.sock": false} {
		if file := r.dockerConfig(facts.Settings{{Name: "docker-endpoint", Value: endpoint}}); file.OK() != isUsual {
			t.Errorf("%s: got %+v", endpoint, file)
		}
	}
}

func TestEachDriversCgroupForPods(t *testing.T) {
	for path, want := range map[string]string{
		"/sys/fs/cgroup/kubepods.slice/x":  "systemd",
		"/sys/fs/cgroup/memory/kubepods/x": "cgroupfs",
	} {
		if got := below(t, map[string]string{path: ""}).podCgroups(); len(got) != 1 || got[0] != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}

// statusServer says how it is, and fails every other call.
type statusServer struct{ versionServer }

func (*statusServer) Status(context.Context, *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	return &runtimeapi.StatusResponse{}, nil
}

func TestCRIDockerdThatCanListNothingDoesNotRespond(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(server, &statusServer{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	for kind, want := range map[string]facts.State{facts.CRIDockerd: facts.Failed, facts.Containerd: facts.OK} {
		runtime := facts.Runtime{Kind: kind, Socket: socket}
		below(t, nil).askCRI(t.Context(), &runtime)
		if runtime.CRI.State != want {
			t.Errorf("%s: got %+v", kind, runtime.CRI.Outcome)
		}
	}
}
