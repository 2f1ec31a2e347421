// Package scheduler works out every reason why a pod fits no node. It follows the default
// scheduler's filters, but does not stop at the first that fails.
package scheduler

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// Kind names a sort of Blocker.
type Kind string

// The sorts of Blocker.
const (
	Taint        Kind = "taint"
	Cordon       Kind = "cordon"
	Selector     Kind = "node-selector"
	NodeAffinity Kind = "node-affinity"
	Resources    Kind = "resources"
	PodCount     Kind = "pod-count"
	HostPort     Kind = "host-port"
	Volume       Kind = "volume"
	PodAffinity  Kind = "pod-affinity"
	AntiAffinity Kind = "pod-anti-affinity"
	Spread       Kind = "topology-spread"
	Gate         Kind = "scheduling-gate"
	NoScheduler  Kind = "scheduler"
	NoNodes      Kind = "no-nodes"
)

// Blocker is one reason why a pod cannot go to a node, or to any.
type Blocker struct {
	Kind   Kind   `json:"kind"`
	Detail string `json:"detail"`

	Key    string       `json:"-"` // with Kind, what makes two nodes alike
	absent bool         // the node has none of a resource, so making room cannot help
	Taint  corev1.Taint `json:"-"`
	labels []string     // arguments of kubectl label that would remove it
	short  int64        // how much of a resource is lacking
	word   func() string
}

func (b Blocker) identity() string { return string(b.Kind) + " " + b.Key }

// Group is the nodes that have the same blockers.
type Group struct {
	Nodes    []string  `json:"nodes"`
	Blockers []Blocker `json:"blockers"`
}

// Verdict is why a pod has no node.
type Verdict struct {
	Everywhere []Blocker `json:"blockers,omitempty"` // of the pod itself
	Groups     []Group   `json:"nodeGroups,omitempty"`
	Fits       []string  `json:"fits,omitempty"` // nodes with no blocker of their own
	Unknown    []string  `json:"unseen,omitempty"`
	Changes    []Change  `json:"changes,omitempty"`
}

// Schedulable reports whether nothing was found against the pod.
func (v Verdict) Schedulable() bool { return len(v.Everywhere) == 0 && len(v.Fits) > 0 }

// Model is a cluster, with what its pods take from each node added up.
type Model struct {
	cluster    *facts.Cluster
	nodes      []*nodeState
	byName     map[string]*nodeState
	repelling  []repellent
	storage    storage
	hasWorkers bool
	judged     map[string]Verdict // by Template
}

type nodeState struct {
	*corev1.Node
	free  map[string]int64
	ports []corev1.ContainerPort
}

// NewModel prepares a cluster for any number of questions.
func NewModel(cluster *facts.Cluster) *Model {
	m := &Model{cluster: cluster, byName: map[string]*nodeState{}, judged: map[string]Verdict{}, storage: newStorage(&cluster.Scheduling), hasWorkers: len(facts.Workers(cluster.Nodes.Value)) > 0}
	for i := range cluster.Nodes.Value {
		node := &nodeState{Node: &cluster.Nodes.Value[i], free: map[string]int64{}}
		for name := range node.Status.Allocatable {
			node.free[string(name)] = facts.Amount(node.Status.Allocatable, name)
		}
		m.nodes, m.byName[node.Name] = append(m.nodes, node), node
	}
	for _, placed := range cluster.Scheduling.Placed.Value {
		for _, t := range newTerms(placed.Namespace, placed.AntiAffinity) {
			m.repelling = append(m.repelling, repellent{t, placed.Nodes})
		}
		for name, count := range placed.Nodes {
			if node := m.byName[name]; node != nil {
				node.free[string(corev1.ResourcePods)] -= int64(count)
				node.ports = append(node.ports, placed.HostPorts...)
				for resource, amount := range placed.Requests {
					node.free[resource] -= amount * int64(count)
				}
			}
		}
	}
	return m
}

// filter returns what one part of the scheduler has against a node.
type filter func(*nodeState) []Blocker

// Explain finds all that keeps a pod off each node, and the smallest changes that would help.
func (m *Model) Explain(pod *corev1.Pod) Verdict {
	verdict := m.judgeOnce(pod)
	verdict.Everywhere = slices.Concat(gates(pod), m.schedulerBlockers(pod), verdict.Everywhere)
	verdict.Unknown = slices.Concat(m.unseen(pod), verdict.Unknown)
	verdict.Changes = m.changes(pod, verdict)
	return verdict
}

// judgeOnce shares the work between pods that differ only in owner, or in claims that rule out no node.
func (m *Model) judgeOnce(pod *corev1.Pod) Verdict {
	var claims Verdict
	nodes, volumes := m.candidates(pod), m.volumeFilter(pod, &claims)
	if slices.ContainsFunc(nodes, func(node *nodeState) bool { return len(volumes(node)) > 0 }) {
		return m.judge(pod, nodes)
	}
	plain := *pod
	plain.Spec.Volumes = nil
	template := Template(&plain)
	verdict, known := m.judged[template]
	if !known {
		verdict = m.judge(&plain, nodes)
		m.judged[template] = verdict
	}
	verdict.Everywhere, verdict.Unknown = slices.Concat(claims.Everywhere, verdict.Everywhere), claims.Unknown
	return verdict
}

