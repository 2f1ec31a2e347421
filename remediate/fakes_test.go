package remediate

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/gather"
	"kdoctor/remediate/internal/step"
)

// fakeNode is a temporary root with fake daemons. Every test takes its Options from one, so that
// none can touch the machine that runs the tests.
type fakeNode struct {
	root     string
	stateDir string
	collect  func() *facts.Snapshot
	run      step.Runner
	ui       fakeUI
	systemd  fakeSystemd
	runtime  fakeRuntime
	etcd     fakeEtcd

	verifyTimeout time.Duration

	api         *apiserver.Client // nil while the API server is down
	credentials apiserver.KubeconfigFlags
}

func newFakeNode(t *testing.T) *fakeNode {
	return &fakeNode{
		root:     t.TempDir(),
		stateDir: t.TempDir(),
		collect:  func() *facts.Snapshot { return &facts.Snapshot{} },
		run: func(_ context.Context, argv ...string) ([]byte, error) {
			t.Errorf("unexpected command: %q", argv)
			return nil, fs.ErrNotExist
		},
		systemd: fakeSystemd{enabled: map[string]string{}, active: map[string]string{}},
	}
}

func (n *fakeNode) options() Options {
	return Options{
		Gather:   gather.Options{Root: n.root},
		UI:       &n.ui,
		StateDir: n.stateDir,
		Collect:  func(context.Context) *facts.Snapshot { return n.collect() },
		Run:      n.run,
		Env:      n,

		VerifyTimeout: n.verifyTimeout,
		pollInterval:  time.Nanosecond,
	}
}

func (n *fakeNode) APIServer(_ context.Context, credentials apiserver.KubeconfigFlags) (*apiserver.Client, facts.Outcome) {
	n.credentials = credentials
	return n.api, facts.Outcome{}
}

func (n *fakeNode) Systemd(context.Context) (step.Systemd, error) { return &n.systemd, nil }
func (n *fakeNode) Runtime(string) (step.Runtime, error)          { return &n.runtime, nil }
func (n *fakeNode) Etcd(context.Context) step.Etcd                { return &n.etcd }

func (n *fakeNode) write(t fataler, path, text string, mode fs.FileMode) {
	must(t, os.MkdirAll(filepath.Dir(n.root+path), 0o755))
	must(t, os.WriteFile(n.root+path, []byte(text), mode))
}

func (n *fakeNode) read(path string) string {
	data, _ := os.ReadFile(n.root + path)
	return string(data)
}

// tree returns the mode, link target and content of everything below the root.
func (n *fakeNode) tree(t fataler) map[string]string {
	found := map[string]string{}
	must(t, filepath.WalkDir(n.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		link, _ := os.Readlink(path)
		var data []byte
		if info.Mode().IsRegular() {
			data, err = os.ReadFile(path)
		}
		found[strings.TrimPrefix(path, n.root)] = fmt.Sprintf("%v %s %q", info.Mode(), link, data)
		return err
	}))
	return found
}

// fataler is a testing.T or a rapid.T.
type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeUI approves every plan.
type fakeUI struct {
	onStep func()
}

func (*fakeUI) Approve(context.Context, *fix.Plan) error { return nil }
func (*fakeUI) Waiting(string)                           {}

func (ui *fakeUI) Doing(string) {
	if ui.onStep != nil {
		ui.onStep()
	}
}

// fakeSystemd keeps what systemctl is-enabled and is-active would print for each unit.
type fakeSystemd struct {
	enabled    map[string]string
	active     map[string]string
	restarted  []string
	requiredBy map[string][]string
	onRestart  func(unit string) (result string)
}

func (s *fakeSystemd) GetUnitPropertiesContext(_ context.Context, unit string) (map[string]any, error) {
	return map[string]any{
		"ActiveState":          s.active[unit],
		"ActiveEnterTimestamp": uint64(time.Now().Add(time.Second).UnixMicro()),
		"RequiredBy":           s.requiredBy[unit],
	}, nil
}

func (s *fakeSystemd) EnableUnitFilesContext(_ context.Context, units []string, _, _ bool) (bool, []dbus.EnableUnitFileChange, error) {
	s.enabled[units[0]] = "enabled"
	return true, nil, nil
}

func (s *fakeSystemd) DisableUnitFilesContext(_ context.Context, units []string, _ bool) ([]dbus.DisableUnitFileChange, error) {
	s.enabled[units[0]] = "disabled"
	return nil, nil
}

func (s *fakeSystemd) MaskUnitFilesContext(_ context.Context, units []string, _, _ bool) ([]dbus.MaskUnitFileChange, error) {
	s.enabled[units[0]] = "masked"
	return nil, nil
}

func (s *fakeSystemd) UnmaskUnitFilesContext(_ context.Context, units []string, _ bool) ([]dbus.UnmaskUnitFileChange, error) {
	s.enabled[units[0]] = "disabled"
	return nil, nil
}

func (s *fakeSystemd) RestartUnitContext(_ context.Context, unit, _ string, result chan<- string) (int, error) {
	s.active[unit] = "active"
	s.restarted = append(s.restarted, unit)
	if s.onRestart != nil {
		result <- s.onRestart(unit)
	} else {
		result <- "done"
	}
	return 0, nil
}

func (s *fakeSystemd) StopUnitContext(_ context.Context, unit, _ string, result chan<- string) (int, error) {
	s.active[unit] = "inactive"
	result <- "done"
	return 0, nil
}

func (*fakeSystemd) ReloadContext(context.Context) error                  { return nil }
func (*fakeSystemd) ResetFailedUnitContext(context.Context, string) error { return nil }
func (*fakeSystemd) Close()                                               {}

// fakeRuntime runs one container for every pod, under the pod's name.
type fakeRuntime struct {
	err     error
	stopped []string
	config  string // of its verbose status
}

func (r *fakeRuntime) Status(context.Context, *runtimeapi.StatusRequest, ...grpc.CallOption) (*runtimeapi.StatusResponse, error) {
	return &runtimeapi.StatusResponse{Info: map[string]string{"config": r.config}}, r.err
}

func (r *fakeRuntime) ListContainers(
	_ context.Context, request *runtimeapi.ListContainersRequest, _ ...grpc.CallOption,
) (*runtimeapi.ListContainersResponse, error) {
	pod := request.GetFilter().GetLabelSelector()["io.kubernetes.pod.name"]
	return &runtimeapi.ListContainersResponse{Containers: []*runtimeapi.Container{{Id: pod}}}, r.err
}

func (r *fakeRuntime) StopContainer(
	_ context.Context, request *runtimeapi.StopContainerRequest, _ ...grpc.CallOption,
) (*runtimeapi.StopContainerResponse, error) {
	r.stopped = append(r.stopped, request.GetContainerId())
	return &runtimeapi.StopContainerResponse{}, nil
}

func (*fakeRuntime) Close() error { return nil }

type fakeEtcd struct {
	members []facts.EtcdMember
}

func (e *fakeEtcd) Members(context.Context) facts.Fact[[]facts.EtcdMember] {
	return facts.Known(slices.Clone(e.members))
}

func (e *fakeEtcd) UpdatePeerURL(_ context.Context, id uint64, peerURL string) error {
	for i := range e.members {
		if e.members[i].ID == id {
			e.members[i].PeerURL = peerURL
		}
	}
	return nil
}

func (*fakeEtcd) Snapshot(context.Context, io.Writer) error { return nil }
func (*fakeEtcd) Close()                                    {}
