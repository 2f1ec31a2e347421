package plan

import (
	"context"
	"encoding/json"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/auth/rbac/validation"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/release"
	"kdoctor/remediate/internal/step"
)

// asDecodedJSON returns a value in the form in which the journal and the API server give it back.
func asDecodedJSON[T any](value any) T {
	var result T
	data, _ := json.Marshal(value) // API types always encode
	_ = json.Unmarshal(data, &result)
	return result
}

func (p *planner) createObject(kind, name string, fields map[string]any) {
	fields["metadata"] = map[string]any{"name": name}
	p.add(step.Patching, &step.ObjectEdit{Kind: kind, Name: name, Create: asDecodedJSON[map[string]any](fields)})
}

func (p *planner) appendToObject(kind, name, list string, items any) {
	p.add(step.Patching, &step.ObjectEdit{Kind: kind, Name: name, List: list, Items: asDecodedJSON[[]any](items)})
}

// restoreGrants adds what a component's default roles and bindings lack.
func (p *planner) restoreGrants(ctx context.Context, component string) error {
	client, err := p.Target.Client(ctx)
	if err != nil {
		return err
	}
	user := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: release.User(component)}
	for _, grant := range release.Grants(component, release.Minor(p.Snapshot.Cluster.Version)) {
		var role rbacv1.ClusterRole
		err := client.Get(ctx, apiserver.ClusterRoles().Named(grant.Role), &role)
		switch {
		case apierrors.IsNotFound(err):
			p.createObject(step.ClusterRole, grant.Role, map[string]any{"rules": grant.Rules})
			p.note("The role gets the rules that %s cannot do without. "+
				"The API server adds the rest when it next starts.", component)
		case err != nil:
			return err
		default:
			if missing := uncoveredRules(role.Rules, grant.Rules); len(missing) > 0 {
				p.appendToObject(step.ClusterRole, grant.Role, "rules", missing)
			}
		}
		if err := p.bind(ctx, grant.Role, grant.Role, user); err != nil {
			return err
		}
	}
	return nil
}

// bindClusterAdmins restores the binding that gives admin.conf its permissions.
func (p *planner) bindClusterAdmins(ctx context.Context) error {
	const name = "kubeadm:cluster-admins" // of both the group and the binding
	group := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: name}
	return p.bind(ctx, name, "cluster-admin", group)
}

// bind makes the ClusterRoleBinding of that name give a role to a subject.
func (p *planner) bind(ctx context.Context, name, role string, subject rbacv1.Subject) error {
	client, err := p.Target.Client(ctx)
	if err != nil {
		return err
	}
	subjects := []rbacv1.Subject{subject}
	var binding rbacv1.ClusterRoleBinding
	err = client.Get(ctx, apiserver.ClusterRoleBindings().Named(name), &binding)
	switch {
	case apierrors.IsNotFound(err):
		roleRef := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: step.ClusterRole, Name: role}
		p.createObject(step.ClusterRoleBinding, name, map[string]any{"subjects": subjects, "roleRef": roleRef})
	case err != nil:
		return err
	case binding.RoleRef.Name != role: // roleRef is immutable, so a second binding goes beside this one
		return p.bind(ctx, "kdoctor:"+name, role, subject)
	case !slices.Contains(binding.Subjects, subject):
		p.appendToObject(step.ClusterRoleBinding, name, "subjects", subjects)
	}
	return nil
}

// uncoveredRules returns the wanted rules that the granted ones do not wholly cover, each narrowed
// to the resources that are missing.
func uncoveredRules(granted, wanted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var uncovered []rbacv1.PolicyRule
	for _, rule := range wanted {
		_, missing := validation.Covers(granted, []rbacv1.PolicyRule{rule})
		if len(missing) == 0 {
			continue
		}
		var resources []string
		for _, part := range missing {
			resources = append(resources, part.Resources...)
		}
		rule.Resources = slices.Compact(resources)
		uncovered = append(uncovered, rule)
	}
	return uncovered
}
