package plan

import (
	"errors"

	"kdoctor/internal/finding/remedy"
	"kdoctor/remediate/internal/step"
)

// restartKubeProxy needs no credentials, so it works on a worker.
func (p *planner) restartKubeProxy(a remedy.RestartKubeProxy) error {
	if !p.node.KubeletWorks() {
		return errors.New("the kubelet does not work, so nothing would start kube-proxy again. Fix that first")
	}
	p.add(step.RestartingPods, &step.PodRestart{
		Component: "kube-proxy",
		Namespace: a.Namespace,
		Pod:       a.Pod,
		Socket:    p.node.Runtime.Socket,
		NotOnUndo: true, // no file changed, and a second restart would end in CrashLoopBackOff
	})
	return nil
}
