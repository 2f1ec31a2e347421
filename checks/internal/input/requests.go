package input

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// Request is one question to the API server, the runtime, systemd or the file system, and how it went.
type Request struct {
	facts.Outcome
	What  string // for messages
	ToAPI bool
	group Set
	// due says that the collector had all that it needs to ask, so that "not collected" is a gap too.
	// It stays false for a fact that older snapshots lack.
	due bool
}

// Unanswered returns the requests in the set that timed out, were denied, failed, or were due and not made.
func (s Set) Unanswered(snapshot *facts.Snapshot) []Request {
	var unanswered []Request
	for _, request := range s.requests(snapshot) {
		failed := request.Exists() && !request.OK()
		if s&request.group != 0 && (failed || request.due && request.Unread()) {
			unanswered = append(unanswered, request)
		}
	}
	return slices.Concat(unanswered, s.unreadFiles(snapshot), s.omittedProbes(snapshot))
}

func (s Set) requests(snapshot *facts.Snapshot) []Request {
	cluster := &snapshot.Cluster
	node := &snapshot.Node
	runtime := &node.Runtime
	api := cluster.Access.OK()
	cri := runtime.CRI.OK()
	live := snapshot.Live()
	// Events are read only to explain a pod.
	stuck := s&Events != 0 && slices.ContainsFunc(cluster.Pods.Value, func(pod corev1.Pod) bool {
		return facts.Stuck(&pod)
	})
	requests := []Request{
		{group: Nodes, Outcome: cluster.Nodes.Outcome, What: "nodes", ToAPI: true, due: api},
		{group: Pods, Outcome: cluster.Pods.Outcome, What: "pods", ToAPI: true, due: api},
		{group: Workloads, Outcome: cluster.Workloads.Outcome, What: "DaemonSets and Deployments", ToAPI: true, due: api},
		{group: Leases, Outcome: cluster.Leases.Outcome, What: "leases", ToAPI: true, due: api},
		{group: Events, Outcome: cluster.Events.Outcome, What: "events", ToAPI: true, due: stuck},
		{group: Sandboxes, Outcome: runtime.Sandboxes.Outcome, What: "the runtime's pod sandboxes", due: cri},
		{group: ImageList, Outcome: runtime.Images.Outcome, What: "the runtime's images", due: cri},
		{group: KubeletUnit, Outcome: node.Kubelet.Unit.Outcome, What: "the state of kubelet.service", due: live},
		{group: Addresses, Outcome: node.Network.Outcome, What: "the addresses", due: live},
	}
	if s&ImageList != 0 {
		for _, image := range node.Images {
			const what = "the runtime's images"
			requests = append(requests, Request{group: ImageList, Outcome: image.Present.Outcome, What: what, due: cri})
		}
	}
	if s&ConfigMaps != 0 {
		for _, name := range slices.Sorted(maps.Keys(cluster.Settings)) {
			outcome := cluster.Settings[name].Outcome
			requests = append(requests, Request{group: ConfigMaps, Outcome: outcome, What: name, ToAPI: true, due: api})
		}
	}
	return requests
}
