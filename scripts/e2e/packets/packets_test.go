//go:build e2e

// Package packets compares package packetpath with the kernel, in network namespaces of its own. It needs root.
// docs/packet-path.md describes the method.
package packets

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/gather"
	"kdoctor/internal/packetpath"
	"kdoctor/internal/snapshot"
)

var (
	cases   = flag.Int("cases", 20, "how many random nodes to build")
	seed    = flag.Uint64("seed", 1, "of the random nodes")
	explain = flag.Bool("explain", false, "print every connection's hops and packets")
)

const (
	connectionsPerCase = 8
	maxUnsurePercent   = 5
	// With fewer connections, the share of unsure ones says little.
	enoughConnections = 1000
)

// tally counts connections by what was found.
type tally map[string]int

func TestTheModelAgreesWithTheKernel(t *testing.T) {
	counts := tally{}
	for number := range *cases {
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			runCase(t, newSetup(dice{rand.New(rand.NewPCG(*seed, uint64(number)))}), counts)
		})
	}
	total := counts["connections"]
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%5d %5.1f%%  %s", counts[name], 100*float64(counts[name])/float64(total), name)
	}
	if total >= enoughConnections && 100*counts["unsure"] >= maxUnsurePercent*total {
		t.Errorf("the model is unsure about %d of %d connections", counts["unsure"], total)
	}
}

func runCase(t *testing.T, s *setup, counts tally) {
	n := newNetwork(t, s.family)
	s.apply(n)
	model := n.model()
	sender := newSender(n)
	for number := range connectionsPerCase {
		tried := sender.trial(model, s.connection(number, number == connectionsPerCase-1))
		counts["connections"]++
		if s.family == ipv6 {
			counts["over IPv6"]++
		}
		if !counts.add(tried) {
			t.Errorf("the model is wrong about %s", tried)
		} else if *explain {
			t.Log(tried)
		}
	}
	if t.Failed() || *explain {
		t.Logf("-seed %d -run '%s$' repeats this node:\n%s", *seed, t.Name(), s)
	}
}

// collect reads the node with the real collector. The facts go through a snapshot's file, as for a replay.
func (n *network) collect() facts.Node {
	ctx, cancel := context.WithTimeout(n.t.Context(), 5*time.Minute)
	defer cancel()
	taken := &facts.Snapshot{Taken: time.Now()}
	// On a starved machine, the collector can give up on a program's output.
	for range 5 {
		taken.Node.Network, taken.Node.Firewall = gather.Network(ctx, n.node.path())
		unread := taken.Node.Firewall.Value.Unread
		if len(unread) == 0 {
			break
		}
		n.t.Logf("reading again, after %+v", unread)
	}
	data, err := snapshot.Encode(taken, "")
	must(n.t, err)
	replayed, err := snapshot.Decode(bytes.NewReader(data))
	must(n.t, err)
	return replayed.Node
}

func (n *network) model() *packetpath.Model {
	node := n.collect()
	return packetpath.New(node.Network, node.Firewall)
}

// add reports whether some path is what happened. Which of several random branches is taken is up to the kernel.
func (counts tally) add(t trial) (agrees bool) {
	isUnsure := func(path packetpath.Path) bool { return lastOutcome(path).Verdict == packetpath.Unsure }
	taken := slices.IndexFunc(t.paths, func(path packetpath.Path) bool { return t.contradiction(path) == "" })
	switch {
	case taken < 0:
		counts["wrong"]++
	case slices.ContainsFunc(t.paths, isUnsure):
		counts["unsure"]++
	default:
		counts.addSure(t, t.paths[taken])
	}
	return taken >= 0
}

func (counts tally) addSure(t trial, path packetpath.Path) {
	outcome := path.Outcome()
	count := func(name string, holds bool) {
		if holds {
			counts[name]++
		}
	}
	legs := legsOf(path)
	count("with random branches", len(t.paths) > 1)
	count("with NAT", slices.ContainsFunc(path.Request.Hops, isNAT))
	count("with a last leg that no peer sent", !t.sent[len(legs)-1])
	count("outcome: the reply takes another link", outcome.Verdict == packetpath.Unsure)
	count("outcome: "+string(outcome.Verdict), outcome.Verdict != packetpath.Unsure)
	if !outcome.Stopped() {
		return
	}
	count("stopped: by a "+string(outcome.Cause.Kind), true)
	count("stopped: after the request", len(legs) > 1)
	count("stopped: by one of several causes", len(outcome.Alternatives) > 0)
	count("stopped: proved by a counter", slices.ContainsFunc(causesOf(outcome), func(cause packetpath.Hop) bool {
		return t.counted[keyOf(cause)]
	}))
}
