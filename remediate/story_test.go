package remediate

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/fix"
	"kdoctor/internal/fixtures"
)

const (
	healthyControlPlane = "healthy"
	healthyWorker       = "healthy-2"

	forwarding     = "/proc/sys/net/ipv4/ip_forward"
	containerdTOML = "/etc/containerd/config.toml"
	tomlBefore     = "version = 2\n"
	runcOptions    = `[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]` + "\n"
)

// story is a fake node that looks like a recorded snapshot, changed by each of its scenes in turn.
type story struct {
	*fakeNode
	t      *testing.T
	scenes []func(*facts.Snapshot)
	looks  int
	named  []string               // the opt-in fixes that fixAll adds
	dump   func() (string, error) // what containerd config dump does
}

func newStory(t *testing.T, recorded string) *story {
	s := &story{fakeNode: newFakeNode(t), t: t}
	s.verifyTimeout = time.Minute // no test waits for it; those that need it to pass set it to 0
	s.systemd.active = map[string]string{"containerd.service": "active", "kubelet.service": "active"}
	s.write(t, containerdTOML, tomlBefore, 0o644)
	s.dump = func() (string, error) { return s.read(containerdTOML), nil }
	s.run = func(_ context.Context, argv ...string) ([]byte, error) {
		switch argv[len(argv)-1] {
		case "default":
			return []byte(tomlBefore), nil
		case "dump":
			text, err := s.dump()
			return []byte(text), err
		}
		return nil, fs.ErrNotExist
	}
	s.collect = func() *facts.Snapshot {
		s.looks++
		snapshot := fixtures.Snapshot(t, recorded)
		for _, scene := range s.scenes {
			scene(snapshot)
		}
		return snapshot
	}
	return s
}

func (s *story) scene(change func(*facts.Snapshot)) { s.scenes = append(s.scenes, change) }

// withoutLocalhost is a warning that lasts until /etc/hosts is repaired.
func (s *story) withoutLocalhost() {
	s.write(s.t, "/etc/hosts", "", 0o644)
	s.scene(func(snapshot *facts.Snapshot) {
		if !strings.Contains(s.read("/etc/hosts"), "localhost") {
			snapshot.Node.Resolver.Hosts.Value = nil
		}
	})
}

// withoutForwarding is a failure that lasts until the sysctl is written.
func (s *story) withoutForwarding() {
	s.write(s.t, forwarding, "0\n", 0o644)
	s.scene(func(snapshot *facts.Snapshot) {
		sysctl := snapshot.Node.Kernel.Sysctls["net.ipv4.ip_forward"]
		sysctl.Live.Value = strings.TrimSpace(s.read(forwarding))
		snapshot.Node.Kernel.Sysctls["net.ipv4.ip_forward"] = sysctl
	})
}

// withCgroupfs is a failure whose repair restarts containerd.
func (s *story) withCgroupfs() {
	s.scene(func(snapshot *facts.Snapshot) {
		if runtime := &snapshot.Node.Runtime; !strings.Contains(s.read(containerdTOML), facts.SystemdCgroup) {
			runtime.CRI.Value.CgroupDriver = "cgroupfs"
			runtime.Config.Settings = append(runtime.Config.Settings, facts.Setting{Name: facts.SystemdCgroup, Value: "false"})
		}
	})
}

// withProxy is a warning whose fix restarts containerd.
func (s *story) withProxy() {
	s.named = append(s.named, "runtime.proxy")
	s.scene(func(snapshot *facts.Snapshot) {
		snapshot.Node.Runtime.Proxy.Value.HTTPS = "http://192.0.2.1:3128"
		if s.hasProxyFix() {
			snapshot.Node.Runtime.Proxy.Value.NoProxy = "*"
		}
	})
}

func (s *story) hasProxyFix() bool {
	return s.read("/etc/systemd/system/containerd.service.d/kdoctor-no-proxy.env") != ""
}

func (s *story) link(target, path string) {
	must(s.t, os.MkdirAll(filepath.Dir(s.root+path), 0o755))
	must(s.t, os.Symlink(target, s.root+path))
}

func (s *story) fix(request fix.Request) (*fix.Outcome, error) {
	return Fix(s.t.Context(), s.options(), request)
}

func (s *story) fixAll() (*fix.Outcome, error) { return s.fix(fix.Request{All: true, Names: s.named}) }

// expectRefusal runs fix --all, which must change nothing and say why.
func (s *story) expectRefusal(reason string) {
	s.t.Helper()
	before := s.tree(s.t)
	outcome, err := s.fixAll()
	if err == nil || len(outcome.Fixes) == 0 {
		s.t.Fatalf("it was not refused: %v, %+v", err, outcome.Fixes)
	}
	expectResult(s.t, outcome, outcome.Fixes[0].ID, fix.Refused, reason)
	if len(s.systemd.restarted) > 0 || len(s.runtime.stopped) > 0 || !maps.Equal(before, s.tree(s.t)) {
		s.t.Errorf("something was changed: %+v", outcome.Steps)
	}
}

func expectResult(t *testing.T, outcome *fix.Outcome, id checkid.ID, result fix.Result, detail string) {
	t.Helper()
	for _, f := range outcome.Fixes {
		if f.ID == id && f.Result == result && strings.Contains(f.Detail, detail) {
			return
		}
	}
	t.Errorf("%s should be %s with %q, but the fixes are %+v", id, result, detail, outcome.Fixes)
}

func (s *story) expectStatus(status fix.Status) {
	s.t.Helper()
	if run := History(s.options()).Runs[0]; run.Status != status {
		s.t.Errorf("the run is %s, not %s: %s", run.Status, status, run.Error)
	}
}
