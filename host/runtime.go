package host

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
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
	service := r.Service(runtime.Kind + ".service")
	for _, known := range knownRuntimes() {
		if known.kind == runtime.Kind {
			runtime.Program.Path = cmp.Or(r.ProgramOf(service, known.program), r.FS.Which(known.program))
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
	runtime.Proxy = facts.Known(PublicProxy(service.Environment))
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
			runtime.Unit = r.Unit(ctx, runtime.Kind+".service")
			if variables, file := r.environment(runtime.Unit.Value.PID); file.OK() {
				running := PublicProxy(variables)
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
		current, ended := r.Journal(ctx, runtime.Unit.Value)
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
	output, _ := Output(ctx, ctr, "--address", runtime.Socket, "--namespace", "default", "images", "list", "--quiet")
	return strings.Fields(string(output))
}
