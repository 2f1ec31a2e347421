package plan

import (
	"kdoctor/internal/finding/remedy"
	"kdoctor/remediate/internal/step"
)

// restartKubeProxy needs no credentials, so it works on a worker.
func (p *planner) restartKubeProxy(a remedy.RestartKubeProxy) {
	p.add(step.RestartingPods, &step.PodRestart{
		Component: "kube-proxy",
		Namespace: a.Namespace,
		Pod:       a.Pod,
		Socket:    p.node.Runtime.Socket,
	})
}
