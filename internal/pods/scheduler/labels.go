package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// maxNamedValues limits the groups that one requirement makes. A label that differs on every node
// would otherwise make each node a group.
const maxNamedValues = 4

// requirement is one condition on a node's labels or name, ready to be matched.
type requirement struct {
	corev1.NodeSelectorRequirement
	text    string
	onField bool // it is from matchFields, and so about the node's name
	matcher *nodeaffinity.LazyErrorNodeSelector
	named   map[string]bool // the other values that nodes were seen to have
}

func newRequirement(spec corev1.NodeSelectorRequirement, onField bool) *requirement {
	var term corev1.NodeSelectorTerm
	if onField {
		term.MatchFields = []corev1.NodeSelectorRequirement{spec}
	} else {
		term.MatchExpressions = []corev1.NodeSelectorRequirement{spec}
	}
	selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}

	text := formatRequirement(spec)
	if spec.Operator == corev1.NodeSelectorOpIn && len(spec.Values) == 1 {
		text = spec.Key + "=" + spec.Values[0]
	}
	return &requirement{
		NodeSelectorRequirement: spec,
		text:                    strings.TrimSpace(text),
		onField:                 onField,
		matcher:                 nodeaffinity.NewLazyErrorNodeSelector(selector),
		named:                   map[string]bool{},
	}
}

func formatRequirement(spec corev1.NodeSelectorRequirement) string {
	return fmt.Sprintf("%s %s %s", spec.Key, spec.Operator, strings.Join(spec.Values, ","))
}

// requiredNodes returns the pod's required node affinity, or nil.
func requiredNodes(pod *corev1.Pod) *corev1.NodeSelector {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// labelFilter models the NodeAffinity plugin. It reports each unmet entry of nodeSelector, and those
// of the affinity term that comes closest.
func labelFilter(pod *corev1.Pod) filter {
	selector := selectorRequirements(pod.Spec.NodeSelector)
	required := requiredNodes(pod)
	terms := termRequirements(required)
	return func(node *nodeState) []Blocker {
		var closest []Blocker
		if required != nil && len(terms) == 0 {
			closest = []Blocker{{Kind: NodeAffinity, Detail: "node affinity has only empty terms, which match no node"}}
		}
		for i, term := range terms {
			missed := unmet(NodeAffinity, "node affinity", term, node)
			if i == 0 || len(missed) < len(closest) {
				closest = missed
			}
		}
		return append(unmet(Selector, "nodeSelector", selector, node), closest...)
	}
}

func selectorRequirements(nodeSelector map[string]string) []*requirement {
	var requirements []*requirement
	for _, key := range slices.Sorted(maps.Keys(nodeSelector)) {
		spec := corev1.NodeSelectorRequirement{
			Key:      key,
			Operator: corev1.NodeSelectorOpIn,
			Values:   []string{nodeSelector[key]},
		}
		requirements = append(requirements, newRequirement(spec, false))
	}
	return requirements
}

// termRequirements returns the requirements of each term that has any. A node must meet all those of one term.
func termRequirements(required *corev1.NodeSelector) [][]*requirement {
	if required == nil {
		return nil
	}
	var terms [][]*requirement
	for _, term := range required.NodeSelectorTerms {
		var requirements []*requirement
		for _, spec := range term.MatchExpressions {
			requirements = append(requirements, newRequirement(spec, false))
		}
		for _, spec := range term.MatchFields {
			requirements = append(requirements, newRequirement(spec, true))
		}
		if len(requirements) > 0 {
			terms = append(terms, requirements)
		}
	}
	return terms
}

// unmet returns a blocker for each requirement that the node fails. origin names their place in the pod's spec.
func unmet(kind Kind, origin string, requirements []*requirement, node *nodeState) (blockers []Blocker) {
	for _, r := range requirements {
		if matches, _ := r.matcher.Match(node.Node); matches {
			continue
		}
		actual := r.mismatchOn(node)
		blockers = append(blockers, Blocker{
			Kind:     kind,
			Key:      r.text + " " + string(actual.kind) + " " + actual.key + "=" + actual.value,
			labelArg: r.labelArg(node),
			describe: func() string { return origin + " requires " + r.text + "; " + actual.String() },
		})
	}
	return blockers
}

// mismatch is what a node has in place of what a requirement wants.
type mismatch struct {
	kind       mismatchKind
	key, value string // the node's label, if the message shows it
}

type mismatchKind string

const (
	valueCase    mismatchKind = "value-case"
	keyCase      mismatchKind = "key-case"
	excludedNode mismatchKind = "excluded-node"
	otherNode    mismatchKind = "other-node"
	otherOS      mismatchKind = "other-os"
	otherValue   mismatchKind = "other-value"
	unnamedValue mismatchKind = "unnamed-value"
	renamedLabel mismatchKind = "renamed-label"
	missingLabel mismatchKind = "missing-label"
)

func (m mismatch) String() string {
	label := m.key + "=" + m.value
	switch m.kind {
	case valueCase:
		return "the node has " + label + ", which differs only in case"
	case keyCase:
		return "the node has " + label + ", whose key differs only in case"
	case excludedNode:
		return "that rules this node out"
	case otherNode:
		return "this is a different node"
	case otherOS:
		return "the node runs " + m.value
	case otherValue:
		return "the node has " + label
	case unnamedValue:
		return "the node has a different value"
	case renamedLabel:
		return "that label is deprecated, and the node has " + label
	default:
		return "the node has no such label"
	}
}

// mismatchOn compares the requirement with a node that fails it, and looks for near misses.
func (r *requirement) mismatchOn(node *nodeState) mismatch {
	value, present := node.Labels[r.Key]
	if r.onField {
		value, present = node.Name, true
	}
	isName := r.onField || r.Key == corev1.LabelHostname
	switch {
	case present && r.wantsInOtherCase(value):
		return mismatch{valueCase, r.Key, value}
	case isName && r.Operator == corev1.NodeSelectorOpNotIn:
		return mismatch{kind: excludedNode}
	case isName:
		return mismatch{kind: otherNode}
	case !present:
		return similarLabel(node, r.Key)
	case strings.HasSuffix(r.Key, "kubernetes.io/os"):
		return mismatch{kind: otherOS, value: value}
	case !r.named[value] && len(r.named) == maxNamedValues:
		return mismatch{kind: unnamedValue}
	}
	r.named[value] = true
	return mismatch{otherValue, r.Key, value}
}

func (r *requirement) wantsInOtherCase(value string) bool {
	return r.Operator == corev1.NodeSelectorOpIn && slices.ContainsFunc(r.Values, func(wanted string) bool {
		return wanted != value && strings.EqualFold(wanted, value)
	})
}

// similarLabel looks for the label that was probably meant by a key that the node lacks.
func similarLabel(node *nodeState, wanted string) mismatch {
	if successor := successorOf(wanted); successor != "" {
		if value, ok := node.Labels[successor]; ok {
			return mismatch{renamedLabel, successor, value}
		}
	}
	for key, value := range node.Labels {
		if strings.EqualFold(key, wanted) {
			return mismatch{keyCase, key, value}
		}
	}
	return mismatch{kind: missingLabel}
}
