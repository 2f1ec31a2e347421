package scheduler

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

type constraint struct {
	corev1.TopologySpreadConstraint
	pods        labels.Selector
	counts      map[string]int
	least, self int
}

func (c constraint) tooFewDomains() bool {
	return c.MinDomains != nil && len(c.counts) < int(*c.MinDomains)
}

func (m *Model) spreadFilter(pod *corev1.Pod) filter {
	var constraints []constraint
	for _, spec := range pod.Spec.TopologySpreadConstraints {
		if spec.WhenUnsatisfiable == corev1.DoNotSchedule {
			constraints = append(constraints, constraint{TopologySpreadConstraint: spec, pods: spreadSelector(pod, spec), counts: map[string]int{}})
		}
	}
	for i := range constraints {
		m.count(pod, &constraints[i], constraints)
	}
	return func(node *nodeState) (blockers []Blocker) {
		for _, c := range constraints {
			domain, ok := node.Labels[c.TopologyKey]
			if !ok {
				blockers = append(blockers, Blocker{Kind: Spread, Key: "no " + c.TopologyKey, word: func() string {
					return "topology spread needs the node label " + c.TopologyKey + ", which is missing"
				}})
			} else if skew := c.counts[domain] + c.self - c.least; skew > int(c.MaxSkew) {
				blockers = append(blockers, Blocker{Kind: Spread, Key: c.TopologyKey, short: int64(skew), word: func() string {
					if c.tooFewDomains() {
						return fmt.Sprintf("topology spread over %s: %s holds %d of {%s}, and maxSkew %d is the most while only %d of minDomains %d exist",
							c.TopologyKey, domain, c.counts[domain], c.pods, c.MaxSkew, len(c.counts), *c.MinDomains)
					}
					return fmt.Sprintf("topology spread over %s: %s holds %d of {%s} and the emptiest %d, so the skew would be %d; maxSkew is %d",
						c.TopologyKey, domain, c.counts[domain], c.pods, c.least, skew, c.MaxSkew)
				}})
			}
		}
		return blockers
	}
}

func spreadSelector(pod *corev1.Pod, spec corev1.TopologySpreadConstraint) labels.Selector {
	selector := selectorOf(spec.LabelSelector)
	for _, key := range spec.MatchLabelKeys {
		if value, ok := pod.Labels[key]; ok && spec.LabelSelector != nil {
			same, _ := labels.SelectorFromSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	return selector
}

// count fills in how many matching pods each eligible domain holds.
func (m *Model) count(pod *corev1.Pod, c *constraint, all []constraint) {
	onNode := map[string]int{}
	for _, placed := range m.cluster.Scheduling.Placed.Value {
		if placed.Namespace == pod.Namespace && !placed.Terminating && !c.pods.Empty() && c.pods.Matches(labels.Set(placed.Labels)) {
			for name, count := range placed.Nodes {
				onNode[name] += count
			}
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	honoursAffinity := c.NodeAffinityPolicy == nil || *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	honoursTaints := c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	for _, node := range m.nodes {
		selected, _ := affinity.Match(node.Node)
		tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return untolerated(pod, taint) })
		unlabelled := slices.ContainsFunc(all, func(other constraint) bool { return !labels.Set(node.Labels).Has(other.TopologyKey) })
		if !unlabelled && (selected || !honoursAffinity) && (!tainted || !honoursTaints) {
			c.counts[node.Labels[c.TopologyKey]] += onNode[node.Name]
		}
	}
	if len(c.counts) > 0 && !c.tooFewDomains() {
		c.least = slices.Min(slices.Collect(maps.Values(c.counts)))
	}
	if c.pods.Matches(labels.Set(pod.Labels)) {
		c.self = 1
	}
}
