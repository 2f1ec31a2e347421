package gather

import (
	"context"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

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
