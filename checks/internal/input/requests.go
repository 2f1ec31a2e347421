package input

import "kdoctor/internal/facts"

// Request is one question to the API server, the runtime or systemd, and how it went.
type Request struct {
	facts.Outcome
	What  string // for messages
	ToAPI bool
	group Set
}

// Unanswered returns the requests in the set that timed out, were denied or failed.
func (s Set) Unanswered(snapshot *facts.Snapshot) []Request {
	cluster := &snapshot.Cluster
	runtime := &snapshot.Node.Runtime
	var unanswered []Request
	for _, request := range []Request{
		{group: Nodes, Outcome: cluster.Nodes.Outcome, What: "nodes", ToAPI: true},
		{group: Pods, Outcome: cluster.Pods.Outcome, What: "pods", ToAPI: true},
		{group: Workloads, Outcome: cluster.Workloads.Outcome, What: "DaemonSets and Deployments", ToAPI: true},
		{group: Leases, Outcome: cluster.Leases.Outcome, What: "leases", ToAPI: true},
		{group: Events, Outcome: cluster.Events.Outcome, What: "events", ToAPI: true},
		{group: Sandboxes, Outcome: runtime.Sandboxes.Outcome, What: "the runtime's pod sandboxes"},
		{group: ImageList, Outcome: runtime.Images.Outcome, What: "the runtime's images"},
		{group: KubeletUnit, Outcome: snapshot.Node.Kubelet.Unit.Outcome, What: "the state of kubelet.service"},
	} {
		if s&request.group != 0 && request.Exists() && !request.OK() {
			unanswered = append(unanswered, request)
		}
	}
	return unanswered
}
