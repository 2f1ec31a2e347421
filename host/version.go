package host

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kdoctor/internal/facts"
)

// Program finds a binary and asks it for its version, which is the first word that looks like one.
func (r Reader) Program(ctx context.Context, nameOrPath string, versionArgs ...string) facts.Program {
	program := facts.Program{Path: nameOrPath}
	if !strings.HasPrefix(nameOrPath, "/") {
		program.Path = r.FS.Which(nameOrPath)
	} else if !r.FS.Stat(nameOrPath).Exists() {
		program.Path = ""
	}
	if program.Path == "" || !r.Live() || len(versionArgs) == 0 {
		return program
	}
	output, _ := Output(ctx, program.Path, versionArgs...)
	for word := range strings.FieldsSeq(string(output)) {
		if number := strings.TrimPrefix(word, "v"); strings.Contains(number, ".") && number[0] >= '0' && number[0] <= '9' {
			program.Version = word
			break
		}
	}
	return program
}

// ProgramOf returns the binary that a service runs, which env or a script may stand in front of.
// It returns the wrapper if the binary is nowhere to be found, and "" if what is started is missing.
func (r Reader) ProgramOf(service Service, name string) string {
	if len(service.Command) == 0 {
		return r.FS.Which(name)
	}
	first := service.Command[0].Value
	if !strings.Contains(first, "/") { // systemd searches the usual folders
		first = r.FS.Which(first)
	}
	if first == "" || !r.FS.Stat(first).OK() {
		return ""
	} else if isNamed(first, name) {
		return first
	}
	for _, word := range service.Command[1:] {
		if !filepath.IsAbs(word.Value) || !isNamed(word.Value, name) {
			continue
		}
		if file := r.FS.Stat(word.Value); file.Mode.IsRegular() && file.Mode&0o111 != 0 {
			return word.Value
		}
	}
	return cmp.Or(r.FS.Which(name), first)
}

// isNamed allows for a version after the name, as in kubelet-v1.34.3.
func isNamed(path, name string) bool {
	rest, ok := strings.CutPrefix(filepath.Base(path), name)
	rest = strings.TrimLeft(rest, "-_.v")
	return ok && (rest == "" || rest[0] >= '0' && rest[0] <= '9')
}

// Daemon asks a service's binary for its version. A wrapper is never run: it would answer for
// itself, or drop the flag and start the daemon.
func (r Reader) Daemon(ctx context.Context, path, name string) facts.Program {
	if !isNamed(path, name) {
		return facts.Program{Path: path}
	}
	return r.Program(ctx, path, "--version")
}

// Runs reports whether a process runs the very file at path, which an upgrade would have replaced.
// Its word on its version then saves starting a large binary.
func Runs(pid int, path string) bool {
	running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	installed, pathErr := os.Stat(path)
	return err == nil && pathErr == nil && os.SameFile(running, installed)
}

// runtimeProgram returns the installed runtime with its version.
func (r Reader) runtimeProgram(ctx context.Context, path, socket string) facts.Program {
	if r.Live() && Runs(listener(ctx, socket), path) {
		if conn, err := DialCRI(socket); err == nil {
			defer conn.Close()
			brief, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
			defer cancel()
			if reply, err := cri.NewRuntimeServiceClient(conn).Version(brief, &cri.VersionRequest{}); err == nil {
				return facts.Program{Path: path, Version: reply.GetRuntimeVersion()}
			}
		}
	}
	return r.Daemon(ctx, path, "containerd")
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
