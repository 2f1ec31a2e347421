//go:build e2e

package e2e

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

// shuffle puts the scenarios in a random order that needs few new clusters.
func shuffle(scenarios []scenario, seed uint64) {
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(scenarios), func(i, j int) {
		scenarios[i], scenarios[j] = scenarios[j], scenarios[i]
	})
	slices.SortStableFunc(scenarios, func(a, b scenario) int { return cmp.Compare(stage(a), stage(b)) })
}

// stage leaves the many short scenarios of the default variant for late, so that the labs finish together.
func stage(s scenario) int {
	switch {
	case s.has(tagNoCluster): // before there is a cluster to lose
		return 0
	case s.has(tagDestructive): // when the cluster has no other use
		return 3
	case s.variant.name != "":
		return 1
	default:
		return 2
	}
}

// queue hands out scenarios to the labs.
type queue struct {
	mutex     sync.Mutex
	scenarios []scenario
	running   map[string]variant // the cluster that each lab has
}

// next takes a scenario for the lab. usable says whether its last scenario left a cluster that can be reset.
func (q *queue) next(lab string, usable bool) (scenario, bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.scenarios) == 0 {
		return scenario{}, false
	}
	i := q.choose(lab, usable)
	s := q.scenarios[i]
	q.scenarios = slices.Delete(q.scenarios, i, i+1)
	q.running[lab] = s.variant
	if s.has(tagNoCluster) {
		delete(q.running, lab)
	}
	return s, true
}

func (q *queue) choose(lab string, usable bool) int {
	if usable {
		i := slices.IndexFunc(q.scenarios, func(s scenario) bool { return s.variant == q.running[lab] })
		if i >= 0 {
			return i
		}
	}
	// Two labs build the same kind of cluster only when there is nothing else to do.
	i := slices.IndexFunc(q.scenarios, func(s scenario) bool { return s.has(tagNoCluster) || !q.runsElsewhere(lab, s.variant) })
	return max(i, 0)
}

func (q *queue) runsElsewhere(lab string, v variant) bool {
	for other, running := range q.running {
		if other != lab && running == v {
			return true
		}
	}
	return false
}

func TestQueueBuildsFewClusters(t *testing.T) {
	scenarios, err := taggedScenarios("")
	must(t, err)
	scenarios = withVariants(scenarios)
	total := len(scenarios)
	shuffle(scenarios, 1)
	q := &queue{scenarios: scenarios, running: map[string]variant{}}

	last := map[string]scenario{}
	usable := map[string]bool{}
	built, destructive := 0, 0
	for i := range total {
		lab := []string{"a", "b"}[i%2]
		s, _ := q.next(lab, usable[lab])
		reused := usable[lab] && last[lab].variant == s.variant
		if !reused && !s.has(tagNoCluster) {
			built++
		}
		if s.has(tagDestructive) {
			destructive++
		}
		last[lab] = s
		usable[lab] = !s.has(tagDestructive) && !s.has(tagNoCluster)
	}
	if want := len(variants) + max(destructive, 2); built > want {
		t.Errorf("%d clusters were built, and %d are enough", built, want)
	}
}
