//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	pollInterval = 500 * time.Millisecond
	slowCommand  = 15 * time.Second
)

// script is one run of a scenario. Its methods are the commands that README.md describes.
type script struct {
	t         *testing.T
	lab       *lab
	scenario  scenario
	diagnoses int    // how often causes has succeeded
	latest    report // of the last of those
}

type command = func(ts *testscript.TestScript, negated bool, args []string)

func (s *script) commands() map[string]command {
	commands := map[string]command{
		"lab":        s.runLab,
		"eventually": s.eventually,
		"put":        s.put,
		"copy":       s.copyFile,
		"causes":     s.causes,
		"finding":    s.finding,
		"symptom":    s.symptom,
	}
	for _, node := range []string{"cp1", "cp2", "cp3", "w1", "w2", "etcd1", "etcd2", "etcd3"} {
		commands[node] = func(ts *testscript.TestScript, negated bool, args []string) {
			finish(ts, negated, s.lab.shell(node, args[0]))
		}
	}
	for name, run := range commands {
		commands[name] = s.timed(name, run)
	}
	return commands
}

// timed logs a slow command, which shows where a run spends its time.
func (s *script) timed(name string, run command) command {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		start := time.Now()
		run(ts, negated, args)
		if took := time.Since(start); took > slowCommand {
			s.t.Logf("%s for %s %.100s", took.Round(time.Second), name, strings.Join(args, " "))
		}
	}
}

// finish hands the output to the stdout and stderr commands that follow.
func finish(ts *testscript.TestScript, negated bool, result output) {
	_, _ = fmt.Fprint(ts.Stdout(), result.stdout)
	_, _ = fmt.Fprint(ts.Stderr(), result.stderr)
	if negated != (result.err != nil) {
		ts.Fatalf("unexpected result: %v", result.err)
	}
}

func (s *script) runLab(ts *testscript.TestScript, negated bool, args []string) {
	finish(ts, negated, s.lab.run(args...))
	if negated {
		return
	}
	switch args[0] {
	case "up":
		nodes := s.lab.run("nodes") // a profile may have added some
		ts.Check(nodes.failure())
		ts.Check(s.lab.installKdoctor(strings.Fields(nodes.stdout)...))
	case "boot":
		ts.Check(s.lab.installKdoctor(args[1]))
	}
}

func (s *script) eventually(ts *testscript.TestScript, negated bool, args []string) {
	deadline := time.Now().Add(*pollTimeout)
	for {
		result := s.lab.shell(args[0], args[1])
		if negated == (result.err != nil) || time.Now().After(deadline) {
			finish(ts, negated, result)
			return
		}
		time.Sleep(pollInterval)
	}
}

func (s *script) put(ts *testscript.TestScript, _ bool, args []string) {
	node, file, path := args[0], args[1], args[2]
	ts.Check(s.lab.writeFile(node, path, "755", ts.ReadFile(file)))
}

func (s *script) copyFile(ts *testscript.TestScript, _ bool, args []string) {
	source := s.lab.shell(args[0], "cat "+args[1])
	ts.Check(source.failure())
	ts.Check(s.lab.writeFile(args[2], args[3], "600", source.stdout))
}
