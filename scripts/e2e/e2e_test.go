//go:build e2e

// Package e2e breaks real clusters in the lab, and has kdoctor diagnose and mend them. The commands
// of a scenario are described in CONTRIBUTING.md.
package e2e

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	only   = flag.String("only", "", "run the scenarios whose first line has this tag")
	record = flag.String("record", "", "write each diagnosed snapshot into this folder")
)

//go:embed helpers.sh
var helpers string

var patience = flag.Duration("patience", 2*time.Minute, "how long eventually waits")

type lab struct {
	script, binary string
	scenario       string
	diagnoses      int
	last           []verdict
}

type verdict struct {
	ID, Subject, Status string
	Starting            bool
	CausedBy            []struct{ ID, Subject string }
}

func (l *lab) run(args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	command := exec.Command(l.script, args...)
	command.Stdout, command.Stderr, command.WaitDelay = &out, &errOut, time.Second
	err = command.Run()
	return out.String(), errOut.String(), err
}

func (l *lab) shell(node, code string) (stdout, stderr string, err error) {
	return l.run("exec", node, "timeout", "600", "bash", "-c", helpers+"\n"+code)
}

func (l *lab) install(node string) error {
	_, stderr, err := l.run("put", node, l.binary)
	if err != nil {
		return fmt.Errorf("%w: %s", err, stderr)
	}
	return nil
}

// restore brings back the cluster that every scenario starts from.
func (l *lab) restore(t *testing.T, fresh bool) {
	if _, stderr, err := l.run(pick(fresh, "down", "reset")); err != nil || fresh {
		t.Logf("a new cluster is needed %s", stderr)
		if _, stderr, err := l.run("up", "w1"); err != nil {
			t.Fatalf("the lab does not start: %v\n%s", err, stderr)
		}
	}
	for _, node := range []string{"cp1", "w1"} {
		if err := l.install(node); err != nil {
			t.Fatal(err)
		}
	}
}