// Template is equal for pods that fit the same nodes. It leaves out the labels that only number
// the pods of a set.
func Template(pod *corev1.Pod) string {
	labels := maps.Clone(pod.Labels)
	for _, key := range facts.NumberingLabels() {
		delete(labels, key)
	}
	text, _ := json.Marshal([]any{pod.Namespace, labels, &pod.Spec})
	return string(text)
}

func (m *Model) unseen(pod *corev1.Pod) (unseen []string) {
	note := func(what string, outcome facts.Outcome) {
		if !outcome.OK() {
			unseen = append(unseen, what+": "+cmp.Or(outcome.Error, "not read"))
		}
	}
	if m.needsNamespaceLabels(pod) {
		note("namespaces", m.cluster.Scheduling.Namespaces.Outcome)
	}
	if note("nodes", m.cluster.Nodes.Outcome); m.cluster.Access.Value.KubeletCredentials {
		unseen = append(unseen, "other nodes: a kubelet's credentials show only its own")
	}
	note("other pods", m.cluster.Scheduling.Placed.Outcome)
	return unseen
}

// candidates leaves out the other nodes for a pod that is tied to one by name, as a DaemonSet's are.
func (m *Model) candidates(pod *corev1.Pod) []*nodeState {
	if required := requiredNodes(pod); required != nil && len(required.NodeSelectorTerms) == 1 {
		for _, r := range required.NodeSelectorTerms[0].MatchFields {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && m.byName[r.Values[0]] != nil {
				return []*nodeState{m.byName[r.Values[0]]}
			}
		}
	}
	return m.nodes
}

func (m *Model) judge(pod *corev1.Pod, nodes []*nodeState) Verdict {
	var verdict Verdict
	filters := []filter{taintFilter(pod), labelFilter(pod), resourceFilter(pod), portFilter(pod), m.volumeFilter(pod, &verdict), m.affinityFilter(pod), m.spreadFilter(pod)}
	if m.cluster.Nodes.OK() && len(m.nodes) == 0 {
		verdict.Everywhere = append(verdict.Everywhere, Blocker{Kind: NoNodes, Detail: "the cluster has no nodes"})
	}
	groups := map[string]int{}
	var blockers []Blocker
	var key []byte
	for _, node := range nodes {
		blockers, key = blockers[:0], key[:0]
		for _, apply := range filters {
			blockers = append(blockers, apply(node)...)
		}
		for _, blocker := range blockers {
			key = append(append(append(key, blocker.Kind...), blocker.Key...), 0)
		}
		i, seen := groups[string(key)]
		switch {
		case len(blockers) == 0:
			verdict.Fits = append(verdict.Fits, node.Name)
		case !seen:
			groups[string(key)] = len(verdict.Groups)
			verdict.Groups = append(verdict.Groups, Group{Nodes: []string{node.Name}, Blockers: slices.Clone(blockers)})
		default:
			verdict.Groups[i].Nodes = append(verdict.Groups[i].Nodes, node.Name)
			for j, blocker := range blockers { // a group shows the node that comes closest
				if blocker.short < verdict.Groups[i].Blockers[j].short {
					verdict.Groups[i].Blockers[j] = blocker
				}
			}
		}
	}
	for _, group := range verdict.Groups {
		for j, blocker := range group.Blockers {
			if blocker.word != nil { // worded only now, once for each group instead of each node
				group.Blockers[j].Detail = blocker.word()
			}
		}
	}
	slices.SortStableFunc(verdict.Groups, func(a, b Group) int { return cost(a) - cost(b) })
	return verdict
}

// cost ranks how much it takes, and how unwise it is, to put the pod on a group's nodes.
func cost(group Group) int {
	total := 0
	for _, blocker := range group.Blockers {
		switch {
		case blocker.Kind == Taint && facts.OwnerOfTaint(blocker.Taint.Key).Controller:
			total += 7
		case blocker.Kind == Taint && facts.IsRoleTaint(blocker.Taint.Key):
			total += 4
		case blocker.Kind == Taint, blocker.Kind == Cordon, len(blocker.labels) > 0:
			total += 3
		case blocker.absent:
			total += 6
		default:
			total += 5
		}
	}
	return total
}

// Decisive returns the groups whose blockers do not include all those of another group. Only
// these are worth removing.
func (v Verdict) Decisive() []Group {
	if len(v.Fits) > 0 {
		return nil
	}
	var decisive []Group
	var kept blockerSets
	for _, group := range v.Groups { // cheapest first, so a subset comes before its supersets
		var set []string
		for _, blocker := range group.Blockers {
			set = append(set, blocker.identity())
		}
		if slices.Sort(set); !kept.hasSubsetOf(set) {
			kept.add(set)
			decisive = append(decisive, group)
		}
	}
	return decisive
}

// blockerSets is a trie of sorted sets. Comparing each pair would be too slow where every node is
// a group of its own.
type blockerSets struct {
	ends bool
	next map[string]*blockerSets
}

func (s *blockerSets) add(set []string) {
	for _, member := range set {
		if s.next == nil {
			s.next = map[string]*blockerSets{}
		}
		if s.next[member] == nil {
			s.next[member] = &blockerSets{}
		}
		s = s.next[member]
	}
	s.ends = true
}

func (s *blockerSets) hasSubsetOf(set []string) bool {
	for i, member := range set {
		if next := s.next[member]; next != nil && next.hasSubsetOf(set[i+1:]) {
			return true
		}
	}
	return s.ends
}
