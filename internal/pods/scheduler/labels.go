package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"kdoctor/internal/facts"
)

// requirement is one condition on a node's labels or name, ready to be matched.
type requirement struct {
	corev1.NodeSelectorRequirement
	text    string
	onField bool
	matcher *nodeaffinity.LazyErrorNodeSelector
	named   map[string]bool // the other values that nodes were seen to have
}

func newRequirement(r corev1.NodeSelectorRequirement, onField bool) requirement {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{r}}
	if onField {
		term = corev1.NodeSelectorTerm{MatchFields: term.MatchExpressions}
	}
	text := fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ","))
	if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
		text = r.Key + "=" + r.Values[0]
	}
	selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
	return requirement{r, strings.TrimSpace(text), onField, nodeaffinity.NewLazyErrorNodeSelector(selector), map[string]bool{}}
}

func requiredNodes(pod *corev1.Pod) *corev1.NodeSelector {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// labelFilter reports each unmet entry of nodeSelector, and those of the affinity term that comes closest.
func labelFilter(pod *corev1.Pod) filter {
	var selector []requirement
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		r := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.Spec.NodeSelector[key]}}
		selector = append(selector, newRequirement(r, false))
	}
	var terms [][]requirement
	required := requiredNodes(pod)
	if required != nil {
		for _, term := range required.NodeSelectorTerms {
			var all []requirement
			for i, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				all = append(all, newRequirement(r, i >= len(term.MatchExpressions)))
			}
			if len(all) > 0 {
				terms = append(terms, all)
			}
		}
	}
	return func(node *nodeState) []Blocker {
		var closest []Blocker
		if required != nil {
			closest = []Blocker{{Kind: NodeAffinity, Detail: "node affinity has only empty terms, which match no node"}}
		}
		for i, term := range terms {
			if missed := unmet(NodeAffinity, "node affinity", term, node); i == 0 || len(missed) < len(closest) {
				closest = missed
			}
		}
		return append(unmet(Selector, "nodeSelector", selector, node), closest...)
	}
}

func unmet(kind Kind, origin string, requirements []requirement, node *nodeState) (blockers []Blocker) {
	for _, r := range requirements {
		if matches, _ := r.matcher.Match(node.Node); matches {
			continue
		}
		has := r.describe(node)
		blockers = append(blockers, Blocker{
			Kind: kind, Key: r.text + has, labels: r.relabel(node),
			word: func() string { return origin + " wants " + r.text + "; " + has },
		})
	}
	return blockers
}

// describe says what a node has in place of what is wanted, pointing out near misses.
func (r requirement) describe(node *nodeState) string {
	const mostNamed = 4 // or a label that differs on every node would make each a group
	value, present := node.Labels[r.Key]
	if r.onField {
		value, present = node.Name, true
	}
	switch isName := r.onField || r.Key == corev1.LabelHostname; {
	case present && r.Operator == corev1.NodeSelectorOpIn && slices.ContainsFunc(r.Values, func(v string) bool { return v != value && strings.EqualFold(v, value) }):
		return "the node has " + r.Key + "=" + value + ", which differs only in case"
	case isName && r.Operator == corev1.NodeSelectorOpNotIn:
		return "that rules this node out"
	case isName:
		return "this is another node"
	case present && strings.HasSuffix(r.Key, "kubernetes.io/os"):
		return "the node runs " + value
	case present && !r.named[value] && len(r.named) == mostNamed:
		return "the node has yet another value"
	case present:
		r.named[value] = true
		return "the node has " + r.Key + "=" + value
	}
	if successor := successorOf(r.Key); successor != "" {
		if value, ok := node.Labels[successor]; ok {
			return "that label is retired, and the node has " + successor + "=" + value
		}
	}
	for key, value := range node.Labels {
		if strings.EqualFold(key, r.Key) {
			return "the node has " + key + "=" + value + ", whose key differs only in case"
		}
	}
	return "the node has no such label"
}

func successorOf(key string) string {
	switch name, _ := strings.CutPrefix(key, "failure-domain.beta.kubernetes.io/"); {
	case key == facts.MasterTaint:
		return facts.ControlPlaneTaint
	case key == corev1.LabelInstanceType:
		return corev1.LabelInstanceTypeStable
	case name != key:
		return "topology.kubernetes.io/" + name
	case strings.HasPrefix(key, "beta."):
		return strings.TrimPrefix(key, "beta.")
	}
	return ""
}

// relabel returns the argument of kubectl label that meets the requirement, unless that would
// misstate a fact about the machine.
func (r requirement) relabel(node *nodeState) []string {
	_, present := node.Labels[r.Key]
	successor := successorOf(r.Key)
	current, renamed := node.Labels[successor]
	switch {
	case r.onField, r.Key == facts.ControlPlaneTaint, r.Key == facts.MasterTaint && !renamed:
		return nil
	case r.Key != facts.MasterTaint && renamed && !present: // a retired label may only repeat its successor
		if r.Operator == corev1.NodeSelectorOpExists || r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, current) {
			return []string{r.Key + "=" + current}
		}
		return nil
	case isDiscovered(r.Key), isDiscovered(successor), present && (isLocation(r.Key) || isLocation(successor)):
		return nil
	case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0:
		return []string{r.Key + "=" + r.Values[0]}
	case r.Operator == corev1.NodeSelectorOpExists:
		return []string{r.Key + "="}
	case r.Operator == corev1.NodeSelectorOpNotIn, r.Operator == corev1.NodeSelectorOpDoesNotExist:
		return []string{r.Key + "-"}
	}
	return nil
}

// isDiscovered reports whether a program sets the label from what it finds on the machine.
func isDiscovered(key string) bool {
	return slices.Contains([]string{corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelHostname, corev1.LabelWindowsBuild, corev1.LabelInstanceTypeStable}, key) ||
		strings.HasPrefix(key, "feature.node.kubernetes.io/")
}

// isLocation reports whether volumes and traffic follow the label. Without a cloud it is set by
// hand, so it may be added, but not changed.
func isLocation(key string) bool { return strings.HasPrefix(key, "topology.") }