func pick(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

// serial keeps testscript from running two scenarios on the one lab.
type serial struct{ *testing.T }

func (serial) Parallel()                                   {}
func (s serial) Run(_ string, scenario func(testscript.T)) { scenario(s) }
func (serial) Verbose() bool                               { return testing.Verbose() }

func TestScenarios(t *testing.T) {
	l := &lab{}
	l.script, _ = filepath.Abs("../lab/lab")
	l.binary, _ = filepath.Abs("../../bin/kdoctor")
	files, _ := filepath.Glob("scenarios/*.txtar")
	spoilt := false
	for _, file := range files {
		text, _ := os.ReadFile(file)
		firstLine, _, _ := strings.Cut(string(text), "\n")
		tags := strings.Fields(firstLine)
		if *only != "" && !slices.Contains(tags, *only) {
			continue
		}
		l.scenario, l.diagnoses = strings.TrimSuffix(filepath.Base(file), ".txtar"), 0
		t.Run(l.scenario, func(t *testing.T) {
			defer func() { spoilt = slices.Contains(tags, "spoils") || slices.Contains(tags, "bare") }()
			if !slices.Contains(tags, "bare") {
				l.restore(t, spoilt)
			}
			testscript.RunT(serial{t}, testscript.Params{Files: []string{file}, Cmds: l.commands(), Setup: func(env *testscript.Env) error {
				env.Setenv("REPO", filepath.Join(filepath.Dir(l.binary), ".."))
				return nil
			}})
		})
	}
	if spoilt {
		_, _, _ = l.run("down")
	}
}

type command = func(ts *testscript.TestScript, negated bool, args []string)

func finish(ts *testscript.TestScript, negated bool, stdout, stderr string, err error) {
	_, _ = fmt.Fprint(ts.Stdout(), stdout)
	_, _ = fmt.Fprint(ts.Stderr(), stderr)
	if negated != (err != nil) {
		ts.Fatalf("unexpected result: %v", err)
	}
}

func (l *lab) commands() map[string]command {
	commands := map[string]command{
		"lab": func(ts *testscript.TestScript, negated bool, args []string) {
			stdout, stderr, err := l.run(args...)
			for _, node := range append([]string{"cp1"}, args[1:]...) {
				if err == nil && (args[0] == "up" || args[0] == "boot" && node == args[1]) {
					err = l.install(node)
				}
			}
			finish(ts, negated, stdout, stderr, err)
		},
		"eventually": func(ts *testscript.TestScript, negated bool, args []string) {
			stdout, stderr, err := l.shell(args[0], args[1])
			for start := time.Now(); negated != (err != nil) && time.Since(start) < *patience; time.Sleep(300 * time.Millisecond) {
				stdout, stderr, err = l.shell(args[0], args[1])
			}
			finish(ts, negated, stdout, stderr, err)
		},
		"put": func(ts *testscript.TestScript, _ bool, args []string) {
			command := exec.Command(l.script, "exec", args[0], "install", "-D", "/dev/stdin", args[2])
			command.Stdin = strings.NewReader(ts.ReadFile(args[1]))
			ts.Check(command.Run())
		},
		"copy": func(ts *testscript.TestScript, _ bool, args []string) {
			text, _, err := l.shell(args[0], "cat "+args[1])
			ts.Check(err)
			command := exec.Command(l.script, "exec", args[2], "install", "-D", "-m", "600", "/dev/stdin", args[3])
			command.Stdin = strings.NewReader(text)
			ts.Check(command.Run())
		},
		"causes":  l.causes,
		"finding": l.finding,
		"symptom": l.symptom,
	}
	for _, node := range []string{"cp1", "cp2", "cp3", "w1", "w2"} {
		commands[node] = func(ts *testscript.TestScript, negated bool, args []string) {
			stdout, stderr, err := l.shell(node, args[0])
			finish(ts, negated, stdout, stderr, err)
		}
	}
	return commands
}

func parse(report string) (all []verdict, roots []string, troubles string) {
	var parsed struct{ Findings []verdict }
	_ = json.Unmarshal([]byte(report), &parsed)
	for _, f := range parsed.Findings {
		if len(f.CausedBy) == 0 && (f.Status == "fail" || f.Status == "unknown") {
			roots = append(roots, f.ID+pick(f.Status == "fail", "", "?"))
		}
		if f.Status == "fail" {
			troubles += fmt.Sprintln(f)
		}
	}
	slices.Sort(roots)
	return parsed.Findings, roots, troubles
}

// causes waits until exactly these are the root causes, live and in the replay of a snapshot alike.
func (l *lab) causes(ts *testscript.TestScript, _ bool, args []string) {
	const settling = 45 * time.Second
	split := slices.IndexFunc(append(args, "--"), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	node, want, flags := args[0], slices.Sorted(slices.Values(args[1:split])), strings.Join(args[split:], " ")
	for start := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		live, _, _ := l.shell(node, "kdoctor check -o json "+flags)
		snapshot, _, _ := l.shell(node, "kdoctor snapshot --file - "+flags)
		replay := func(args ...string) string {
			command := exec.Command(l.binary, append([]string{"check", "--from", "-"}, args...)...)
			command.Stdin = strings.NewReader(snapshot)
			output, _ := command.CombinedOutput()
			return string(output)
		}
		all, roots, troubles := parse(live)
		_, replayedRoots, replayed := parse(replay("-o", "json"))
		if len(all) > 0 && slices.Equal(roots, want) && slices.Equal(replayedRoots, want) && troubles == replayed {
			l.last = all
			l.save(ts, snapshot)
			finish(ts, false, replay(), "", nil)
			return
		} else if time.Since(start) > settling {
			_ = os.WriteFile(filepath.Join(os.TempDir(), "kdoctor-"+l.scenario+".json"), []byte(snapshot), 0o600)
			ts.Fatalf("the root causes are %v, in the replay %v, and should be %v\n%s", roots, replayedRoots, want, replay())
		} else if !slices.Equal(roots, want) {
			ts.Logf("after %s the root causes are still %v", time.Since(start).Round(time.Second), roots)
		}
	}
}

func (l *lab) save(ts *testscript.TestScript, snapshot string) {
	if l.diagnoses++; *record == "" {
		return
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(snapshot))
	ts.Check(writer.Close())
	name := l.scenario + pick(l.diagnoses == 1, "", fmt.Sprint("-", l.diagnoses))
	ts.Check(os.WriteFile(filepath.Join(*record, name+".json.gz"), packed.Bytes(), 0o644))
}

// finding asserts that the latest diagnosis has a finding with that ID and status.
func (l *lab) finding(ts *testscript.TestScript, negated bool, args []string) {
	status := regexp.MustCompile("^(" + args[1] + ")$")
	if negated == slices.ContainsFunc(l.last, func(f verdict) bool { return f.ID == args[0] && status.MatchString(f.Status) }) {
		ts.Fatalf("the findings of %s are %v", args[0], slices.DeleteFunc(slices.Clone(l.last), func(f verdict) bool { return f.ID != args[0] }))
	}
}

// symptom asserts that each of the checks has a finding with a cause.
func (l *lab) symptom(ts *testscript.TestScript, _ bool, ids []string) {
	for _, id := range ids {
		if !slices.ContainsFunc(l.last, func(f verdict) bool { return f.ID == id && f.Status != "unknown" && len(f.CausedBy) > 0 }) {
			ts.Fatalf("%s is no symptom", id)
		}
	}
}
