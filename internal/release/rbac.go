package release

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"kdoctor/internal/facts"
)

// Grant is the part of a default role that a component cannot work without.
type Grant struct {
	Role  string
	Rules []rbacv1.PolicyRule
}

// User returns the name under which a component authenticates.
func User(component string) string { return "system:" + component }

// Grants returns the default cluster roles of the scheduler or the controller-manager in a minor
// release. Each is bound by a ClusterRoleBinding of the same name.
// Source: plugin/pkg/auth/authorizer/rbac/bootstrappolicy/policy.go in kubernetes/kubernetes.
func Grants(component string, minor int) []Grant {
	const read = "get list watch"
	own := []rbacv1.PolicyRule{
		rule("create", "coordination.k8s.io", "leases"),
		rule("get update", "coordination.k8s.io", "leases", component),
		rule("create patch update", "events.k8s.io", "events"),
		rule("create", "authentication.k8s.io", "tokenreviews"),
		rule("create", "authorization.k8s.io", "subjectaccessreviews"),
	}
	if component == facts.ControllerManager {
		return []Grant{{User(component), append(own,
			rule("list watch", "*", "*"),
			rule("get", "", "namespaces configmaps serviceaccounts"),
			rule("create", "", "serviceaccounts serviceaccounts/token"),
		)}}
	}
	own = append(own,
		rule(read, "", "nodes pods namespaces services replicationcontrollers persistentvolumes persistentvolumeclaims"),
		rule("delete", "", "pods"),
		rule("create", "", "pods/binding"),
		rule("patch update", "", "pods/status"),
		rule(read, "apps", "replicasets statefulsets"),
		rule(read, "policy", "poddisruptionbudgets"),
		rule(read, "storage.k8s.io", "csinodes csidrivers csistoragecapacities"),
	)
	if minor >= 32 {
		own = append(own, rule(read, "storage.k8s.io", "volumeattachments"))
	}
	if minor >= 34 {
		own = append(own, rule(read, "resource.k8s.io", "deviceclasses resourceclaims resourceslices"))
	}
	return []Grant{{User(component), own}, {"system:volume-scheduler", []rbacv1.PolicyRule{
		rule(read, "storage.k8s.io", "storageclasses"),
		rule("patch update", "", "persistentvolumes persistentvolumeclaims"),
	}}}
}

func rule(verbs, group, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names,
	}
}
