// Package stuck explains why pods are not running, for both check and why.
package stuck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/schedule"
)

// Reason names why a pod is stuck.
type Reason string

// The reasons. Those that start with "image-" are failures to pull.
const (
	Running      Reason = "running"
	Finished     Reason = "finished"
	Terminating  Reason = "terminating"
	Unscheduled  Reason = "unscheduled"
	NodeDown     Reason = "node-down"
	NoNetwork    Reason = "no-pod-network"
	SandboxImage Reason = "sandbox-image"
	Sandbox      Reason = "sandbox"
	MissingInput Reason = "missing-config"
	Mount        Reason = "volume"
	CannotStart  Reason = "cannot-start"
	Crash        Reason = "crash-loop"
	OutOfMemory  Reason = "out-of-memory"
	NotReady     Reason = "not-ready"
	Creating     Reason = "starting"

	NoSuchImage  Reason = "image-not-found"
	BadImageName Reason = "image-name"
	NeedsLogin   Reason = "image-credentials"
	RateLimit    Reason = "image-rate-limit"
	PullDNS      Reason = "image-dns"
	PullTLS      Reason = "image-tls"
	PullProxy    Reason = "image-proxy"
	PullNetwork  Reason = "image-network"
	Architecture Reason = "image-architecture"
	PullOther    Reason = "image-other"
)

// Case is pods of one owner that are stuck for one reason.
type Case struct {
	Owner      facts.Owner        `json:"owner"`
	Pods       []string           `json:"pods"`
	Nodes      []string           `json:"nodes,omitempty"`
	Reason     Reason             `json:"reason"`
	Summary    string             `json:"summary"`
	Evidence   []finding.Evidence `json:"evidence,omitempty"`
	Advice     string             `json:"advice,omitempty"`
	Scheduling *schedule.Verdict  `json:"scheduling,omitempty"`
	CausedBy   []finding.Finding  `json:"causedBy,omitempty"` // root causes, when kdoctor runs on the pod's node

	Pod   *corev1.Pod `json:"-"` // the first of them
	Since time.Time   `json:"-"` // the latest change in its state
}

// Cases explains every stuck pod. Pods made from one template are judged once.
func Cases(cluster *facts.Cluster) []Case {
	explainer := newExplainer(cluster)
	var cases []Case
	index := map[string]int{}
	for i := range cluster.Pods.Value {
		pod := &cluster.Pods.Value[i]
		if !facts.Stuck(pod) {
			continue
		}
		key := facts.OwnerOf(pod).String()
		var found Case
		if pod.Spec.NodeName == "" {
			key += templateOf(pod)
		} else {
			found = explainer.explain(pod)
			key += string(found.Reason)
		}
		j, seen := index[key]
		if !seen {
			if pod.Spec.NodeName == "" {
				found = explainer.explain(pod)
			}
			index[key], cases = len(cases), append(cases, found)
			continue
		}
		if cases[j].Pods = append(cases[j].Pods, pod.Name); pod.Spec.NodeName != "" && !slices.Contains(cases[j].Nodes, pod.Spec.NodeName) {
			cases[j].Nodes = append(cases[j].Nodes, pod.Spec.NodeName)
		}
	}
	return cases
}

// One explains a pod in any state.
func One(cluster *facts.Cluster, pod *corev1.Pod) Case { return newExplainer(cluster).explain(pod) }

func templateOf(pod *corev1.Pod) string {
	text, _ := json.Marshal(&pod.Spec)
	return string(text)
}

type explainer struct {
	cluster *facts.Cluster
	model   *schedule.Model
	nodes   map[string]*corev1.Node
	events  map[string][]facts.Event
}

func newExplainer(cluster *facts.Cluster) *explainer {
	e := &explainer{cluster: cluster, nodes: map[string]*corev1.Node{}, events: map[string][]facts.Event{}}
	for i, node := range cluster.Nodes.Value {
		e.nodes[node.Name] = &cluster.Nodes.Value[i]
	}
	for _, event := range cluster.Events.Value {
		e.events[event.UID] = append(e.events[event.UID], event)
	}
	return e
}

func (e *explainer) explain(pod *corev1.Pod) Case {
	c := Case{Owner: facts.OwnerOf(pod), Pods: []string{pod.Name}, Pod: pod, Since: pod.CreationTimestamp.Time}
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.After(c.Since) {
			c.Since = condition.LastTransitionTime.Time
		}
	}
	if pod.Spec.NodeName != "" {
		c.Nodes = []string{pod.Spec.NodeName}
	}
	switch {
	case pod.DeletionTimestamp != nil:
		return c.is(Terminating, "is being deleted")
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		c = c.is(Finished, "has ended: %s", strings.TrimSpace(string(pod.Status.Phase)+" "+pod.Status.Reason+" "+pod.Status.Message))
		if status := facts.Crashing(pod); status != nil {
			c.Evidence = e.crashed(c, status).Evidence
		}
		return c
	case !facts.Stuck(pod):
		return c.is(Running, "is running and ready")
	case pod.Spec.NodeName == "":
		return e.unscheduled(c)
	}
	return e.notRunning(c)
}

func (e *explainer) unscheduled(c Case) Case {
	if e.model == nil {
		e.model = schedule.NewModel(e.cluster)
	}
	c.Scheduling = new(e.model.Explain(c.Pod))
	said := facts.PodCondition(c.Pod, corev1.PodScheduled).Message
	switch verdict := c.Scheduling; {
	case len(verdict.Everywhere) > 0 || len(verdict.Fits) == 0 && len(verdict.Groups) > 0:
		return c.is(Unscheduled, "cannot be scheduled")
	case said == "" && len(verdict.Unseen) == 0:
		return c.is(Unscheduled, "is waiting for the scheduler; nothing blocks it")
	case len(verdict.Unseen) > 0:
		return c.is(Unscheduled, "is not scheduled, and kdoctor could not see all that decides it").see("the scheduler", cmp.Or(said, "has said nothing"))
	}
	c.Advice = "The scheduler may not have tried again yet, or uses a rule that kdoctor does not model."
	return c.is(Unscheduled, "is not scheduled, though kdoctor finds no blocker").see("the scheduler", said)
}

func (c Case) is(reason Reason, format string, args ...any) Case {
	c.Reason, c.Summary = reason, fmt.Sprintf(format, args...)
	return c
}

func (c Case) see(source, detail string) Case {
	if detail != "" {
		c.Evidence = append(c.Evidence, finding.Evidence{Source: source, Detail: detail})
	}
	return c
}

func (c Case) advise(format string, args ...any) Case {
	c.Advice = fmt.Sprintf(format, args...)
	return c
}

// IsPull reports whether an image could not be pulled.
func (r Reason) IsPull() bool { return strings.HasPrefix(string(r), "image-") }

// OnTheWay reports whether a pull failed between the node and the registry.
func (r Reason) OnTheWay() bool {
	return r == PullDNS || r == PullTLS || r == PullProxy || r == PullNetwork
}
