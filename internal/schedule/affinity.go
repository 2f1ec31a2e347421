package schedule

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// term is a pod affinity term, ready to be matched.
type term struct {
	key               string
	pods, byNamespace labels.Selector
	namespaces        []string
	domains           map[string]bool // values of key at which a matching pod runs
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
		terms[i] = term{spec.TopologyKey, selectorOf(spec.LabelSelector), selectorOf(spec.NamespaceSelector), spec.Namespaces, map[string]bool{}}
		if len(spec.Namespaces) == 0 && spec.NamespaceSelector == nil {
			terms[i].namespaces = []string{namespace}
		}
	}
	return terms
}

func (m *Model) matches(t term, namespace string, podLabels map[string]string) bool {
	inScope := slices.Contains(t.namespaces, namespace) || t.byNamespace.Matches(labels.Set(m.cluster.Scheduling.Namespaces.Value[namespace]))
	return inScope && t.pods.Matches(labels.Set(podLabels))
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
	var wanted, shunned, shunning []term
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		wanted = newTerms(pod.Namespace, affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		shunned = newTerms(pod.Namespace, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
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
		for _, t := range newTerms(placed.Namespace, placed.AntiAffinity) {
			if !m.matches(t, pod.Namespace, pod.Labels) {
				continue
			}
			if i := slices.IndexFunc(shunning, func(o term) bool { return o.key == t.key && o.pods.String() == t.pods.String() }); i >= 0 {
				t = shunning[i]
			} else {
				shunning = append(shunning, t)
			}
			m.occupy(t, placed.Nodes)
		}
	}
	// The first of a set of pods that want each other may go anywhere.
	first := matchesAll(pod.Namespace, pod.Labels) && !slices.ContainsFunc(wanted, func(t term) bool { return len(t.domains) > 0 })
	unknown := !m.cluster.Scheduling.Placed.OK()
	return func(node *nodeState) (blockers []Blocker) {
		add := func(kind Kind, t term, format string) {
			blockers = append(blockers, Blocker{Kind: kind, Key: format + t.key, word: func() string { return fmt.Sprintf(format, t.pods, t.key) }})
		}
		for _, t := range wanted {
			if domain, ok := node.Labels[t.key]; !ok {
				add(PodAffinity, t, "pod affinity to {%s} needs the node label %s, which is missing")
			} else if !t.domains[domain] && !first && !unknown {
				add(PodAffinity, t, "pod affinity wants a pod {%s} in the same %s; there is none")
			}
		}
		for i, t := range slices.Concat(shunned, shunning) {
			if domain, ok := node.Labels[t.key]; ok && t.domains[domain] && i < len(shunned) {
				add(AntiAffinity, t, "pod anti-affinity: a pod {%s} runs in the same %s")
			} else if ok && t.domains[domain] {
				add(AntiAffinity, t, "another pod's anti-affinity keeps pods {%s} out of its %s")
			}
		}
		return blockers
	}
}
