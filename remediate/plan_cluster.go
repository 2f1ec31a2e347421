package remediate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/auth/rbac/validation"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/release"
)

// allNodes reads the nodes with credentials that may change them.
func (p *planner) allNodes(ctx context.Context) ([]corev1.Node, error) {
	cluster := p.snapshot.Cluster
	_, err := p.cluster(ctx)
	switch admin := p.node.Kubeconfig(facts.Admin); {
	case err == nil && cluster.Nodes.OK() && !cluster.Access.Value.KubeletCredentials:
		return cluster.Nodes.Value, nil
	case admin != nil && admin.State == facts.Denied && !cluster.Access.Value.Chosen:
		return nil, fmt.Errorf("no credentials of yours work for this node's cluster, and %s is for root: run kdoctor with sudo", admin.Path)
	case cluster.Access.Value.KubeletCredentials && p.node.Role == facts.RoleWorker:
		return nil, fmt.Errorf("a kubelet's credentials may not change nodes: run this on a control plane, or pass --kubeconfig")
	case err != nil:
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	nodes := p.client.Nodes(ctx, "")
	if !nodes.OK() {
		return nil, fmt.Errorf("the nodes cannot be read: %s", nodes.Error)
	}
	return nodes.Value, nil
}

func withKey(taints []corev1.Taint, keys ...string) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return !slices.Contains(keys, t.Key) })
}

func (p *planner) clearRoleTaints(ctx context.Context) error {
	nodes, err := p.allNodes(ctx)
	if err != nil {
		return err
	}
	workers := facts.Workers(nodes)
	others := map[string][]string{}
	var order []string
	for i, node := range nodes {
		edit := &nodeEdit{Name: node.Name, UID: string(node.UID), Remove: withKey(node.Spec.Taints, facts.MasterTaint, facts.ControlPlaneTaint)}
		if len(workers) > 0 && !p.request.Force {
			kept := withKey(node.Spec.Taints, facts.ControlPlaneTaint)
			if edit.Remove = withKey(node.Spec.Taints, facts.MasterTaint); len(edit.Remove) > 0 && len(kept) == 0 && facts.IsControlPlaneNode(&nodes[i]) {
				edit.Add = []corev1.Taint{{Key: facts.ControlPlaneTaint, Effect: corev1.TaintEffectNoSchedule}}
			}
			if len(kept)+len(edit.Add) > 0 {
				p.note("The cluster has workers (%s), so control planes keep the taint %s. --force removes that too.", finding.JoinTruncated(workers), facts.ControlPlaneTaint)
			}
		} else if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded && len(nodes) == 1 && len(edit.Remove) > 0 {
			p.note("%s is also labelled out of load balancers. If you use one: kdoctor fix node.load-balancer-label", node.Name)
		}
		if len(edit.Remove) > 0 {
			p.add(patching, edit)
		}
		for _, taint := range node.Spec.Taints {
			if !facts.IsRoleTaint(taint.Key) && !slices.Contains(others[taint.Key], node.Name) {
				order, others[taint.Key] = append(order, taint.Key), append(others[taint.Key], node.Name)
			}
		}
	}
	for _, key := range order {
		p.note("The taint %s stays on %s: it is %s.", key, finding.JoinTruncated(others[key]), facts.OwnerOfTaint(key).Description)
	}
	return nil
}

func (p *planner) editNodes(ctx context.Context, action remedy.Action) error {
	nodes, err := p.allNodes(ctx)
	for _, node := range nodes {
		edit := &nodeEdit{Name: node.Name, UID: string(node.UID)}
		switch a := action.(type) {
		case remedy.RemoveTaint:
			if slices.Contains(a.Nodes, node.Name) {
				edit.Remove = withKey(node.Spec.Taints, a.Key)
			}
		case remedy.Uncordon:
			edit.Uncordon = a.Node == node.Name && node.Spec.Unschedulable
		case remedy.RemoveLabel:
			if value, has := node.Labels[a.Key]; has && a.Node == node.Name {
				edit.Unlabel = map[string]string{a.Key: value}
			}
		}
		if len(edit.Remove) > 0 || edit.Uncordon || edit.Unlabel != nil {
			p.add(patching, edit)
		}
	}
	return err
}

func (p *planner) recreatePods(app string) {
	if p.snapshot.Cluster.Access.Value.KubeletCredentials && p.node.Role == facts.RoleWorker {
		p.note("Afterwards, on a control plane: kubectl -n kube-system delete pods -l k8s-app=%s", app)
		return
	}
	p.add(recreating, &podRecreation{App: app})
}

// generic returns a value as decoding its JSON would, which is how the journal and the API give it back.
func generic[T any](value any) (result T) {
	data, _ := json.Marshal(value)
	_ = json.Unmarshal(data, &result)
	return result
}

func (p *planner) restoreGrants(ctx context.Context, component string) error {
	client, err := p.cluster(ctx)
	if err != nil {
		return err
	}
	for _, grant := range release.Grants(component, release.Minor(p.snapshot.Cluster.Version)) {
		var role rbacv1.ClusterRole
		switch err := client.Get(ctx, rbacRef("ClusterRole").Named(grant.Role), &role); {
		case apierrors.IsNotFound(err):
			p.add(patching, &objectEdit{Kind: "ClusterRole", Name: grant.Role, Create: generic[map[string]any](map[string]any{"metadata": map[string]any{"name": grant.Role}, "rules": grant.Rules})})
			p.note("The role gets the rules that %s cannot do without. The API server adds the rest when it next starts.", component)
		case err != nil:
			return err
		default:
			if lacking := uncoveredRules(role.Rules, grant.Rules); len(lacking) > 0 {
				p.add(patching, &objectEdit{Kind: "ClusterRole", Name: grant.Role, List: "rules", Items: generic[[]any](lacking)})
			}
		}
		if err := p.bind(ctx, grant.Role, grant.Role, rbacv1.UserKind, release.User(component)); err != nil {
			return err
		}
	}
	return nil
}

// bind makes a binding give a role to a subject. A binding's role cannot be changed, so one for
// another role is left alone and gets a neighbour.
func (p *planner) bind(ctx context.Context, name, role, kind, subjectName string) error {
	client, err := p.cluster(ctx)
	if err != nil {
		return err
	}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: kind, Name: subjectName}}
	var binding rbacv1.ClusterRoleBinding
	switch err := client.Get(ctx, rbacRef("ClusterRoleBinding").Named(name), &binding); {
	case apierrors.IsNotFound(err):
		p.add(patching, &objectEdit{Kind: "ClusterRoleBinding", Name: name, Create: generic[map[string]any](map[string]any{
			"metadata": map[string]any{"name": name}, "subjects": subjects, "roleRef": rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		})})
	case err != nil:
		return err
	case binding.RoleRef.Name != role:
		return p.bind(ctx, "kdoctor:"+name, role, kind, subjectName)
	case !slices.Contains(binding.Subjects, subjects[0]):
		p.add(patching, &objectEdit{Kind: "ClusterRoleBinding", Name: name, List: "subjects", Items: generic[[]any](subjects)})
	}
	return nil
}

// uncoveredRules returns the wanted rules that the held ones do not wholly cover.
func uncoveredRules(held, wanted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var lacking []rbacv1.PolicyRule
	for _, rule := range wanted {
		var resources []string
		_, missing := validation.Covers(held, []rbacv1.PolicyRule{rule})
		for _, one := range missing {
			resources = append(resources, one.Resources...)
		}
		if rule.Resources = slices.Compact(resources); len(missing) > 0 {
			lacking = append(lacking, rule)
		}
	}
	return lacking
}
