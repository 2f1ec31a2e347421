package host

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/conf"
	"kdoctor/internal/conf/containerd"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
	"kdoctor/internal/sys/task"
)

// versionTimeout is how long a running containerd has to tell its version, before its binary is asked.
const versionTimeout = 250 * time.Millisecond

type knownRuntime struct {
	kind, socket, program string
}

// knownRuntimes are those whose sockets kubeadm looks for. The first is the default.
func knownRuntimes() []knownRuntime {
	return []knownRuntime{
		{kind: facts.Containerd, socket: "/run/containerd/containerd.sock", program: "containerd"},
		{kind: facts.CRIO, socket: "/run/crio/crio.sock", program: "crio"},
		{kind: facts.CRIDockerd, socket: "/run/cri-dockerd.sock", program: "cri-dockerd"},
	}
}

// runtimeOnDisk identifies the runtime and reads its configuration.
func (r reader) runtimeOnDisk(ctx context.Context, endpoint string) facts.Runtime {
	var running []knownRuntime
	for _, known := range knownRuntimes() {
		if r.FS.Live() && socketOutcome(ctx, known.socket).OK() {
			running = append(running, known)
		}
	}
	if endpoint == "" && len(running) > 1 {
		running = servingCRIFirst(ctx, running)
	}
	chosen := r.chooseRuntime(strings.TrimPrefix(endpoint, "unix://"), running)
	service := systemd.ReadService(r.FS, chosen.kind+".service")
	runtime := facts.Runtime{
		Kind:           chosen.kind,
		Socket:         chosen.socket,
		OtherSockets:   otherSockets(chosen, running),
		OtherInstalled: len(r.FS.Glob("/etc/crio/*")) > 0 || len(r.FS.Glob("/etc/systemd/system/*/cri-docker.*")) > 0,
		IgnoredLines:   service.Ignored,
		Proxy:          facts.Known(proc.PublicProxy(service.Environment)),
		ShellProxy:     r.shellProxy(),
	}
	if chosen.program != "" {
		runtime.Program.Path = cmp.Or(systemd.ProgramOf(r.FS, service, chosen.program), r.FS.Which(chosen.program))
	}
	flags := conf.Flags(service.Command)
	switch runtime.Kind {
	case facts.Containerd: // its version decides how it reads its files
		runtime.Program = r.containerdProgram(ctx, runtime.Program.Path, runtime.Socket)
		runtime.Config = r.containerdConfig(flags, runtime.Program.Version)
	case facts.CRIO:
		runtime.Config = r.crioConfig()
	case facts.CRIDockerd:
		runtime.Config = dockerdConfig(flags)
		runtime.Docker.Config = r.dockerConfig(flags)
	}
	return runtime
}

// servingCRIFirst moves to the end a runtime that says it has no CRI service, as Docker's containerd does.
func servingCRIFirst(ctx context.Context, running []knownRuntime) []knownRuntime {
	ctx, cancel := context.WithDeadline(ctx, collect.FirstThird(ctx))
	defer cancel()
	var serving, others []knownRuntime
	for _, known := range running {
		if _, err := runningVersion(ctx, known.socket); status.Code(err) == codes.Unimplemented {
			others = append(others, known)
		} else {
			serving = append(serving, known)
		}
	}
	return append(serving, others...)
}

// chooseRuntime takes the socket that the kubelet names, else the first runtime that is running, else the
// first that is installed. A named socket that is none of the known runtimes' has no kind.
func (r reader) chooseRuntime(named string, running []knownRuntime) knownRuntime {
	if named != "" {
		var chosen knownRuntime
		for _, known := range knownRuntimes() {
			if strings.Contains(filepath.Base(named), known.program) {
				chosen = known
			}
		}
		chosen.socket = named
		return chosen
	}
	if len(running) > 0 {
		return running[0]
	}
	for _, known := range knownRuntimes() {
		if r.FS.Which(known.program) != "" {
			return known
		}
	}
	return knownRuntimes()[0]
}

