package proc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// ProgramVersion finds a binary and asks it for its version, which is the first word that looks like one.
func ProgramVersion(ctx context.Context, fs rootfs.FS, nameOrPath string, versionArgs ...string) facts.Program {
	program := facts.Program{Path: nameOrPath}
	if !strings.HasPrefix(nameOrPath, "/") {
		program.Path = fs.Which(nameOrPath)
	} else if !fs.Stat(nameOrPath).Exists() {
		program.Path = ""
	}
	if program.Path == "" || !fs.Live() || len(versionArgs) == 0 {
		return program
	}
	output, _ := Output(ctx, program.Path, versionArgs...)
	for word := range strings.FieldsSeq(string(output)) {
		if number := strings.TrimPrefix(word, "v"); strings.Contains(number, ".") && isDigit(number[0]) {
			program.Version = word
			break
		}
	}
	return program
}

// IsNamed reports whether path is the program of that name. It allows for a version after the name, as in kubelet-v1.34.3.
func IsNamed(path, name string) bool {
	rest, ok := strings.CutPrefix(filepath.Base(path), name)
	rest = strings.TrimLeft(rest, "-_.v")
	return ok && (rest == "" || isDigit(rest[0]))
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// DaemonVersion asks a service's binary for its version. A wrapper is never run: it would answer for
// itself, or drop the flag and start the daemon.
func DaemonVersion(ctx context.Context, fs rootfs.FS, path, name string) facts.Program {
	if !IsNamed(path, name) {
		return facts.Program{Path: path}
	}
	return ProgramVersion(ctx, fs, path, "--version")
}

// RunsBinary reports whether a process runs the very file at path, which an upgrade would have replaced.
func RunsBinary(pid int, path string) bool {
	running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	installed, pathErr := os.Stat(path)
	return err == nil && pathErr == nil && os.SameFile(running, installed)
}
