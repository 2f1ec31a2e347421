package check

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// NoAddon is the alias of the finding that the whole cluster lacks a pod network.
const NoAddon = "no add-on"

// EveryNode is the alias of an add-on that has a pod on no node.
const EveryNode = "every node"

// AgentOn refers to the trouble of the pod network's agent on a node.
func AgentOn(node string) []finding.Ref {
	return slices.Concat(finding.About(node, checkid.CNIPods), finding.About(EveryNode, checkid.CNIPods))
}

func (v *View) NetworkReady() bool {
	return slices.ContainsFunc(v.Node.Runtime.CRI.Value.Conditions, func(c facts.Condition) bool { return c.Type == "NetworkReady" && c.OK })
}
