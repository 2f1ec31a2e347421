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

// unreadFiles leaves out a file that is missing or not valid, since that is an answer.
func (s Set) unreadFiles(snapshot *facts.Snapshot) []Request {
	node := &snapshot.Node
	var unread []Request
	add := func(path string, outcome facts.Outcome) {
		if path != "" && outcome.Unread() {
			unread = append(unread, Request{Outcome: outcome, What: path})
		}
	}
	if s&Manifests != 0 {
		add(node.ManifestDir.Path, node.ManifestDir.Outcome)
		for _, manifest := range node.Manifests {
			add(manifest.Path, manifest.Outcome)
		}
	}
	for i := range node.Kubeconfigs {
		if k := &node.Kubeconfigs[i]; s&Kubeconfigs != 0 && k.Client != facts.LoginUser {
			add(k.Path, k.Outcome)
			if k.CA.Exists() { // it need not name one
				add("the CA of "+k.Path, k.CA.Outcome)
			}
		}
	}
	if s&KeyPairs != 0 {
		for _, pair := range node.PKI {
			add(pair.Path, pair.Outcome)
		}
		for _, k := range node.Kubeconfigs {
			if k.ClientCert != nil && k.Client != facts.LoginUser {
				add(k.ClientCert.Path, k.ClientCert.Outcome)
			}
		}
	}
	if s&FlagFiles != 0 {
		for _, manifest := range node.Manifests {
			for _, path := range manifest.Paths {
				add(path.Host.Path, path.Host.Outcome)
			}
		}
	}
	if s&CNIConfigs != 0 {
		for _, config := range node.CNI.Configs {
			add(config.Path, config.Outcome)
		}
	}
	if s&KubeletConfig != 0 {
		for _, file := range node.Kubelet.ConfigFiles {
			add(file.Path, file.Outcome)
		}
	}
	if config := snapshot.Intent.Config; s&KubeadmConfig != 0 && config != nil {
		add(config.Path, config.Outcome)
	}
	return unread
}

// omittedProbes lists the probes that were due and not made. Where the user has forbidden them, none is due.
func (s Set) omittedProbes(snapshot *facts.Snapshot) []Request {
	if !snapshot.Live() || snapshot.NoNetwork {
		return nil
	}
	node := &snapshot.Node
	var omitted []Request
	add := func(group Set, probe facts.Probe, peer string) {
		if s&group != 0 && probe.Result == facts.NotProbed {
			omitted = append(omitted, Request{What: "the answer of " + peer})
		}
	}
	for i := range node.Kubeconfigs {
		if k := &node.Kubeconfigs[i]; k.OK() && k.Client != facts.LoginUser {
			add(LoginProbes, k.Probe, k.Server.Value)
		}
	}
	for _, component := range node.Components {
		if manifest := node.Manifest(component.Name); manifest != nil && manifest.HealthURL != "" {
			add(HealthProbes, component.Health, manifest.HealthURL)
		}
	}
	for _, probe := range node.Etcd.External {
		add(EtcdProbes, probe, "an external etcd")
	}
	if members := node.Etcd.Members.Value; len(members) > 1 { // a single one has no peer port to reach
		for _, member := range members {
			add(EtcdProbes, member.Peer, member.PeerURL)
		}
	}
	for _, kubelet := range snapshot.Cluster.Kubelets.Value {
		if kubelet.Detail == "" { // otherwise it was asked, and its answer settles nothing
			add(KubeletProbes, kubelet.Probe, "the kubelet of "+kubelet.Node)
		}
	}
	if s&ServerProbes != 0 {
		for _, server := range slices.Sorted(maps.Keys(snapshot.Cluster.Servers)) {
			add(ServerProbes, snapshot.Cluster.Servers[server], server)
		}
	}
	return omitted
}
