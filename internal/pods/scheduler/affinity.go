package scheduler

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// term is a pod affinity or anti-affinity term, ready to be matched.
type term struct {
	topologyKey       string
	pods              labels.Selector
	podsText          string
	namespaces        []string
	namespaceSelector labels.Selector
	domains           map[string]bool // values of topologyKey at which a matching pod runs
}

// placedTerm is an anti-affinity term of pods that have nodes.
type placedTerm struct {
	term
	nodes map[string]int
}

// selectorOf parses a selector. One that is nil or invalid matches nothing.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// newTerms parses the terms of a pod in a namespace.
func newTerms(namespace string, specs []corev1.PodAffinityTerm) []term {
	terms := make([]term, len(specs))
	for i, spec := range specs {
		pods := selectorOf(spec.LabelSelector)
		terms[i] = term{
			topologyKey:       spec.TopologyKey,
			pods:              pods,
			podsText:          pods.String(),
			namespaces:        spec.Namespaces,
			namespaceSelector: selectorOf(spec.NamespaceSelector),
			domains:           map[string]bool{},
		}
		if len(spec.Namespaces) == 0 && spec.NamespaceSelector == nil {
			terms[i].namespaces = []string{namespace}
		}
	}
	return terms
}

// podTerms returns the pod's required terms.
func podTerms(pod *corev1.Pod) (affinityTerms, antiAffinityTerms []term) {
	spec := pod.Spec.Affinity
	if spec == nil {
		return nil, nil
	}
	if spec.PodAffinity != nil {
		affinityTerms = newTerms(pod.Namespace, spec.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if spec.PodAntiAffinity != nil {
		antiAffinityTerms = newTerms(pod.Namespace, spec.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return affinityTerms, antiAffinityTerms
}

// readsNamespaceLabels reports whether a term asks more of a namespace than its name.
func (t term) readsNamespaceLabels() bool {
	requirements, _ := t.namespaceSelector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName })
}

// needsNamespaceLabels reports whether the pod's terms, or other pods' terms about it, select namespaces by label.
func (m *Model) needsNamespaceLabels(pod *corev1.Pod) bool {
	if slices.ContainsFunc(slices.Concat(podTerms(pod)), term.readsNamespaceLabels) {
		return true
	}
	return slices.ContainsFunc(m.existingAntiAffinity, func(t placedTerm) bool {
		return t.readsNamespaceLabels() && t.pods.Matches(labels.Set(pod.Labels))
	})
}

// undecidable reports whether a term needs labels of namespaces that could not be read.
func (m *Model) undecidable(t term) bool {
	return !m.cluster.Scheduling.Namespaces.OK() && t.readsNamespaceLabels()
}

// matches reports whether a term selects a pod with these labels in this namespace.
func (m *Model) matches(t term, namespace string, podLabels map[string]string) bool {
	if !t.pods.Matches(labels.Set(podLabels)) {
		return false
	}
	if slices.Contains(t.namespaces, namespace) {
		return true
	}
	if m.undecidable(t) {
		return false
	}
	namespaceLabels, read := m.cluster.Scheduling.Namespaces.Value[namespace]
	if !read { // the API server gives every namespace this label
		namespaceLabels = map[string]string{corev1.LabelMetadataName: namespace}
	}
	return t.namespaceSelector.Matches(labels.Set(namespaceLabels))
}

func (m *Model) matchesAll(terms []term, namespace string, podLabels map[string]string) bool {
	return !slices.ContainsFunc(terms, func(t term) bool { return !m.matches(t, namespace, podLabels) })
}

// addDomains records in the term that matching pods run on the nodes.
func (m *Model) addDomains(t term, nodes map[string]int) {
	for name := range nodes {
		node := m.byName[name]
		if node == nil {
			continue
		}
		if domain, ok := node.Labels[t.topologyKey]; ok {
			t.domains[domain] = true
		}
	}
}

// occupied reports whether a matching pod runs in the node's domain.
func (t term) occupied(node *nodeState) bool {
	domain, ok := node.Labels[t.topologyKey]
	return ok && t.domains[domain]
}

// interPodAffinity is all that other pods decide about where one pod may go.
type interPodAffinity struct {
	affinityTerms        []term
	antiAffinityTerms    []term
	existingAntiAffinity []term // other pods' terms that select this pod
	needsMatchingPod     bool   // if not, affinityTerms ask only for their topology labels
}

// affinityFilter models the InterPodAffinity plugin.
func (m *Model) affinityFilter(pod *corev1.Pod) filter {
	a := interPodAffinity{existingAntiAffinity: m.antiAffinityAgainst(pod)}
	a.affinityTerms, a.antiAffinityTerms = podTerms(pod)
	for _, placed := range m.cluster.Scheduling.Placed.Value {
		// The scheduler counts a pod for affinity only if it matches all terms at once.
		if m.matchesAll(a.affinityTerms, placed.Namespace, placed.Labels) {
			for _, t := range a.affinityTerms {
				m.addDomains(t, placed.Nodes)
			}
		}
		for _, t := range a.antiAffinityTerms {
			if m.matches(t, placed.Namespace, placed.Labels) {
				m.addDomains(t, placed.Nodes)
			}
		}
	}

	// The first of a set of pods that want each other may go anywhere.
	anyMatch := slices.ContainsFunc(a.affinityTerms, func(t term) bool { return len(t.domains) > 0 })
	isFirst := !anyMatch && m.matchesAll(a.affinityTerms, pod.Namespace, pod.Labels)
	unknown := !m.cluster.Scheduling.Placed.OK() || slices.ContainsFunc(a.affinityTerms, m.undecidable)
	a.needsMatchingPod = !isFirst && !unknown
	return a.blockers
}

// antiAffinityAgainst returns the other pods' terms that select the pod. Terms that read alike are merged.
func (m *Model) antiAffinityAgainst(pod *corev1.Pod) []term {
	type termID struct{ topologyKey, pods string }
	var terms []term
	index := map[termID]int{}
	for _, placed := range m.existingAntiAffinity {
		if !m.matches(placed.term, pod.Namespace, pod.Labels) {
			continue
		}
		id := termID{placed.topologyKey, placed.podsText}
		if _, seen := index[id]; !seen {
			index[id] = len(terms)
			terms = append(terms, term{topologyKey: id.topologyKey, podsText: id.pods, domains: map[string]bool{}})
		}
		m.addDomains(terms[index[id]], placed.nodes)
	}
	return terms
}

func (a *interPodAffinity) blockers(node *nodeState) (blockers []Blocker) {
	for _, t := range a.affinityTerms {
		if _, labeled := node.Labels[t.topologyKey]; !labeled {
			blockers = append(blockers, t.blocker(PodAffinity, "unlabeled",
				"pod affinity to {%s} needs the node label %s, which is missing"))
			continue
		}
		if !a.needsMatchingPod || t.occupied(node) {
			continue
		}
		if len(a.affinityTerms) > 1 {
			blockers = append(blockers, t.blocker(PodAffinity, "unmatched-all",
				"pod affinity requires a pod {%s} in the same %s; there is none that matches all its terms at once"))
		} else {
			blockers = append(blockers, t.blocker(PodAffinity, "unmatched",
				"pod affinity requires a pod {%s} in the same %s; there is none"))
		}
	}
	for _, t := range a.antiAffinityTerms {
		if t.occupied(node) {
			blockers = append(blockers, t.blocker(AntiAffinity, "own",
				"pod anti-affinity: a pod {%s} runs in the same %s"))
		}
	}
	for _, t := range a.existingAntiAffinity {
		if t.occupied(node) {
			blockers = append(blockers, t.blocker(AntiAffinity, "existing",
				"another pod's anti-affinity keeps pods {%s} out of its %s"))
		}
	}
	return blockers
}

// blocker reports that a node fails the term. variant tells the ways to fail apart in the Key, and
// format takes the pod selector and the topology key.
func (t term) blocker(kind Kind, variant, format string) Blocker {
	pods, topologyKey := t.podsText, t.topologyKey
	return Blocker{
		Kind:     kind,
		Key:      variant + " " + topologyKey + " " + pods,
		describe: func() string { return fmt.Sprintf(format, pods, topologyKey) },
	}
}