func otherSockets(chosen knownRuntime, running []knownRuntime) []string {
	own := strings.Replace(filepath.Clean(chosen.socket), "/var/run/", "/run/", 1)
	var others []string
	for _, known := range running {
		if known.socket != own {
			others = append(others, known.socket)
		}
	}
	return others
}

// askRuntime adds what the running runtime, its unit and its log say.
func (r reader) askRuntime(ctx context.Context, runtime facts.Runtime) facts.Runtime {
	var group task.Group
	if runtime.Kind != "" {
		group.Go(func() {
			runtime.Unit = systemd.UnitState(ctx, r.FS, r.Bus, runtime.Kind+".service")
			runtime.Proxy = proc.ProxyInEffect(r.FS, runtime.Unit.Value.PID, runtime.Proxy)
			runtime.Docker = r.askDocker(ctx, runtime.Docker, runtime.Unit.Value)
		})
	}
	r.askCRI(ctx, &runtime)
	group.Wait()
	runtime.PodCgroups = r.podCgroups()
	if runtime.CRI.OK() || os.Geteuid() != 0 {
		return runtime
	}
	running, exited := systemd.Journal(ctx, r.FS, runtime.Unit.Value)
	runtime.Log = exited
	if runtime.Unit.Value.Running() {
		runtime.Log = running
	}
	return runtime
}

// podCgroups looks at the top of cgroup v2, and at v1's memory hierarchy. Each driver has its own name for the cgroup.
func (r reader) podCgroups() []string {
	var drivers []string
	for _, known := range []struct{ driver, name string }{{"cgroupfs", "kubepods"}, {"systemd", "kubepods.slice"}} {
		if r.FS.Stat("/sys/fs/cgroup/"+known.name).OK() || r.FS.Stat("/sys/fs/cgroup/memory/"+known.name).OK() {
			drivers = append(drivers, known.driver)
		}
	}
	return drivers
}

// shellProxy is the proxy of a login, which a systemd unit does not inherit.
func (r reader) shellProxy() facts.Proxy {
	data, _ := r.FS.Batch(1).Read("/etc/environment")
	variables := conf.EnvSettings("/etc/environment", data)
	if r.FS.Live() {
		for _, pair := range os.Environ() {
			name, value, _ := strings.Cut(pair, "=")
			variables = append(variables, facts.Setting{Name: name, Value: value, Source: "this shell"})
		}
	}
	return proc.PublicProxy(variables)
}

// containerdProgram returns the version of the installed binary. If that very file is running, it is asked
// over its socket, which is quicker than starting it again.
func (r reader) containerdProgram(ctx context.Context, path, socket string) facts.Program {
	if r.FS.Live() && proc.RunsBinary(socketOwner(ctx, socket), path) {
		brief, cancel := context.WithTimeout(ctx, versionTimeout)
		defer cancel()
		if version, err := runningVersion(brief, socket); err == nil {
			return facts.Program{Path: path, Version: version}
		}
	}
	return proc.DaemonVersion(ctx, r.FS, path, "containerd")
}

func runningVersion(ctx context.Context, socket string) (string, error) {
	conn, err := cri.Dial(socket)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	reply, err := runtimeapi.NewRuntimeServiceClient(conn).Version(ctx, &runtimeapi.VersionRequest{})
	return reply.GetRuntimeVersion(), err
}

// socketOwner returns the process that listens on a socket, or 0.
func socketOwner(ctx context.Context, socket string) int {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return 0
	}
	defer conn.Close()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	pid := 0
	_ = raw.Control(func(descriptor uintptr) { // without an answer the process stays unknown
		if peer, err := unix.GetsockoptUcred(int(descriptor), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

func (r reader) containerdConfig(flags facts.Settings, version string) facts.RuntimeConfig {
	return containerd.Config(containerd.Files{Read: r.FS.Batch(1).Read, Glob: r.FS.Glob}, flags, version)
}
