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

func resourceFilter(pod *corev1.Pod) filter {
	requests := facts.Requests(pod)
	names := slices.Sorted(maps.Keys(requests))
	return func(node *nodeState) (blockers []Blocker) {
		if node.free[string(corev1.ResourcePods)] < 1 {
			blockers = append(blockers, Blocker{Kind: PodCount, word: func() string {
				return fmt.Sprintf("too many pods: the limit of %d is reached", node.Status.Allocatable.Pods().Value())
			}})
		}
		for _, name := range names {
			wanted, free := requests[name], node.free[name]
			if wanted <= free {
				continue
			}
			total := facts.Amount(node.Status.Allocatable, corev1.ResourceName(name))
			if total == 0 {
				blockers = append(blockers, Blocker{Kind: Resources, Key: "no " + name, absent: true, word: func() string {
					return fmt.Sprintf("requests %s %s; the node offers none", amount(name, roundUp(name, wanted)), name)
				}})
				continue
			}
			blockers = append(blockers, Blocker{Kind: Resources, Key: name, short: wanted - free, word: func() string {
				return fmt.Sprintf("requests %s %s; at most %s of %s is free", amount(name, roundUp(name, wanted)), name, amount(name, max(free, 0)), amount(name, total))
			}})
		}
		return blockers
	}
}

// lessResources says how much less a pod must request to fit the one node of a group that comes
// closest. The group's own figures may each be from another node.
func (m *Model) lessResources(pod *corev1.Pod, group Group) string {
	requests := facts.Requests(pod)
	lacking := slices.DeleteFunc(slices.Clone(group.Blockers), func(b Blocker) bool { return b.Kind != Resources || b.absent })
	largestCut := func(node string) (share float64) {
		for _, b := range lacking {
			share = max(share, 1-float64(m.byName[node].free[b.Key])/float64(requests[b.Key]))
		}
		return share
	}
	closest := slices.MinFunc(group.Nodes, func(a, b string) int { return cmp.Compare(largestCut(a), largestCut(b)) })
	if largestCut(closest) >= 1 {
		return "make room on " + closest + ", or add a node"
	}
	var cuts []string
	for _, b := range lacking {
		cuts = append(cuts, amount(b.Key, roundUp(b.Key, requests[b.Key]-m.byName[closest].free[b.Key]))+" less "+b.Key)
	}
	return "request " + strings.Join(cuts, " and ") + ", or make room on " + closest
}

func inBytes(resource string) bool {
	return resource == "memory" || resource == "ephemeral-storage" || strings.HasPrefix(resource, "hugepages-")
}

// roundUp keeps amount, which rounds down, from understating a need.
func roundUp(resource string, value int64) int64 {
	if rest := value % (1 << 20); inBytes(resource) && value > 1<<20 && rest > 0 {
		return max(value, value-rest+1<<20) // the sum can overflow
	}
	return value
}

func amount(resource string, value int64) string {
	isBytes := inBytes(resource)
	switch {
	case resource == "cpu" && value%1000 == 0:
		return strconv.FormatInt(value/1000, 10)
	case resource == "cpu":
		return strconv.FormatInt(value, 10) + "m"
	case isBytes && value > 0 && value%(1<<30) == 0:
		return strconv.FormatInt(value>>30, 10) + "Gi"
	case isBytes && value >= 1<<20:
		return strconv.FormatInt(value>>20, 10) + "Mi"
	}
	return strconv.FormatInt(value, 10)
}

func portFilter(pod *corev1.Pod) filter {
	wanted := facts.HostPorts(pod)
	anyAddress := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	return func(node *nodeState) (blockers []Blocker) {
		for _, port := range wanted {
			protocol := cmp.Or(port.Protocol, corev1.ProtocolTCP)
			if slices.ContainsFunc(node.ports, func(used corev1.ContainerPort) bool {
				return used.HostPort == port.HostPort && cmp.Or(used.Protocol, corev1.ProtocolTCP) == protocol &&
					(anyAddress(used.HostIP) || anyAddress(port.HostIP) || used.HostIP == port.HostIP)
			}) {
				name := fmt.Sprintf("%d/%s", port.HostPort, protocol)
				blockers = append(blockers, Blocker{Kind: HostPort, Key: name, Detail: "host port " + name + " is taken by another pod"})
			}
		}
		return blockers
	}
}
