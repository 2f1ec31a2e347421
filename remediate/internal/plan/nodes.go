package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/kubeadm"
	"kdoctor/remediate/internal/step"
)

// allNodes returns the nodes, or the reason why the user's credentials could not change them.
func (p *planner) allNodes(ctx context.Context) ([]corev1.Node, error) {
	cluster := p.Snapshot.Cluster
	access := cluster.Access.Value
	admin := p.node.Kubeconfig(facts.Admin)
	client, err := p.Target.Client(ctx)
	switch {
	case err == nil && cluster.Nodes.OK() && !access.KubeletCredentials:
		return cluster.Nodes.Value, nil
	case admin != nil && admin.State == facts.Denied && !access.Chosen:
		return nil, fmt.Errorf("no credentials of yours work for this node's cluster, and %s is for root: "+
			"run kdoctor with sudo", admin.Path)
	case p.isWorkerWithoutAdmin():
		return nil, errors.New("a kubelet's credentials may not change nodes: " +
			"run this on a control plane, or pass --kubeconfig")
	case err != nil:
		return nil, err
	}
	// The snapshot has no nodes, or only the one that a kubelet may see.
	nodes := client.Nodes(ctx, "")
	if !nodes.OK() {
		return nil, fmt.Errorf("the nodes cannot be read: %s", nodes.Error)
	}
	return nodes.Value, nil
}

func (p *planner) isWorkerWithoutAdmin() bool {
	return p.Snapshot.Cluster.Access.Value.KubeletCredentials && p.node.Role == facts.RoleWorker
}

func newNodeEdit(node *corev1.Node) *step.NodeEdit {
	return &step.NodeEdit{Name: node.Name, UID: string(node.UID)}
}

func taintsWithKey(node *corev1.Node, keys ...string) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return !slices.Contains(keys, t.Key)
	})
}

func (p *planner) clearRoleTaints(ctx context.Context) error {
	nodes, err := p.allNodes(ctx)
	if err != nil {
		return err
	}
	workers := facts.Workers(nodes)
	for i := range nodes {
		if len(workers) > 0 && !p.Request.Force {
			p.replaceMasterTaint(&nodes[i], workers)
		} else {
			p.removeRoleTaints(&nodes[i], len(nodes) == 1)
		}
	}
	p.noteOtherTaints(nodes)
	return nil
}

// replaceMasterTaint drops the obsolete taint, and still keeps ordinary pods off a control plane.
func (p *planner) replaceMasterTaint(node *corev1.Node, workers []string) {
	edit := newNodeEdit(node)
	edit.Remove = taintsWithKey(node, facts.MasterTaint)
	tainted := len(taintsWithKey(node, facts.ControlPlaneTaint)) > 0
	if len(edit.Remove) > 0 && !tainted && facts.IsControlPlaneNode(node) {
		edit.Add = []corev1.Taint{{Key: facts.ControlPlaneTaint, Effect: corev1.TaintEffectNoSchedule}}
		tainted = true
	}
	if tainted {
		p.note("The cluster has workers (%s), so control planes keep the taint %s. --force removes that too.",
			finding.JoinTruncated(workers), facts.ControlPlaneTaint)
	}
	if len(edit.Remove) > 0 {
		p.add(step.Patching, edit)
	}
}

func (p *planner) removeRoleTaints(node *corev1.Node, isOnlyNode bool) {
	edit := newNodeEdit(node)
	edit.Remove = taintsWithKey(node, facts.MasterTaint, facts.ControlPlaneTaint)
	if len(edit.Remove) == 0 {
		return
	}
	p.add(step.Patching, edit)
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded && isOnlyNode {
		p.note("%s also has the label that excludes it from load balancers. "+
			"If you use one: kdoctor fix node.load-balancer-label", node.Name)
	}
}

// noteOtherTaints explains why pods may still not be scheduled afterward.
func (p *planner) noteOtherTaints(nodes []corev1.Node) {
	var keys []string
	nodesWith := map[string][]string{}
	for _, node := range nodes {
		for _, taint := range node.Spec.Taints {
			if facts.IsRoleTaint(taint.Key) || slices.Contains(nodesWith[taint.Key], node.Name) {
				continue
			}
			if nodesWith[taint.Key] == nil {
				keys = append(keys, taint.Key)
			}
			nodesWith[taint.Key] = append(nodesWith[taint.Key], node.Name)
		}
	}
	for _, key := range keys {
		owner := facts.OwnerOfTaint(key).Description
		p.note("The taint %s stays on %s: it is %s.", key, finding.JoinTruncated(nodesWith[key]), owner)
	}
}

// editNodes lets fill complete an edit for each node with one of the names, and adds it unless it is empty.
func (p *planner) editNodes(ctx context.Context, names []string, fill func(*corev1.Node, *step.NodeEdit)) error {
	nodes, err := p.allNodes(ctx)
	if err != nil {
		return err
	}
	for i := range nodes {
		node := &nodes[i]
		if !slices.Contains(names, node.Name) {
			continue
		}
		edit := newNodeEdit(node)
		fill(node, edit)
		if !edit.Empty() {
			p.add(step.Patching, edit)
		}
	}
	return nil
}

func (p *planner) removeTaint(ctx context.Context, a remedy.RemoveTaint) error {
	return p.editNodes(ctx, a.Nodes, func(node *corev1.Node, edit *step.NodeEdit) {
		edit.Remove = taintsWithKey(node, a.Key)
	})
}

func (p *planner) uncordon(ctx context.Context, name string) error {
	return p.editNodes(ctx, []string{name}, func(node *corev1.Node, edit *step.NodeEdit) {
		edit.Uncordon = node.Spec.Unschedulable
	})
}

func (p *planner) removeLabel(ctx context.Context, a remedy.RemoveLabel) error {
	return p.editNodes(ctx, []string{a.Node}, func(node *corev1.Node, edit *step.NodeEdit) {
		if value, ok := node.Labels[a.Key]; ok {
			edit.Unlabel = map[string]string{a.Key: value}
		}
	})
}

func (p *planner) recreatePods(app string) {
	if p.isWorkerWithoutAdmin() {
		p.note("Afterwards, on a control plane: kubectl -n kube-system delete pods -l k8s-app=%s", app)
		return
	}
	p.add(step.Recreating, &step.PodRecreation{App: app})
}

// markNode gives this node the labels, annotations and taints that kubeadm would.
func (p *planner) markNode(ctx context.Context, recording *kubeadm.Recording) error {
	marks := recording.Node
	if len(marks.Labels)+len(marks.Annotations)+len(marks.Spec.Taints) == 0 {
		return nil
	}
	return p.editNodes(ctx, []string{marks.Name}, func(node *corev1.Node, edit *step.NodeEdit) {
		edit.Label, edit.Annotate, edit.Add = marks.Labels, marks.Annotations, marks.Spec.Taints
		*edit = *edit.WithoutWhatIsSet(node)
	})
}
