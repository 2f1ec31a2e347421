package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
)

const (
	milliPerCPU = 1000
	mebibyte    = 1 << 20
	gibibyte    = 1 << 30
)

// resourceFilter models the NodeResourcesFit plugin.
func resourceFilter(pod *corev1.Pod) filter {
	requests := facts.Requests(pod)
	names := slices.Sorted(maps.Keys(requests))
	return func(node *nodeState) (blockers []Blocker) {
		if node.free[string(corev1.ResourcePods)] < 1 {
			blockers = append(blockers, Blocker{Kind: PodCount, describe: func() string {
				return fmt.Sprintf("too many pods: the limit of %d is reached", node.Status.Allocatable.Pods().Value())
			}})
		}
		for _, name := range names {
			if requests[name] > node.free[name] {
				blockers = append(blockers, insufficient(node, name, requests[name]))
			}
		}
		return blockers
	}
}

// insufficient is the blocker for a node that has less of a resource free than is requested.
func insufficient(node *nodeState, resource string, requested int64) Blocker {
	total := facts.Amount(node.Status.Allocatable, corev1.ResourceName(resource))
	if total == 0 {
		return Blocker{Kind: Resources, Key: missingKey + resource, absent: true, describe: func() string {
			return fmt.Sprintf("Insufficient %s: requests %s; the node offers none", resource, formatNeed(resource, requested))
		}}
	}
	free := node.free[resource]
	return Blocker{Kind: Resources, Key: resource, shortfall: requested - free, describe: func() string {
		return fmt.Sprintf("Insufficient %s: requests %s; at most %s of %s is free",
			resource, formatNeed(resource, requested), formatAmount(resource, max(free, 0)), formatAmount(resource, total))
	}}
}

// adviseOnResources says how much less a pod must request to fit the one node of a group that comes
// closest. The group's own figures may each be from another node.
func (m *Model) adviseOnResources(pod *corev1.Pod, group Group) string {
	requests := facts.Requests(pod)
	var scarce []string
	for _, blocker := range group.Blockers {
		if blocker.Kind == Resources && !blocker.absent {
			scarce = append(scarce, blocker.Key)
		}
	}
	// largestCut is the largest share of any request that the pod must give up to fit a node.
	largestCut := func(node string) (share float64) {
		for _, resource := range scarce {
			share = max(share, 1-float64(m.byName[node].free[resource])/float64(requests[resource]))
		}
		return share
	}
	closest := slices.MinFunc(group.Nodes, func(a, b string) int { return cmp.Compare(largestCut(a), largestCut(b)) })
	if largestCut(closest) >= 1 {
		return "make room on " + closest + ", or add a node"
	}
	var cuts []string
	for _, resource := range scarce {
		excess := requests[resource] - m.byName[closest].free[resource]
		cuts = append(cuts, formatNeed(resource, excess)+" less "+resource)
	}
	return "request " + strings.Join(cuts, " and ") + ", or make room on " + closest
}

func inBytes(resource string) bool {
	return resource == "memory" || resource == "ephemeral-storage" || strings.HasPrefix(resource, "hugepages-")
}

// formatNeed is like formatAmount, but rounds up, so that a need is not understated.
func formatNeed(resource string, value int64) string {
	rest := value % mebibyte
	if inBytes(resource) && value > mebibyte && rest > 0 {
		value = max(value, value-rest+mebibyte) // the sum can overflow
	}
	return formatAmount(resource, value)
}

// formatAmount writes an amount as in a manifest. It rounds down to whole mebibytes.
func formatAmount(resource string, value int64) string {
	isBytes := inBytes(resource)
	switch {
	case resource == "cpu" && value%milliPerCPU == 0:
		return strconv.FormatInt(value/milliPerCPU, 10)
	case resource == "cpu":
		return strconv.FormatInt(value, 10) + "m"
	case isBytes && value > 0 && value%gibibyte == 0:
		return strconv.FormatInt(value/gibibyte, 10) + "Gi"
	case isBytes && value >= mebibyte:
		return strconv.FormatInt(value/mebibyte, 10) + "Mi"
	}
	return strconv.FormatInt(value, 10)
}

// portFilter models the NodePorts plugin.
func portFilter(pod *corev1.Pod) filter {
	wanted := facts.HostPorts(pod)
	return func(node *nodeState) (blockers []Blocker) {
		for _, port := range wanted {
			if !slices.ContainsFunc(node.ports, func(used corev1.ContainerPort) bool { return portsConflict(used, port) }) {
				continue
			}
			name := fmt.Sprintf("%d/%s", port.HostPort, protocolOf(port))
			blockers = append(blockers, Blocker{
				Kind:   HostPort,
				Key:    name,
				Detail: "host port " + name + " is in use by another pod",
			})
		}
		return blockers
	}
}

func portsConflict(a, b corev1.ContainerPort) bool {
	if a.HostPort != b.HostPort || protocolOf(a) != protocolOf(b) {
		return false
	}
	return isAnyAddress(a.HostIP) || isAnyAddress(b.HostIP) || a.HostIP == b.HostIP
}

func protocolOf(port corev1.ContainerPort) corev1.Protocol {
	return cmp.Or(port.Protocol, corev1.ProtocolTCP)
}

func isAnyAddress(ip string) bool { return ip == "" || ip == "0.0.0.0" }
