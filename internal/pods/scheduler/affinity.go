package scheduler

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// term is a pod affinity term, ready to be matched.
type term struct {
	key, text         string
	pods, byNamespace labels.Selector
	namespaces        []string
	domains           map[string]bool // values of key at which a matching pod runs
}

// repellent is an anti-affinity term of pods that are placed.
type repellent struct {
	term
	nodes map[string]int
}

func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func newTerms(namespace string, specs []corev1.PodAffinityTerm) []term {
	terms := make([]term, len(specs))
	for i, spec := range specs {
		pods := selectorOf(spec.LabelSelector)
		terms[i] = term{spec.TopologyKey, pods.String(), pods, selectorOf(spec.NamespaceSelector), spec.Namespaces, map[string]bool{}}
		if len(spec.Namespaces) == 0 && spec.NamespaceSelector == nil {
			terms[i].namespaces = []string{namespace}
		}
	}
	return terms
}

func podTerms(pod *corev1.Pod) (wanted, shunned []term) {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		wanted = newTerms(pod.Namespace, affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		shunned = newTerms(pod.Namespace, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return wanted, shunned
}

// readsNamespaceLabels reports whether a term asks more of a namespace than its name.
func (t term) readsNamespaceLabels() bool {
	requirements, _ := t.byNamespace.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName })
}

func (m *Model) needsNamespaceLabels(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(podTerms(pod)), term.readsNamespaceLabels) ||
		slices.ContainsFunc(m.repelling, func(r repellent) bool { return r.readsNamespaceLabels() && r.pods.Matches(labels.Set(pod.Labels)) })
}

func (m *Model) undecidable(t term) bool {
	return !m.cluster.Scheduling.Namespaces.OK() && t.readsNamespaceLabels()
}

func (m *Model) matches(t term, namespace string, podLabels map[string]string) bool {
	if !t.pods.Matches(labels.Set(podLabels)) {
		return false
	}
	namespaceLabels, read := m.cluster.Scheduling.Namespaces.Value[namespace]
	if !read {
		namespaceLabels = map[string]string{corev1.LabelMetadataName: namespace}
	}
	return slices.Contains(t.namespaces, namespace) || !m.undecidable(t) && t.byNamespace.Matches(labels.Set(namespaceLabels))
}

func (m *Model) occupy(t term, nodes map[string]int) {
	for name := range nodes {
		if node := m.byName[name]; node != nil {
			if domain, ok := node.Labels[t.key]; ok {
				t.domains[domain] = true
			}
		}
	}
}

func (m *Model) affinityFilter(pod *corev1.Pod) filter {
	wanted, shunned := podTerms(pod)
	matchesAll := func(namespace string, podLabels map[string]string) bool {
		return !slices.ContainsFunc(wanted, func(t term) bool { return !m.matches(t, namespace, podLabels) })
	}
	for _, placed := range m.cluster.Scheduling.Placed.Value {
		for _, t := range wanted {
			if matchesAll(placed.Namespace, placed.Labels) {
				m.occupy(t, placed.Nodes)
			}
		}
		for _, t := range shunned {
			if m.matches(t, placed.Namespace, placed.Labels) {
				m.occupy(t, placed.Nodes)
			}
		}
	}
	own, index := len(shunned), map[[2]string]int{}
	for _, r := range m.repelling {
		if !m.matches(r.term, pod.Namespace, pod.Labels) {
			continue
		}
		id := [2]string{r.key, r.text}
		if _, seen := index[id]; !seen {
			index[id], shunned = len(shunned), append(shunned, term{key: r.key, text: r.text, domains: map[string]bool{}})
		}
		m.occupy(shunned[index[id]], r.nodes)
	}
	// The first of a set of pods that want each other may go anywhere.
	first := matchesAll(pod.Namespace, pod.Labels) && !slices.ContainsFunc(wanted, func(t term) bool { return len(t.domains) > 0 })
	unknown := !m.cluster.Scheduling.Placed.OK() || slices.ContainsFunc(wanted, m.undecidable)
	noPartner := "pod affinity wants a pod {%s} in the same %s; there is none"
	if len(wanted) > 1 {
		noPartner += " that matches all its terms at once"
	}
	return func(node *nodeState) (blockers []Blocker) {
		add := func(kind Kind, t term, format string) {
			blockers = append(blockers, Blocker{Kind: kind, Key: format + t.key + " " + t.text, word: func() string { return fmt.Sprintf(format, t.text, t.key) }})
		}
		for _, t := range wanted {
			if domain, ok := node.Labels[t.key]; !ok {
				add(PodAffinity, t, "pod affinity to {%s} needs the node label %s, which is missing")
			} else if !t.domains[domain] && !first && !unknown {
				add(PodAffinity, t, noPartner)
			}
		}
		for i, t := range shunned {
			if domain, ok := node.Labels[t.key]; ok && t.domains[domain] && i < own {
				add(AntiAffinity, t, "pod anti-affinity: a pod {%s} runs in the same %s")
			} else if ok && t.domains[domain] {
				add(AntiAffinity, t, "another pod's anti-affinity keeps pods {%s} out of its %s")
			}
		}
		return blockers
	}
}
