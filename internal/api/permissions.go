package api

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"kdoctor/internal/facts"
	"kdoctor/internal/release"
	"kdoctor/internal/sys/task"
)

const authorization = "/apis/authorization.k8s.io/v1/"

func (c *Client) permissions(ctx context.Context, version func() string) map[string]facts.Fact[facts.Permissions] {
	var scheduler facts.Fact[facts.Permissions]
	var group task.Group
	group.Go(func() { scheduler = c.permissionsOf(ctx, facts.Scheduler, version) })
	manager := c.permissionsOf(ctx, facts.ControllerManager, version)
	group.Wait()
	return map[string]facts.Fact[facts.Permissions]{facts.Scheduler: scheduler, facts.ControllerManager: manager}
}

// permissionsOf asks the API, as the component's user, what that user may do.
func (c *Client) permissionsOf(ctx context.Context, component string, version func() string) facts.Fact[facts.Permissions] {
	result := facts.Permissions{User: release.User(component)}
	// What is needed everywhere is asked of a namespace without bindings.
	everywhere, complete, err := c.rulesOf(ctx, result.User, "kdoctor-no-such-namespace")
	if err != nil {
		return factOf(result, err)
	}
	grants := release.Grants(component, release.Minor(version()))
	for _, grant := range grants {
		for _, rule := range grant.Rules {
			_, missing := validation.Covers(everywhere, []rbacv1.PolicyRule{rule})
			for _, one := range missing {
				// Leases are needed only in kube-system, where a Role may grant them.
				allowed := false
				if !complete || one.Resources[0] == "leases" {
					if allowed, err = c.allowed(ctx, result.User, one); err != nil {
						return factOf(result, err)
					}
				}
				if !allowed {
					result.Missing = append(result.Missing, one)
				}
			}
		}
	}
	for _, grant := range grants {
		for _, kind := range []string{"clusterroles", "clusterrolebindings"} {
			var object struct {
				Metadata struct{ Annotations map[string]string }
			}
			if len(result.Missing) > 0 && c.Get(ctx, "/apis/rbac.authorization.k8s.io/v1/"+kind+"/"+grant.Role, &object) == nil &&
				object.Metadata.Annotations[rbacv1.AutoUpdateAnnotationKey] == "false" {
				result.AutoUpdateDisabled = append(result.AutoUpdateDisabled, kind+"/"+grant.Role)
			}
		}
	}
	return factOf(result, ctx.Err())
}

// rulesOf's list is incomplete when an authorizer, such as a webhook, cannot enumerate.
func (c *Client) rulesOf(ctx context.Context, user, namespace string) (rules []rbacv1.PolicyRule, complete bool, err error) {
	review := authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	err = c.Create(ctx, authorization+"selfsubjectrulesreviews", user, &review)
	for _, rule := range review.Status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
	}
	return rules, !review.Status.Incomplete, err
}

func (c *Client) allowed(ctx context.Context, user string, rule rbacv1.PolicyRule) (bool, error) {
	attributes := &authorizationv1.ResourceAttributes{Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	if attributes.Resource == "leases" {
		attributes.Namespace = "kube-system"
	}
	if len(rule.ResourceNames) > 0 {
		attributes.Name = rule.ResourceNames[0]
	}
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes}}
	err := c.Create(ctx, authorization+"selfsubjectaccessreviews", user, &review)
	return review.Status.Allowed, err
}

// Uncovered returns the wanted rules that the held ones do not wholly cover.
func Uncovered(held, wanted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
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
