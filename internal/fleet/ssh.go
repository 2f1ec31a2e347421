package fleet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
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
	useSent      = prologue + `dir=$(mktemp -d) || exit; trap 'rm -rf "$dir"' EXIT; trap exit HUP INT TERM PIPE; ` +
		`cat >"$dir/kdoctor" && chmod 700 "$dir/kdoctor" && $root "$dir/kdoctor" "$@"`
)

// SSH uses the system's ssh, so the user's configuration, keys, jump hosts and known hosts apply.
type SSH struct {
	Timeout time.Duration // of the snapshot itself
}

// Snapshot uses the kdoctor that is installed there, or else sends this one.
func (s SSH) Snapshot(ctx context.Context, target Target) (*facts.Snapshot, error) {
	const toSend = 2 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, s.Timeout+toSend)
	defer cancel()
	host := target.Name
	output, err := run(ctx, host, useInstalled, target.Args, nil)
	if err != nil && target.Address != "" && strings.Contains(err.Error(), "Could not resolve hostname") {
		host = target.Address
		output, err = run(ctx, host, useInstalled, target.Args, nil)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notInstalled {
		if machine := lastLine(output); map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine] != runtime.GOARCH {
			return nil, fmt.Errorf("its architecture is %s, and this kdoctor is built for %s: install kdoctor there", machine, runtime.GOARCH)
		}
		own, openErr := os.Open("/proc/self/exe")
		if openErr != nil {
			return nil, openErr
		}
		defer own.Close()
		output, err = run(ctx, host, useSent, target.Args, own)
	}
	if err != nil {
		return nil, err
	}
	return snapshot.Decode(strings.NewReader(lastLine(output))) // a login script may print before it
}

func lastLine(output []byte) string {
	output = bytes.TrimSpace(output)
	return string(output[bytes.LastIndexByte(output, '\n')+1:])
}

// capped drops what no snapshot would need, so that a node cannot fill this machine's memory.
type capped struct{ data []byte }

func (c *capped) Write(data []byte) (int, error) {
	c.data = append(c.data, data[:min(len(data), snapshot.MaxSize+1-len(c.data))]...)
	return len(data), nil
}

func run(ctx context.Context, host, script string, args []string, input io.Reader) ([]byte, error) {
	remote := "sh -c " + redact.Quote(script) + " sh"
	for _, arg := range args {
		remote += " " + redact.Quote(arg)
	}
	// Several run at once, so none can ask for a password.
	command := exec.CommandContext(ctx, "ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "--", host, remote)
	var output, complaint capped
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = input, &output, &complaint, time.Second
	if err := command.Run(); err != nil {
		return output.data, fmt.Errorf("%s (%w)", cmp.Or(redact.Line(string(complaint.data)), "ssh failed"), cmp.Or(ctx.Err(), err))
	}
	return output.data, nil
}
