package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/snapshot"
)

const (
	notInstalled = 90 // the exit status of useInstalled; it prints the architecture
	prologue     = `PATH=$PATH:/usr/local/bin; root=; [ "$(id -u)" = 0 ] || root="sudo -n"; `
	useInstalled = prologue + `own=$(command -v kdoctor) || { uname -m; exit 90; }; exec $root "$own" "$@"`
	// To cat, a connection that breaks is the end of the file; hence the size, as the first argument.
	useSent = prologue + `size=$1; shift; dir=$(mktemp -d) || exit; trap 'rm -rf "$dir"' EXIT; trap exit HUP INT TERM PIPE; ` +
		`cat >"$dir/kdoctor" && [ $(wc -c <"$dir/kdoctor") -eq "$size" ] && chmod 700 "$dir/kdoctor" && $root "$dir/kdoctor" "$@"`
)

var machineName = regexp.MustCompile(`^\w[\w.@:-]*$`)

// ValidName reports whether ssh may be given a name or an address. A ProxyCommand hands it to a shell.
func ValidName(name string) bool { return machineName.MatchString(name) }

// SSH uses the system's ssh, so the user's configuration, keys, jump hosts and known hosts apply.
type SSH struct {
	Timeout time.Duration // of the snapshot itself
}

// Snapshot uses the kdoctor that is installed there, or else sends this one.
func (s SSH) Snapshot(ctx context.Context, target Target) (*facts.Snapshot, error) {
	if !ValidName(target.Name) {
		return nil, errors.New("that is not the name of a machine")
	}
	const toSend = 2 * time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout+toSend, fmt.Errorf("no snapshot within %s", s.Timeout+toSend))
	defer cancel()
	host := target.Name
	output, err := run(ctx, host, useInstalled, target.Args, nil)
	// A node reports its own address, and an IPv6 zone may be any text.
	if err != nil && ValidName(target.Address) && strings.Contains(err.Error(), "Could not resolve hostname") {
		host = target.Address
		output, err = run(ctx, host, useInstalled, target.Args, nil)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notInstalled {
		if machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]; !bytes.Contains(output, []byte(cmp.Or(machine, runtime.GOARCH)+"\n")) {
			return nil, fmt.Errorf("its architecture is %s, and this kdoctor is built for %s: install kdoctor there", lastLine(output), runtime.GOARCH)
		}
		own, openErr := os.Open("/proc/self/exe")
		if openErr != nil {
			return nil, openErr
		}
		defer own.Close()
		info, statErr := own.Stat()
		if statErr != nil {
			return nil, statErr
		}
		output, err = run(ctx, host, useSent, append([]string{strconv.FormatInt(info.Size(), 10)}, target.Args...), own)
	} else if ok && strings.Contains(err.Error(), "kdoctor: unknown flag") {
		return nil, fmt.Errorf("its kdoctor is too old, so upgrade or remove it: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return snapshotIn(output)
}

func run(ctx context.Context, host, script string, args []string, input io.Reader) ([]byte, error) {
	remote := "sh -c " + redact.Quote(script) + " sh"
	for _, arg := range args {
		remote += " " + redact.Quote(arg)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Several run at once, so none can ask for a password.
	command := exec.CommandContext(ctx, "ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "--", host, remote)
	output := capped{full: func() { stop(fmt.Errorf("it printed more than %d MiB", snapshot.MaxSize>>20)) }}
	var complaint tail
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = input, &output, &complaint, time.Second
	// ErrWaitDelay follows a success: with ControlPersist, ssh leaves a process that may hold the pipes.
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return output.data, fmt.Errorf("%s (%w)", cmp.Or(redact.Line(string(complaint.data)), "ssh failed"), cmp.Or(context.Cause(ctx), err))
	}
	return output.data, nil
}
