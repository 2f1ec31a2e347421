// Package pods explains why pods are not running, for both check and why.
package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/pods/scheduler"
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

// Diagnosis is pods of one owner that are stuck for one reason.
type Diagnosis struct {
	Owner      facts.Owner        `json:"owner"`
	Pods       []string           `json:"pods"`
	Nodes      []string           `json:"nodes,omitempty"`
	Reason     Reason             `json:"reason"`
	Summary    string             `json:"summary"`
	Evidence   []finding.Evidence `json:"evidence,omitempty"`
	Advice     string             `json:"advice,omitempty"`
	Scheduling *scheduler.Verdict `json:"scheduling,omitempty"`
	Example    string             `json:"example,omitempty"`  // the pod that Scheduling is about, if the others differ in detail
	CausedBy   []finding.Finding  `json:"causedBy,omitempty"` // root causes, when kdoctor runs on the pod's node

	Pod   *corev1.Pod `json:"-"` // the first of them
	Since time.Time   `json:"-"` // the latest change in its state
}

// DiagnoseAll explains every stuck pod. Pods made from one template are judged once.
func DiagnoseAll(cluster *facts.Cluster) []Diagnosis {
	explainer := newExplainer(cluster)
	var cases []Diagnosis
	byTemplate, byCause := map[string]int{}, map[string]int{}
	type placement struct {
		index int
		node  string
	}
	listed := map[placement]bool{}
	for i := range cluster.Pods.Value {
		pod := &cluster.Pods.Value[i]
		if !facts.Stuck(pod) {
			continue
		}
		template := templateOf(pod)
		j, seen := byTemplate[template]
		if !seen {
			found := explainer.explain(pod)
			cause := found.cause()
			if j, seen = byCause[cause]; !seen {
				j, byCause[cause], cases = len(cases), len(cases), append(cases, found)
			} else if found.Scheduling != nil {
				cases[j].Example = cases[j].Pod.Name
			}
			if template != "" {
				byTemplate[template] = j
			}
		}
		place := placement{j, pod.Spec.NodeName}
		if seen {
			if cases[j].Pods = append(cases[j].Pods, pod.Name); place.node != "" && !listed[place] {
				cases[j].Nodes = append(cases[j].Nodes, place.node)
			}
		}
		listed[place] = true
	}
	return cases
}

// cause is equal for pods of one owner that are stuck in the same way, even if each has its own
// claim, as in a StatefulSet, or its own node, as in a DaemonSet.
func (c Diagnosis) cause() string {
	parts := []string{c.Owner.String(), string(c.Reason)}
	if c.Reason.IsPull() || c.Scheduling != nil {
		parts = append(parts, c.Summary) // it names the image
	}
	if c.Scheduling == nil {
		return strings.Join(parts, "\n")
	}
	shared := func(text string) string { return strings.ReplaceAll(text, c.Pod.Name, "") }
	for _, blocker := range c.Scheduling.Everywhere {
		parts = append(parts, shared(blocker.Detail))
	}
	for _, group := range c.Scheduling.Decisive() {
		blockers := ""
		for _, blocker := range group.Blockers {
			blockers += string(blocker.Kind) + " " + shared(blocker.Key) + ";"
		}
		parts = append(parts, blockers)
	}
	slices.Sort(parts)
	return strings.Join(parts, "\n")
}

// Diagnose explains a pod in any state.
func Diagnose(cluster *facts.Cluster, pod *corev1.Pod) Diagnosis {
	return newExplainer(cluster).explain(pod)
}

// templateOf is equal for pods without a node that get the same answer, and empty for other pods.
func templateOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" {
		return ""
	}
	return strings.Join([]string{facts.OwnerOf(pod).String(), facts.PodCondition(pod, corev1.PodScheduled).Reason, pod.Status.NominatedNodeName, scheduler.Template(pod)}, "\n")
}

type explainer struct {
	cluster *facts.Cluster
	model   *scheduler.Model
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

func (e *explainer) explain(pod *corev1.Pod) Diagnosis {
	c := Diagnosis{Owner: facts.OwnerOf(pod), Pods: []string{pod.Name}, Pod: pod, Since: pod.CreationTimestamp.Time}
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

func (e *explainer) unscheduled(c Diagnosis) Diagnosis {
	if e.model == nil {
		e.model = scheduler.NewModel(e.cluster)
	}
	c.Scheduling = new(e.model.Explain(c.Pod))
	said := facts.PodCondition(c.Pod, corev1.PodScheduled).Message
	switch verdict := c.Scheduling; {
	case len(verdict.Everywhere) == 0 && len(verdict.Fits) == 0 && c.Pod.Status.NominatedNodeName != "":
		verdict.Changes = nil
		return c.is(Unscheduled, "is waiting for room that the scheduler is making").
			advise("The scheduler has chosen %s. If this lasts, look there for pods that are stuck Terminating.", c.Pod.Status.NominatedNodeName)
	case len(verdict.Everywhere) > 0 || len(verdict.Fits) == 0 && len(verdict.Groups) > 0 && !e.cluster.Access.Value.KubeletCredentials:
		return c.is(Unscheduled, "cannot be scheduled")
	case said == "" && len(verdict.Unknown) == 0:
		return c.is(Unscheduled, "is waiting for the scheduler; nothing blocks it")
	case len(verdict.Unknown) > 0:
		return c.is(Unscheduled, "is not scheduled, and kdoctor could not see all that decides it").see("the scheduler", cmp.Or(said, "has said nothing"))
	}
	c.Advice = "The scheduler may not have tried again yet, or uses a rule that kdoctor does not model."
	return c.is(Unscheduled, "is not scheduled, though kdoctor finds no blocker").see("the scheduler", said)
}

func (c Diagnosis) is(reason Reason, format string, args ...any) Diagnosis {
	c.Reason, c.Summary = reason, fmt.Sprintf(format, args...)
	return c
}

func (c Diagnosis) see(source, detail string) Diagnosis {
	if detail != "" {
		c.Evidence = append(c.Evidence, finding.Evidence{Source: source, Detail: detail})
	}
	return c
}

func (c Diagnosis) advise(format string, args ...any) Diagnosis {
	c.Advice = fmt.Sprintf(format, args...)
	return c
}

// AddKubectlFlags adds flags to the case's kubectl commands, so that a paste cannot hit another cluster.
func (c *Diagnosis) AddKubectlFlags(flags []string) {
	aimed := func(text string) string {
		return strings.Replace(text, "kubectl ", strings.Join(append([]string{"kubectl"}, flags...), " ")+" ", 1)
	}
	if c.Advice = aimed(c.Advice); c.Scheduling == nil {
		return
	}
	for _, change := range c.Scheduling.Changes {
		for _, commands := range [][]string{change.Commands, change.Partial} {
			for i := range commands {
				commands[i] = aimed(commands[i])
			}
		}
	}
}

// IsPull reports whether an image could not be pulled.
func (r Reason) IsPull() bool { return strings.HasPrefix(string(r), "image-") }

// OnTheWay reports whether a pull failed between the node and the registry.
func (r Reason) OnTheWay() bool {
	return r == PullDNS || r == PullTLS || r == PullProxy || r == PullNetwork
}
