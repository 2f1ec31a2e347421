package checks

import (
	"maps"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const nodesPathsID checkid.ID = "nodes.paths"

func nodesPaths() Check {
	return Check{
		ID:          nodesPathsID,
		Title:       "The pods of all nodes reach each other",
		Description: `A node sees only that its packets get no answer. Together, the nodes show whether one node or one link is at fault.`,
		Method:      `What network.pods has found on each node, as a matrix. Each node tries pods on up to three others.`,
		ManualFix:   `Look at the firewall and the routes of that node, and at whatever lies between the two ends of that link.`,
		Breaks:      []capability.Kind{capability.PodLinks},
		Compare:     checkPaths,
	}
}

// reachedNodes says for each other node that was tried whether any of its pods has answered.
func reachedNodes(v *check.View) map[string]bool {
	reached := map[string]bool{}
	for _, path := range v.DataPath.Paths {
		wasSent := path.Attempt.Result != facts.NotProbed && !path.Attempt.Proxied
		if node := path.Pod.Node; path.End == facts.EndPod && node != v.Node.Name && wasSent {
			reached[node] = reached[node] || !path.Broken()
		}
	}
	return reached
}

// link is two nodes, in alphabetical order. A connection needs both directions.
type link [2]string

func checkPaths(members []*check.Member) []finding.Finding {
	const maxRows = 12
	var matrix []finding.Evidence
	var broken []link
	for _, member := range members {
		var row []string
		for _, node := range slices.Sorted(maps.Keys(member.Reaches)) {
			mark := " ✓"
			if !member.Reaches[node] {
				mark = " ✗"
			}
			row = append(row, node+mark)
			pair := link{min(member.Name, node), max(member.Name, node)}
			// network.pods knows which silence may be a NetworkPolicy's, or a new node's.
			if slices.Contains(member.LostNodes, node) && !slices.Contains(broken, pair) {
				broken = append(broken, pair)
			}
		}
		if len(row) > 0 && (len(members) <= maxRows || len(member.LostNodes) > 0) && len(matrix) < maxRows {
			matrix = append(matrix, finding.Evidence{Source: "from " + member.Name + " to", Detail: strings.Join(row, "  ")})
		}
	}
	tried := check.Filter(members, func(m *check.Member) bool { return len(m.Reaches) > 0 })
	missedOne := func(m *check.Member) bool { return slices.Contains(slices.Collect(maps.Values(m.Reaches)), false) }
	allReached := !slices.ContainsFunc(tried, missedOne)
	switch {
	case len(broken) > 0:
		return check.Single(brokenLinks(broken).WithEvidence(matrix...))
	case len(tried) == 0 || !allReached:
		return check.Single(check.Skip("", "Not proved: a node found no pod to try, or a NetworkPolicy may be in the way"))
	}
	f := check.Pass("", "Every pod that was tried from %s has answered", check.CountOf(len(tried), "node"))
	return check.Single(f.WithEvidence(matrix...))
}

func brokenLinks(broken []link) finding.Finding {
	first := broken[0]
	f := check.Fail("", "Pod traffic is lost on %d links between nodes", len(broken)).
		Advise("Look at what all nodes share: the CNI plugin's tunnel port or its routes, and the firewalls between them.")
	if len(broken) == 1 {
		f = check.Fail(first[0]+" "+first[1], "Pod traffic is lost between %s and %s", first[0], first[1]).
			Advise("Look at the firewall and the routes of both, and at any firewall or security group between them.")
	}
	for _, node := range first {
		onAll := !slices.ContainsFunc(broken, func(other link) bool { return !slices.Contains(other[:], node) })
		if onAll && len(broken) > 1 {
			f = check.Fail(node, "Pod traffic is lost between %s and %d other nodes", node, len(broken)).
				Advise("Look at the firewall and the routes of %s, and at any firewall or security group in front of it.", node)
		}
	}
	f.Shared = true
	for _, pair := range broken[:min(len(broken), maxSuspectLinks)] {
		for _, node := range pair {
			f = f.RequiresOn(node, capability.PodTraffic, capability.Address, capability.NodeStatus)
		}
	}
	return f
}

// maxSuspectLinks bounds the work of linking in a large cluster.
const maxSuspectLinks = 50
