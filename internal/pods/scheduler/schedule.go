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

// Model is a cluster, with what its pods take from each node added up.
type Model struct {
	cluster              *facts.Cluster
	nodes                []*nodeState
	byName               map[string]*nodeState
	existingAntiAffinity []placedTerm
	storage              storage
	hasWorkers           bool
	verdicts             map[string]Verdict // by Template
}

// nodeState is a node, and what its pods have left of it.
type nodeState struct {
	*corev1.Node
	free  map[string]int64       // by resource; negative if the node is overcommitted
	ports []corev1.ContainerPort // the host ports in use
}

// filter returns what one plugin of the scheduler has against a node. It runs for each of thousands
// of nodes, so it leaves costly messages to Blocker.describe.
type filter func(*nodeState) []Blocker

// NewModel prepares a cluster for any number of questions.
func NewModel(cluster *facts.Cluster) *Model {
	m := &Model{
		cluster:    cluster,
		byName:     map[string]*nodeState{},
		storage:    newStorage(&cluster.Scheduling),
		hasWorkers: len(facts.Workers(cluster.Nodes.Value)) > 0,
		verdicts:   map[string]Verdict{},
	}
	for i := range cluster.Nodes.Value {
		m.addNode(&cluster.Nodes.Value[i])
	}
	for i := range cluster.Scheduling.Placed.Value {
		m.addPods(&cluster.Scheduling.Placed.Value[i])
	}
	return m
}

func (m *Model) addNode(node *corev1.Node) {
	state := &nodeState{Node: node, free: map[string]int64{}}
	for name := range node.Status.Allocatable {
		state.free[string(name)] = facts.Amount(node.Status.Allocatable, name)
	}
	m.nodes = append(m.nodes, state)
	m.byName[node.Name] = state
}

// addPods accounts for a set of like pods that have nodes.
func (m *Model) addPods(placed *facts.Placed) {
	for _, t := range newTerms(placed.Namespace, placed.AntiAffinity) {
		m.existingAntiAffinity = append(m.existingAntiAffinity, placedTerm{term: t, nodes: placed.Nodes})
	}
	for name, count := range placed.Nodes {
		node := m.byName[name]
		if node == nil {
			continue
		}
		node.free[string(corev1.ResourcePods)] -= int64(count)
		node.ports = append(node.ports, placed.HostPorts...)
		for resource, amount := range placed.Requests {
			node.free[resource] -= amount * int64(count)
		}
	}
}

// Explain finds all that keeps a pod off each node, and the smallest changes that would help.
func (m *Model) Explain(pod *corev1.Pod) Verdict {
	verdict := m.evaluateCached(pod)
	verdict.Everywhere = slices.Concat(gates(pod), m.schedulerBlockers(pod), verdict.Everywhere)
	verdict.Unknown = slices.Concat(m.unknowns(pod), verdict.Unknown)
	verdict.Changes = m.changes(pod, verdict)
	return verdict
}

// evaluateCached shares the work between pods that differ only in owner, or in claims that rule out no node.
func (m *Model) evaluateCached(pod *corev1.Pod) Verdict {
	nodes := m.candidateNodes(pod)
	var ofClaims Verdict
	volumeFilter := m.volumeFilter(pod, &ofClaims)
	if slices.ContainsFunc(nodes, func(node *nodeState) bool { return len(volumeFilter(node)) > 0 }) {
		return m.evaluate(pod, nodes)
	}

	withoutVolumes := *pod
	withoutVolumes.Spec.Volumes = nil
	template := Template(&withoutVolumes)
	verdict, cached := m.verdicts[template]
	if !cached {
		verdict = m.evaluate(&withoutVolumes, nodes)
		m.verdicts[template] = verdict
	}
	verdict.Everywhere = slices.Concat(ofClaims.Everywhere, verdict.Everywhere)
	verdict.Unknown = ofClaims.Unknown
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

// unknowns lists what the verdict depends on, and could not be read.
func (m *Model) unknowns(pod *corev1.Pod) []string {
	var unknowns []string
	require := func(what string, outcome facts.Outcome) {
		if !outcome.OK() {
			unknowns = append(unknowns, what+": "+cmp.Or(outcome.Error, "not read"))
		}
	}
	if m.needsNamespaceLabels(pod) {
		require("namespaces", m.cluster.Scheduling.Namespaces.Outcome)
	}
	require("nodes", m.cluster.Nodes.Outcome)
	if m.cluster.Access.Value.KubeletCredentials {
		unknowns = append(unknowns, "other nodes: a kubelet's credentials show only its own")
	}
	require("other pods", m.cluster.Scheduling.Placed.Outcome)
	return unknowns
}

// candidateNodes leaves out the other nodes for a pod that is tied to one by name, as a DaemonSet's are.
func (m *Model) candidateNodes(pod *corev1.Pod) []*nodeState {
	required := requiredNodes(pod)
	if required == nil || len(required.NodeSelectorTerms) != 1 {
		return m.nodes
	}
	for _, field := range required.NodeSelectorTerms[0].MatchFields {
		if field.Operator != corev1.NodeSelectorOpIn || len(field.Values) != 1 {
			continue
		}
		if node := m.byName[field.Values[0]]; node != nil {
			return []*nodeState{node}
		}
	}
	return m.nodes
}

// evaluate runs every filter on each of the nodes, and groups the nodes by their blockers.
func (m *Model) evaluate(pod *corev1.Pod, nodes []*nodeState) Verdict {
	var verdict Verdict
	filters := []filter{
		taintFilter(pod),
		labelFilter(pod),
		resourceFilter(pod),
		portFilter(pod),
		m.volumeFilter(pod, &verdict),
		m.affinityFilter(pod),
		m.spreadFilter(pod),
	}
	if m.cluster.Nodes.OK() && len(m.nodes) == 0 {
		verdict.Everywhere = append(verdict.Everywhere, Blocker{Kind: NoNodes, Detail: "the cluster has no nodes"})
	}

	groupIndex := map[string]int{}
	// These two buffers are reused from node to node.
	var blockers []Blocker
	var key []byte
	for _, node := range nodes {
		blockers = blockers[:0]
		for _, apply := range filters {
			blockers = append(blockers, apply(node)...)
		}
		if len(blockers) == 0 {
			verdict.Fits = append(verdict.Fits, node.Name)
			continue
		}
		key = appendGroupKey(key[:0], blockers)
		if i, ok := groupIndex[string(key)]; ok {
			verdict.Groups[i].add(node.Name, blockers)
			continue
		}
		groupIndex[string(key)] = len(verdict.Groups)
		verdict.Groups = append(verdict.Groups, Group{Nodes: []string{node.Name}, Blockers: slices.Clone(blockers)})
	}

	for i := range verdict.Groups {
		verdict.Groups[i].fillDetails()
	}
	slices.SortStableFunc(verdict.Groups, func(a, b Group) int { return a.cost() - b.cost() })
	return verdict
}

// appendGroupKey appends bytes that are equal for nodes with like blockers.
func appendGroupKey(key []byte, blockers []Blocker) []byte {
	for _, blocker := range blockers {
		key = append(key, blocker.Kind...)
		key = append(key, blocker.Key...)
		key = append(key, 0)
	}
	return key
}
