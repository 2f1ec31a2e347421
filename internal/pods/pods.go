// Package pods explains why pods are not running, for both check and why.
package pods

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/pods/scheduler"
)

// Diagnose explains a pod in any state.
func Diagnose(cluster *facts.Cluster, pod *corev1.Pod) Diagnosis {
	return newExplainer(cluster).explain(pod)
}

// DiagnoseAll explains every stuck pod. Pods of one owner that are stuck in the same way share a Diagnosis.
func DiagnoseAll(cluster *facts.Cluster) []Diagnosis {
	groups := grouper{
		explainer:  newExplainer(cluster),
		byTemplate: map[string]int{},
		byKey:      map[string]int{},
		listed:     map[groupNode]bool{},
	}
	for i := range cluster.Pods.Value {
		if pod := &cluster.Pods.Value[i]; facts.Stuck(pod) {
			groups.add(pod)
		}
	}
	return groups.diagnoses
}

// grouper sorts pods into groups. A group is an index into diagnoses.
type grouper struct {
	explainer  *explainer
	diagnoses  []Diagnosis
	byTemplate map[string]int     // by templateOf
	byKey      map[string]int     // by Diagnosis.groupKey
	listed     map[groupNode]bool // the nodes that each group names already
}

type groupNode struct {
	group int
	node  string
}

func (g *grouper) add(pod *corev1.Pod) {
	// Pending replicas get the same answer, so the scheduler model is asked only about the first.
	template := templateOf(pod)
	if group, ok := g.byTemplate[template]; ok {
		g.join(group, pod)
		return
	}

	diagnosis := g.explainer.explain(pod)
	key := diagnosis.groupKey()
	group, ok := g.byKey[key]
	if ok {
		g.join(group, pod)
		if diagnosis.Scheduling != nil {
			g.diagnoses[group].Example = g.diagnoses[group].Pod.Name
		}
	} else {
		group = len(g.diagnoses)
		g.diagnoses = append(g.diagnoses, diagnosis)
		g.byKey[key] = group
		g.listed[groupNode{group, pod.Spec.NodeName}] = true
	}
	if template != "" {
		g.byTemplate[template] = group
	}
}

// join adds a pod to an existing group.
func (g *grouper) join(group int, pod *corev1.Pod) {
	diagnosis := &g.diagnoses[group]
	diagnosis.Pods = append(diagnosis.Pods, pod.Name)
	entry := groupNode{group, pod.Spec.NodeName}
	if entry.node != "" && !g.listed[entry] {
		g.listed[entry] = true
		diagnosis.Nodes = append(diagnosis.Nodes, entry.node)
	}
}

// templateOf is equal for pods without a node that get the same answer, and empty for other pods.
func templateOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" {
		return ""
	}
	return strings.Join([]string{
		facts.OwnerOf(pod).String(),
		facts.PodCondition(pod, corev1.PodScheduled).Reason,
		pod.Status.NominatedNodeName,
		scheduler.Template(pod),
	}, "\n")
}

// explainer is a cluster, indexed for diagnosing many pods.
type explainer struct {
	cluster *facts.Cluster
	model   *scheduler.Model // built for the first pod without a node
	nodes   map[string]*corev1.Node
	events  map[string][]facts.Event // by the pod's UID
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
	d := newDiagnosis(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		return d.withReason(Terminating, "is being deleted (Terminating)")
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return e.finished(d)
	case !facts.Stuck(pod):
		return d.withReason(Running, "is running and ready")
	case pod.Spec.NodeName == "":
		return e.unscheduled(d)
	}
	return e.notRunning(d)
}

// finished explains a pod that has succeeded or failed, and will not be restarted.
func (e *explainer) finished(d Diagnosis) Diagnosis {
	status := &d.Pod.Status
	outcome := strings.TrimSpace(string(status.Phase) + " " + status.Reason + " " + status.Message)
	d = d.withReason(Finished, "has finished: %s", outcome)
	if container := facts.Crashing(d.Pod); container != nil {
		d.Evidence = e.crashed(d, container).Evidence
	}
	return d
}

// unscheduled explains a pod that has no node.
func (e *explainer) unscheduled(d Diagnosis) Diagnosis {
	if e.model == nil {
		e.model = scheduler.NewModel(e.cluster)
	}
	verdict := e.model.Explain(d.Pod)
	d.Scheduling = &verdict

	message := facts.PodCondition(d.Pod, corev1.PodScheduled).Message
	nominated := d.Pod.Status.NominatedNodeName
	podBlocked := len(verdict.Everywhere) > 0
	fitsNowhere := len(verdict.Fits) == 0
	// A kubelet sees only its own node, so the pod may fit one that is not listed.
	everyNodeBlocked := fitsNowhere && len(verdict.Groups) > 0 && !e.cluster.Access.Value.KubeletCredentials
	switch {
	case !podBlocked && fitsNowhere && nominated != "":
		// The scheduler is preempting other pods, so nothing needs to be changed.
		verdict.Changes = nil
		return d.withReason(Unscheduled, "is waiting for the scheduler to preempt other pods").
			advise("The scheduler has nominated %s. If this lasts, look there for pods that are stuck Terminating.", nominated)
	case !podBlocked && strings.Contains(message, "cannot allocate all claims"):
		// Devices are not modeled, and a DeviceClass may serve an extended resource that no node lists.
		d.Scheduling = &scheduler.Verdict{}
		return d.withReason(Unscheduled, "cannot be scheduled: no node has the devices that it needs").
			withEvidence("the scheduler", message).
			advise("See which devices the DRA driver offers: kubectl get resourceslices")
	case podBlocked || everyNodeBlocked:
		return d.withReason(Unscheduled, "cannot be scheduled")
	case len(verdict.Unknown) > 0:
		return d.withReason(Unscheduled, "is not scheduled, and kdoctor could not see everything that affects scheduling").
			withEvidence("the scheduler", cmp.Or(message, "has reported nothing"))
	case message == "":
		return d.withReason(Unscheduled, "is waiting for the scheduler; nothing blocks it")
	}
	return d.withReason(Unscheduled, "is not scheduled, though kdoctor finds no blocker").
		withEvidence("the scheduler", message).
		advise("The scheduler may not have retried yet, or it uses a rule that kdoctor does not model.")
}
