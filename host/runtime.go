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
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/cri"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
	"kdoctor/internal/sys/task"
)

// knownRuntimes are the sockets that kubeadm looks for, with the program behind each.
func knownRuntimes() []struct{ kind, socket, program string } {
	return []struct{ kind, socket, program string }{
		{facts.Containerd, "/run/containerd/containerd.sock", "containerd"},
		{facts.CRIO, "/run/crio/crio.sock", "crio"},
		{facts.CRIDockerd, "/run/cri-dockerd.sock", "cri-dockerd"},
	}
}

// RuntimeOnDisk identifies the runtime and reads its configuration. endpoint is the kubelet's
// setting; without one, the runtime is the first that is running, or else installed.
func (r Reader) RuntimeOnDisk(ctx context.Context, endpoint string) facts.Runtime {
	runtime := facts.Runtime{Socket: strings.TrimPrefix(endpoint, "unix://"), ShellProxy: r.shellProxy()}
	runtime.Kind, runtime.Socket, runtime.OtherSockets = r.identifyRuntime(ctx, runtime.Socket)
	service := systemd.ReadService(r.FS, runtime.Kind+".service")
	for _, known := range knownRuntimes() {
		if known.kind == runtime.Kind {
			runtime.Program.Path = cmp.Or(systemd.ProgramOf(r.FS, service, known.program), r.FS.Which(known.program))
		}
	}
	runtime.OtherInstalled = len(r.FS.Glob("/etc/crio/*"))+len(r.FS.Glob("/etc/systemd/system/*/cri-docker.*")) > 0
	runtime.IgnoredLines = service.Ignored
	flags := conf.Flags(service.Command)
	switch runtime.Kind {
	case facts.Containerd:
		runtime.Program = r.runtimeProgram(ctx, runtime.Program.Path, runtime.Socket)
		runtime.Config = r.containerdConfig(flags, runtime.Program.Version)
	case facts.CRIO:
		runtime.Config = r.crioConfig()
	case facts.CRIDockerd:
		runtime.Config = dockerdConfig(flags)
	}
	runtime.Proxy = facts.Known(proc.PublicProxy(service.Environment))
	return runtime
}

func (r Reader) identifyRuntime(ctx context.Context, named string) (kind, socket string, others []string) {
	socket = named
	plain := strings.Replace(filepath.Clean(named), "/var/run/", "/run/", 1)
	for _, known := range knownRuntimes() {
		running := r.Live() && accepts(ctx, known.socket)
		switch {
		case named != "" && strings.Contains(filepath.Base(named), known.program):
			kind = known.kind
			if running && plain != known.socket {
				others = append(others, known.socket)
			}
		case running && socket == "":
			kind, socket = known.kind, known.socket
		case running:
			others = append(others, known.socket)
		}
	}
	for _, known := range knownRuntimes() {
		if socket == "" && r.FS.Which(known.program) != "" {
			kind, socket = known.kind, known.socket
		}
	}
	if socket == "" {
		return facts.Containerd, knownRuntimes()[0].socket, nil
	}
	return kind, socket, others
}

func accepts(ctx context.Context, socket string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// AskRuntime adds what the running runtime, its unit and its log say.
func (r Reader) AskRuntime(ctx context.Context, runtime facts.Runtime) facts.Runtime {
	var group task.Group
	if runtime.Kind != "" {
		group.Go(func() {
			runtime.Unit = systemd.UnitState(ctx, r.FS, r.Bus, runtime.Kind+".service")
			if variables, file := proc.Environment(r.FS, runtime.Unit.Value.PID); file.OK() {
				running := proc.PublicProxy(variables)
				if configured := runtime.Proxy.Value; configured.HTTP == running.HTTP && configured.HTTPS == running.HTTPS {
					running.Source = configured.Source
				}
				runtime.Proxy = facts.Known(running)
			}
		})
	}
	r.askCRI(ctx, &runtime)
	group.Wait()
	if !runtime.CRI.OK() && os.Geteuid() == 0 {
		current, ended := systemd.Journal(ctx, r.FS, runtime.Unit.Value)
		if runtime.Log = current; !runtime.Unit.Value.Running() {
			runtime.Log = ended
		}
	}
	return runtime
}

// StrayImages lists the images in containerd's default namespace, where ctr puts them unless told otherwise.
func (r Reader) StrayImages(ctx context.Context, runtime facts.Runtime) []string {
	ctr := r.FS.Which("ctr")
	if runtime.Kind != facts.Containerd || ctr == "" {
		return nil
	}
	output, _ := proc.Output(ctx, ctr, "--address", runtime.Socket, "--namespace", "default", "images", "list", "--quiet")
	return strings.Fields(string(output))
}

func (r Reader) shellProxy() facts.Proxy {
	data, _ := r.FS.Batch(1).Read("/etc/environment")
	variables := conf.EnvSettings("/etc/environment", data)
	if r.Live() {
		for _, pair := range os.Environ() {
			name, value, _ := strings.Cut(pair, "=")
			variables = append(variables, facts.Setting{Name: name, Value: value, Source: "this shell"})
		}
	}
	return proc.PublicProxy(variables)
}

// runtimeProgram returns the installed runtime with its version.
func (r Reader) runtimeProgram(ctx context.Context, path, socket string) facts.Program {
	if r.Live() && proc.RunsBinary(listener(ctx, socket), path) {
		if conn, err := cri.Dial(socket); err == nil {
			defer conn.Close()
			brief, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
			defer cancel()
			if reply, err := runtimeapi.NewRuntimeServiceClient(conn).Version(brief, &runtimeapi.VersionRequest{}); err == nil {
				return facts.Program{Path: path, Version: reply.GetRuntimeVersion()}
			}
		}
	}
	return proc.DaemonVersion(ctx, r.FS, path, "containerd")
}

// listener returns the process behind a socket, or 0.
func listener(ctx context.Context, socket string) (pid int) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return 0
	}
	defer conn.Close()
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) { // without an answer the process stays unknown
			if peer, err := unix.GetsockoptUcred(int(descriptor), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}
