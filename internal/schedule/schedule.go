// Package schedule works out every reason why a pod fits no node. It follows the default
// scheduler's filters, but does not stop at the first that fails.
package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	Taint  corev1.Taint `json:"-"`
	labels []string     // arguments of kubectl label that would remove it
	short  int64        // how much of a resource is lacking
	word   func() string
}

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
	Unseen     []string  `json:"unseen,omitempty"`
	Changes    []Change  `json:"changes,omitempty"`
}

// Schedulable reports whether nothing was found against the pod.
func (v Verdict) Schedulable() bool { return len(v.Everywhere) == 0 && len(v.Fits) > 0 }

// Model is a cluster, with what its pods take from each node added up.
type Model struct {
	cluster *facts.Cluster
	nodes   []*nodeState
	byName  map[string]*nodeState
}

type nodeState struct {
	*corev1.Node
	free  map[string]int64
	ports []corev1.ContainerPort
}

// NewModel prepares a cluster for any number of questions.
func NewModel(cluster *facts.Cluster) *Model {
	m := &Model{cluster: cluster, byName: map[string]*nodeState{}}
	for i := range cluster.Nodes.Value {
		node := &nodeState{Node: &cluster.Nodes.Value[i], free: map[string]int64{}}
		for name := range node.Status.Allocatable {
			node.free[string(name)] = facts.Amount(node.Status.Allocatable, name)
		}
		m.nodes, m.byName[node.Name] = append(m.nodes, node), node
	}
	for _, placed := range cluster.Scheduling.Placed.Value {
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
	verdict := m.judge(pod)
	verdict.Everywhere = slices.Concat(gates(pod), m.schedulerBlockers(pod), verdict.Everywhere)
	for what, outcome := range map[string]facts.Outcome{"nodes": m.cluster.Nodes.Outcome, "other pods": m.cluster.Scheduling.Placed.Outcome} {
		if !outcome.OK() {
			verdict.Unseen = append(verdict.Unseen, what+": "+cmp.Or(outcome.Error, "not read"))
		}
	}
	slices.Sort(verdict.Unseen)
	verdict.Changes = m.changes(pod, verdict)
	return verdict
}

func (m *Model) judge(pod *corev1.Pod) Verdict {
	var verdict Verdict
	filters := []filter{taintFilter(pod), labelFilter(pod), resourceFilter(pod), portFilter(pod), m.volumeFilter(pod, &verdict), m.affinityFilter(pod), m.spreadFilter(pod)}
	if m.cluster.Nodes.OK() && len(m.nodes) == 0 {
		verdict.Everywhere = append(verdict.Everywhere, Blocker{Kind: NoNodes, Detail: "the cluster has no nodes"})
	}
	groups := map[string]int{}
	var blockers []Blocker
	var key []byte
	for _, node := range m.nodes {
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
		case blocker.Kind == Taint && OwnerOf(blocker.Taint.Key).Controller:
			total += 7
		case blocker.Kind == Taint && IsRoleTaint(blocker.Taint.Key):
			total += 4
		case blocker.Kind == Taint, blocker.Kind == Cordon, len(blocker.labels) > 0:
			total += 3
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
	includes := func(all, some Group) bool {
		return len(some.Blockers) < len(all.Blockers) && !slices.ContainsFunc(some.Blockers, func(b Blocker) bool {
			return !slices.ContainsFunc(all.Blockers, func(a Blocker) bool { return a.Kind == b.Kind && a.Key == b.Key })
		})
	}
	var decisive []Group
	for _, group := range v.Groups { // cheapest first, so a subset comes before its supersets
		if !slices.ContainsFunc(decisive, func(other Group) bool { return includes(group, other) }) {
			decisive = append(decisive, group)
		}
	}
	return decisive
}

func gates(pod *corev1.Pod) []Blocker {
	var blockers []Blocker
	for _, gate := range pod.Spec.SchedulingGates {
		blockers = append(blockers, Blocker{Kind: Gate, Key: gate.Name, Detail: "scheduling gate " + gate.Name + " is set; whatever set it must remove it"})
	}
	return blockers
}

// schedulerBlockers takes a pod that no scheduler has commented on as the sign that none serves it.
func (m *Model) schedulerBlockers(pod *corev1.Pod) []Blocker {
	var alive []string
	expired := false
	for _, lease := range m.cluster.Leases.Value {
		if lease.HeldAt(m.cluster.ServerTime) && strings.Contains(lease.Name, "schedul") {
			alive = append(alive, strings.Replace(lease.Name, facts.Scheduler, corev1.DefaultSchedulerName, 1))
		} else if lease.Name == facts.Scheduler {
			expired = true
		}
	}
	name := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
	const patience = 10 // seconds
	ignored := facts.PodCondition(pod, corev1.PodScheduled).Status == "" && m.cluster.ServerTime.Sub(pod.CreationTimestamp.Time).Seconds() > patience
	switch {
	case name == corev1.DefaultSchedulerName && expired:
		return []Blocker{{Kind: NoScheduler, Key: name, Detail: "no scheduler is alive: the kube-scheduler lease has expired"}}
	case name == corev1.DefaultSchedulerName && ignored:
		return []Blocker{{Kind: NoScheduler, Key: name, Detail: "no scheduler has looked at the pod"}}
	case name != corev1.DefaultSchedulerName && facts.PodCondition(pod, corev1.PodScheduled).Status == "" && (ignored || !slices.Contains(alive, name)):
		running := cmp.Or(strings.Join(alive, ", "), "none that could be seen")
		return []Blocker{{Kind: NoScheduler, Key: name, Detail: fmt.Sprintf("no scheduler has taken up schedulerName %q; schedulers that hold a lease: %s", name, running)}}
	}
	return nil
}
