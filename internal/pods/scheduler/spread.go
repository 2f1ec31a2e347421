package scheduler

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// constraint is a topology spread constraint, with the pods that it counts.
type constraint struct {
	corev1.TopologySpreadConstraint
	pods      labels.Selector
	counts    map[string]int // matching pods, by eligible domain
	minCount  int            // the global minimum, from which skew is measured
	selfMatch int            // 1 if the pod matches its own selector
}

// spreadFilter models the PodTopologySpread plugin.
func (m *Model) spreadFilter(pod *corev1.Pod) filter {
	var constraints []*constraint
	for _, spec := range pod.Spec.TopologySpreadConstraints {
		if spec.WhenUnsatisfiable == corev1.DoNotSchedule {
			constraints = append(constraints, &constraint{
				TopologySpreadConstraint: spec,
				pods:                     spreadSelector(pod, spec),
				counts:                   map[string]int{},
			})
		}
	}
	for _, c := range constraints {
		m.countDomains(pod, c, constraints)
	}
	return func(node *nodeState) (blockers []Blocker) {
		for _, c := range constraints {
			if blocker, blocked := c.check(node); blocked {
				blockers = append(blockers, blocker)
			}
		}
		return blockers
	}
}

func (c *constraint) check(node *nodeState) (blocker Blocker, blocked bool) {
	domain, labeled := node.Labels[c.TopologyKey]
	if !labeled {
		return Blocker{Kind: Spread, Key: missingKey + c.TopologyKey, describe: func() string {
			return "topology spread needs the node label " + c.TopologyKey + ", which is missing"
		}}, true
	}
	skew := c.counts[domain] + c.selfMatch - c.minCount
	if skew <= int(c.MaxSkew) {
		return Blocker{}, false
	}
	return Blocker{Kind: Spread, Key: c.TopologyKey, shortfall: int64(skew), describe: func() string {
		return c.describeSkew(domain, skew)
	}}, true
}

func (c *constraint) describeSkew(domain string, skew int) string {
	count := fmt.Sprintf("topology spread over %s: %s has %d matching {%s}", c.TopologyKey, domain, c.counts[domain], c.pods)
	if c.tooFewDomains() {
		return fmt.Sprintf("%s, and maxSkew %d is the limit while only %d of minDomains %d exist",
			count, c.MaxSkew, len(c.counts), *c.MinDomains)
	}
	return fmt.Sprintf("%s and the minimum is %d, so the skew would be %d; maxSkew is %d", count, c.minCount, skew, c.MaxSkew)
}

func (c *constraint) tooFewDomains() bool {
	return c.MinDomains != nil && len(c.counts) < int(*c.MinDomains)
}

// spreadSelector narrows the constraint's selector by the pod's own values of matchLabelKeys.
func spreadSelector(pod *corev1.Pod, spec corev1.TopologySpreadConstraint) labels.Selector {
	selector := selectorOf(spec.LabelSelector)
	if spec.LabelSelector == nil {
		return selector
	}
	for _, key := range spec.MatchLabelKeys {
		if value, ok := pod.Labels[key]; ok {
			same, _ := labels.SelectorFromSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	return selector
}

// countDomains fills in how many matching pods each eligible domain has.
func (m *Model) countDomains(pod *corev1.Pod, c *constraint, all []*constraint) {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	honorsAffinity := ptr.Deref(c.NodeAffinityPolicy, honor) == honor
	honorsTaints := ptr.Deref(c.NodeTaintsPolicy, ignore) == honor
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	onNode := m.countPods(pod.Namespace, c.pods)
	for _, node := range m.nodes {
		// The scheduler leaves out a node that lacks the label of any constraint, not only of this one.
		if !hasTopologyLabels(node, all) {
			continue
		}
		if selected, _ := affinity.Match(node.Node); honorsAffinity && !selected {
			continue
		}
		if honorsTaints && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return untolerated(pod, t) }) {
			continue
		}
		c.counts[node.Labels[c.TopologyKey]] += onNode[node.Name]
	}
	// With fewer domains than minDomains, the global minimum is 0.
	if len(c.counts) > 0 && !c.tooFewDomains() {
		c.minCount = slices.Min(slices.Collect(maps.Values(c.counts)))
	}
	if c.pods.Matches(labels.Set(pod.Labels)) {
		c.selfMatch = 1
	}
}

// countPods returns the number of matching pods on each node. Like the scheduler, it counts no
// terminating pod, and none at all for an empty selector.
func (m *Model) countPods(namespace string, selector labels.Selector) map[string]int {
	if selector.Empty() {
		return nil
	}
	onNode := map[string]int{}
	for _, placed := range m.cluster.Scheduling.Placed.Value {
		if placed.Namespace != namespace || placed.Terminating || !selector.Matches(labels.Set(placed.Labels)) {
			continue
		}
		for name, count := range placed.Nodes {
			onNode[name] += count
		}
	}
	return onNode
}

func hasTopologyLabels(node *nodeState, constraints []*constraint) bool {
	for _, c := range constraints {
		if _, ok := node.Labels[c.TopologyKey]; !ok {
			return false
		}
	}
	return true
}
