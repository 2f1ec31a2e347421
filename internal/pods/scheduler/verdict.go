package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

// Kind names a kind of Blocker.
type Kind string

// The kinds of Blocker.
const (
	Taint         Kind = "taint"
	Cordon        Kind = "cordon"
	Selector      Kind = "node-selector"
	NodeAffinity  Kind = "node-affinity"
	Resources     Kind = "resources"
	PodCount      Kind = "pod-count"
	HostPort      Kind = "host-port"
	Volume        Kind = "volume"
	Provisioning  Kind = "volume-provisioning"
	ResourceClaim Kind = "resource-claim"
	PodAffinity   Kind = "pod-affinity"
	AntiAffinity  Kind = "pod-anti-affinity"
	Spread        Kind = "topology-spread"
	Gate          Kind = "scheduling-gate"
	NoScheduler   Kind = "scheduler"
	NoNodes       Kind = "no-nodes"
)

// missingKey starts the Key of a blocker whose node lacks a resource or a label altogether.
const missingKey = "no "

// Blocker is one reason why a pod cannot go to a node, or to any.
type Blocker struct {
	Kind   Kind   `json:"kind"`
	Detail string `json:"detail"`

	Key   string       `json:"-"` // with Kind, what makes two nodes alike
	Taint corev1.Taint `json:"-"`

	absent    bool          // the node has none of a resource, so making room cannot help
	heldBack  bool          // the scheduler runs, so starting it cannot help
	labelArg  string        // the argument of kubectl label that would remove the blocker
	shortfall int64         // how far the node is from fitting
	describe  func() string // gives Detail; it is called once for each group instead of each node
}

func (b Blocker) identity() string { return string(b.Kind) + " " + b.Key }

// isControllerTaint reports whether the blocker is a taint that a controller adds and removes.
func (b Blocker) isControllerTaint() bool {
	return b.Kind == Taint && facts.OwnerOfTaint(b.Taint.Key).Controller
}

// cost ranks how much it takes, and how unwise it is, to get past the blocker.
func (b Blocker) cost() int {
	const (
		oneCommand      = 3
		roleTaint       = 4
		needsDecision   = 5
		needsHardware   = 6
		controllerTaint = 7
	)
	switch {
	case b.isControllerTaint():
		return controllerTaint
	case b.Kind == Taint && facts.IsRoleTaint(b.Taint.Key):
		return roleTaint
	case b.Kind == Taint, b.Kind == Cordon, b.labelArg != "":
		return oneCommand
	case b.absent:
		return needsHardware
	}
	return needsDecision
}

// Group is the nodes that have the same blockers.
type Group struct {
	Nodes    []string  `json:"nodes"`
	Blockers []Blocker `json:"blockers"`
}

// add takes in a node whose blockers are like the group's. Of each blocker, the group keeps the
// figures of the node that comes closest.
func (g *Group) add(node string, blockers []Blocker) {
	g.Nodes = append(g.Nodes, node)
	for i, blocker := range blockers {
		if blocker.shortfall < g.Blockers[i].shortfall {
			g.Blockers[i] = blocker
		}
	}
}

// fillDetails formats the messages that the filters have put off.
func (g *Group) fillDetails() {
	for i, blocker := range g.Blockers {
		if blocker.describe != nil {
			g.Blockers[i].Detail = blocker.describe()
		}
	}
}

func (g *Group) cost() int {
	total := 0
	for _, blocker := range g.Blockers {
		total += blocker.cost()
	}
	return total
}

// Verdict is why a pod has no node.
type Verdict struct {
	Everywhere []Blocker `json:"blockers,omitempty"`   // of the pod itself
	Groups     []Group   `json:"nodeGroups,omitempty"` // the easiest to unblock first
	Fits       []string  `json:"fits,omitempty"`       // nodes with no blocker of their own
	Unknown    []string  `json:"unseen,omitempty"`     // what matters and could not be read
	Changes    []Change  `json:"changes,omitempty"`
}

// Schedulable reports whether nothing was found against the pod.
func (v Verdict) Schedulable() bool { return len(v.Everywhere) == 0 && len(v.Fits) > 0 }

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
		slices.Sort(set)
		if !kept.hasSubsetOf(set) {
			kept.add(set)
			decisive = append(decisive, group)
		}
	}
	return decisive
}

// blockerSets is a trie of sorted sets. Comparing each pair would be too slow where every node is
// a group of its own.
type blockerSets struct {
	ends bool // a set ends here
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
