package remote

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/snapshot"
)

const (
	aSnapshot = `{"formatVersion":1,"snapshot":{"taken":"2026-01-02T03:04:05Z","node":{"name":"far"}}}`
	// runHere does what sshd does with the command, which is the last argument.
	runHere = `for command; do :; done; exec sh -c "$command"`
)

// TestMain stands in for kdoctor when a test has sent this binary to its pretended node.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "kdoctor" {
		sh, _ := exec.LookPath("sh")
		panic(syscall.Exec(sh, append([]string{"sh", "-c", os.Getenv("SENT")}, os.Args...), os.Environ()))
	}
	os.Exit(m.Run())
}

// standIn puts a script in the place of ssh. It returns the directory $FAR, which is the node's $TMPDIR too.
func standIn(t *testing.T, script string) string {
	t.Helper()
	bin, far := t.TempDir(), t.TempDir()
	for name, text := range map[string]string{"ssh": script, "sudo": `shift; exec "$@"`} {
		if err := os.WriteFile(bin+"/"+name, []byte("#!/bin/sh\n"+text+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin+":/usr/bin:/bin")
	t.Setenv("FAR", far)
	t.Setenv("TMPDIR", far)
	t.Setenv("SNAPSHOT", aSnapshot)
	return far
}

// bareNode never looks for an installed kdoctor, since that would be the one of this machine.
func bareNode(t *testing.T, ssh, sent string) string {
	t.Helper()
	t.Setenv("SENT", sent)
	return standIn(t, `case "$*" in *"command -v"*) uname -m; exit 90;; esac; `+ssh)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func exists(pattern string) bool {
	found, _ := filepath.Glob(pattern)
	return len(found) > 0
}

func TestTheSentBinaryIsRemoved(t *testing.T) {
	for sent, want := range map[string]string{`[ "$1" = "a b;'c" ] && echo "$SNAPSHOT"`: "", `echo broken >&2; exit 1`: "broken"} {
		far := bareNode(t, runHere, sent)
		_, err := SSH{}.Snapshot(t.Context(), Target{Name: "far", Args: []string{"a b;'c"}})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) || exists(far+"/tmp.*") {
			t.Errorf("%s: got %v; left behind: %t", sent, err, exists(far+"/tmp.*"))
		}
	}
}

func TestTheSentBinaryIsRemovedAfterAnInterrupt(t *testing.T) {
	// As with sshd, the command outlives the connection.
	far := bareNode(t, `for command; do :; done; sh -c "$command"; exit`, `: >"$FAR/started"; read -r _ <"$FAR/gate"; echo "$SNAPSHOT"`)
	if err := syscall.Mkfifo(far+"/gate", 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	go func() {
		_, err := SSH{}.Snapshot(ctx, Target{Name: "far"})
		ended <- err
	}()
	eventually(t, "the binary ran", func() bool { return exists(far + "/started") })
	if interrupt(); !errors.Is(<-ended, context.Canceled) {
		t.Error("the interrupt is not reported")
	}
	if err := os.WriteFile(far+"/gate", []byte("\n"), 0); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the directory was removed", func() bool { return !exists(far + "/tmp.*") })
}

func TestHalfABinaryIsNotRun(t *testing.T) {
	far := bareNode(t, `for command; do :; done; printf '#!/bin/sh\n: >"$FAR/ran"\n' | sh -c "$command"`, "")
	if _, err := (SSH{}).Snapshot(t.Context(), Target{Name: "far"}); err == nil || exists(far+"/*") {
		t.Errorf("got %v; it ran or is left behind: %t", err, exists(far+"/*"))
	}
}

func TestWhatALoginPrintsIsIgnored(t *testing.T) {
	for _, script := range []string{
		`echo Welcome; echo "$SNAPSHOT"`,
		`printf '\033[0m'; echo "$SNAPSHOT"`,
		`echo "$SNAPSHOT"; echo Goodbye`,
	} {
		standIn(t, script)
		if taken, err := (SSH{}).Snapshot(t.Context(), Target{Name: "far"}); err != nil || taken.Node.Name != "far" {
			t.Errorf("%s: %v", script, err)
		}
	}
	standIn(t, `case "$*" in *"command -v"*) printf '\033[0m'; uname -m; echo Goodbye; exit 90;; esac; echo "$SNAPSHOT"`)
	if _, err := (SSH{}).Snapshot(t.Context(), Target{Name: "far"}); err != nil {
		t.Error(err)
	}
}

func TestASnapshotIsFoundAsItIsWritten(t *testing.T) {
	data, _ := snapshot.Encode(&facts.Snapshot{Taken: time.Now()}, "v1")
	if _, err := snapshotIn(data); err != nil {
		t.Error(err)
	}
}

func TestAConnectionThatPersistsIsNoFailure(t *testing.T) {
	far := standIn(t, `sleep 600 >/dev/null & echo $! >"$FAR/master"; echo "$SNAPSHOT"`)
	if _, err := (SSH{}).Snapshot(t.Context(), Target{Name: "far"}); err != nil {
		t.Error(err)
	}
	if err := exec.Command("sh", "-c", `kill "$(cat "$0")"`, far+"/master").Run(); err != nil {
		t.Error(err)
	}
}

func TestOnlyNamesAndAddressesReachSSH(t *testing.T) {
	far := standIn(t, `echo "$7" >>"$FAR/hosts"; echo "ssh: Could not resolve hostname" >&2; exit 255`)
	for _, target := range []Target{{Name: "a;b"}, {Name: "a", Address: "fe80::1%$(b)"}, {Name: "me@c", Address: "2001:db8::1"}} {
		if _, err := (SSH{}).Snapshot(t.Context(), target); err == nil {
			t.Errorf("%v: no error", target)
		}
	}
	if hosts, _ := os.ReadFile(far + "/hosts"); string(hosts) != "a\nme@c\n2001:db8::1\n" {
		t.Errorf("ssh was given %q", hosts)
	}
}

func TestAFailureIsExplained(t *testing.T) {
	for script, want := range map[string]string{
		`exec cat /dev/zero`: "more than 64 MiB",
		`yes Authorized use only | head -n 9999 >&2; echo Permission denied >&2; exit 255`: "Permission denied",
		`echo "kdoctor: unknown flag: --peer" >&2; exit 2`:                                 "upgrade or remove",
		`echo '{"formatVersion":99}'`:                                                      "use a newer one",
		`echo This account is not available`:                                               "This account is not available",
	} {
		standIn(t, script)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		if _, err := (SSH{}).Snapshot(ctx, Target{Name: "far"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %.200v", script, err)
		}
		cancel()
	}
}
