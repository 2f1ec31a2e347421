package gather

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"kdoctor/internal/facts"
)

// closerLook holds back the readings that only explain trouble, if the caller can tell that there is
// none. They start by themselves once the others are slow. finish adds them unless they are needless.
func (g *gatherer) closerLook(ctx context.Context, known *facts.Node) (finish func()) {
	if !g.reader.Live() {
		return func() {}
	} else if g.Settled == nil || !known.Initialized() {
		return g.lookCloser(ctx, known)
	}
	look := sync.OnceValue(func() func() { return g.lookCloser(ctx, known) })
	patience := time.AfterFunc(time.Until(share(ctx, 12)), func() { look() })
	return func() {
		if !patience.Stop() || len(g.unfinished()) > 0 || !g.Settled(g.snapshot) {
			look()()
		}
	}
}

func (g *gatherer) lookCloser(ctx context.Context, known *facts.Node) (fill func()) {
	r, node := g.reader, g.node
	listeners := start(g.tasks, "listening sockets", r.Listeners)
	journal := start(g.tasks, "the kubelet's journal", func() (logs [2]facts.Log) {
		if known.Initialized() {
			logs[0], logs[1] = r.KubeletLogs(ctx, known.Kubelet.Unit.Value)
		}
		return logs
	})
	addHealth := g.askHealth(ctx, known, "https")
	return func() {
		addHealth()
		node.Kubelet.Log, node.Kubelet.FailedRun = journal.get()[0], journal.get()[1]
		node.Network.Value.Listeners = listeners.get()
	}
}

// askHealth tries the static pods' health endpoints of one scheme.
func (g *gatherer) askHealth(ctx context.Context, known *facts.Node, scheme string) (fill func()) {
	healths := map[int]*future[facts.Probe]{}
	for i, component := range known.Components {
		if address := known.Manifest(component.Name).HealthURL; strings.HasPrefix(address, scheme+":") {
			healths[i] = start(g.tasks, component.Name, func() facts.Probe { return g.reader.Dialer.Health(ctx, address) })
		}
	}
	return func() {
		g.node.Components = slices.Clone(g.node.Components)
		for i, health := range healths {
			g.node.Components[i].Health = health.get()
		}
	}
}
