//go:build e2e

package packets

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace is a network namespace without a name. It is gone when the test ends, however that happens.
type namespace struct {
	t    *testing.T
	file *os.File
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNamespace(t *testing.T) namespace {
	n := namespace{t: t}
	visit(t, func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() {
		var err error
		n.file, err = os.Open(threadNamespace)
		must(t, err)
	})
	t.Cleanup(func() { n.file.Close() })
	return n
}

// visit runs work on a thread that enter has moved. If it cannot be moved, work does not run.
func visit(t *testing.T, enter func() error, work func()) {
	runtime.LockOSThread()
	own, err := os.Open(threadNamespace)
	must(t, err)
	defer own.Close()
	must(t, enter())
	defer func() {
		must(t, unix.Setns(int(own.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	work()
}

func (n namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

func (n namespace) do(work func()) {
	visit(n.t, func() error { return unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET) }, work)
}

// run gives a program its input, and returns its output.
func (n namespace) run(input string, words ...string) string {
	var output, errors strings.Builder
	command := exec.Command(words[0], words[1:]...)
	command.Stdin = strings.NewReader(input + "\n")
	command.Stdout = &output
	command.Stderr = &errors
	n.do(func() {
		if err := command.Run(); err != nil {
			n.t.Fatalf("%s: %v\n%s\n%s", words, err, &errors, input)
		}
	})
	return output.String()
}

// set takes KEY=VALUE, with keys below net.
func (n namespace) set(sysctls ...string) {
	n.do(func() {
		for _, sysctl := range sysctls {
			key, value, _ := strings.Cut(sysctl, "=")
			must(n.t, os.WriteFile("/proc/sys/net/"+strings.ReplaceAll(key, ".", "/"), []byte(value), 0))
		}
	})
}

// until waits for something that the kernel does in the background.
func (n namespace) until(what string, holds func() bool) {
	n.do(func() {
		for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
			if time.Since(start) > 2*time.Minute {
				n.t.Fatal("timed out waiting for " + what)
			}
		}
	})
}

// socket opens one that does not block. The caller closes it.
func (n namespace) socket(domain, kind, protocol int) (fd int) {
	n.do(func() {
		var err error
		fd, err = unix.Socket(domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
		must(n.t, err)
	})
	return fd
}
