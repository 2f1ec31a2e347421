//go:build e2e

// Package e2e breaks real clusters in the lab, and has kdoctor diagnose and fix them. See README.md.
package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	only        = flag.String("only", "", "run the scenarios that have this tag")
	inOrder     = flag.String("scenarios", "", "run these scenarios, separated by commas, in this order")
	allVariants = flag.Bool("variants", false, "also run the core scenarios on older releases, and the runtime scenarios on containerd 2")
	labCount    = flag.Int("labs", 2, "how many labs run scenarios side by side")
	shuffleSeed = flag.Uint64("shuffle-seed", 0, "seed of the scenarios' order; 0 chooses one")
	keep        = flag.Bool("keep", false, "leave the labs running, for a look or for the next run")
	pollTimeout = flag.Duration("poll-timeout", 2*time.Minute, "how long eventually and causes wait")
	record      = flag.String("record", "", "write each diagnosed snapshot into this directory")
	failureDir  = flag.String("failures", filepath.Join(os.TempDir(), "kdoctor-e2e"), "where to keep the snapshot of a wrong diagnosis")
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	if *labCount < 1 {
		t.Fatal("-labs must be at least 1")
	}
	if *record != "" {
		must(t, checkRecordDir(*record))
	}
	repo, err := filepath.Abs("../..")
	must(t, err)
	pending := &queue{scenarios: plan(t), running: map[string]variant{}}

	var workers sync.WaitGroup
	for i := range *labCount {
		l := &lab{name: fmt.Sprint(cmp.Or(os.Getenv("LAB_NAME"), "e2e"), i+1), repo: repo}
		workers.Go(func() { work(t, l, pending) })
	}
	workers.Wait()
}

// plan lists the scenarios that the flags select, in the order in which the labs are offered them.
func plan(t *testing.T) []scenario {
	if *inOrder != "" {
		scenarios, err := namedScenarios(strings.Split(*inOrder, ","))
		must(t, err)
		return scenarios
	}
	scenarios, err := taggedScenarios(*only)
	must(t, err)
	if *allVariants {
		scenarios = withVariants(scenarios)
	}
	seed := cmp.Or(*shuffleSeed, rand.Uint64N(1e6)+1)
	t.Logf("%d scenarios on %d labs, with -shuffle-seed %d", len(scenarios), *labCount, seed)
	shuffle(scenarios, seed)
	return scenarios
}

// work runs scenarios on one lab until none is left.
func work(t *testing.T, l *lab, pending *queue) {
	for {
		s, ok := pending.next(l.name, l.usable)
		if !ok {
			break
		}
		t.Run(s.title(), func(t *testing.T) { runScenario(t, l, s) })
	}
	if l.used && !*keep {
		if err := l.do("down"); err != nil {
			t.Error(err)
		}
	}
}

func runScenario(t *testing.T, l *lab, s scenario) {
	start := time.Now()
	var setup time.Duration
	defer func() {
		if t.Failed() {
			t.Logf("to repeat what this cluster has seen: %s", l.repeatHint())
		}
		// A scenario that stopped halfway has skipped its own cleanup.
		l.usable = !t.Failed() && !s.has(tagDestructive) && !s.has(tagNoCluster)
		if t.Skipped() {
			return
		}
		t.Logf("passed: %t, on lab %s in %s, of which setup took %s", !t.Failed(), l.name, time.Since(start).Round(time.Second), setup)
	}()
	must(t, l.prepare(t, s))
	setup = time.Since(start).Round(time.Second)

	script := &script{t: t, lab: l, scenario: s}
	testscript.RunT(inline{t}, testscript.Params{
		Files: []string{s.file},
		Cmds:  script.commands(),
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", l.repo)
			return nil
		},
	})
}

// inline has testscript run a scenario at once, while the caller holds the lab.
type inline struct{ *testing.T }

func (inline) Parallel()                              {}
func (i inline) Run(_ string, run func(testscript.T)) { run(i) }

// Verbose is false so that -v shows progress, and only a failure shows its commands' output.
func (inline) Verbose() bool { return false }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
