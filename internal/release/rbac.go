package release

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"kdoctor/internal/facts"
)

// Minor releases at which the scheduler's default role grew.
const (
	schedulerReadsVolumeAttachments = 32
	schedulerReadsResourceClaims    = 34
	schedulerReadsDeviceTaintRules  = 37
)

const read = "get list watch"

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
	// Both need these for leader election, for events, and to authorize requests to their own port.
	rules := []rbacv1.PolicyRule{
		rule("create", "coordination.k8s.io", "leases"),
		rule("get update", "coordination.k8s.io", "leases", component),
		rule("create patch update", "events.k8s.io", "events"),
		rule("create", "authentication.k8s.io", "tokenreviews"),
		rule("create", "authorization.k8s.io", "subjectaccessreviews"),
	}
	if component == facts.ControllerManager {
		return []Grant{{Role: User(component), Rules: append(rules, controllerManagerRules()...)}}
	}
	return []Grant{
		{Role: User(component), Rules: append(rules, schedulerRules(minor)...)},
		{Role: "system:volume-scheduler", Rules: volumeSchedulerRules()},
	}
}

func controllerManagerRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule("list watch", "*", "*"),
		rule("get", "", "namespaces configmaps serviceaccounts"),
		rule("create", "", "serviceaccounts serviceaccounts/token"),
	}
}

func schedulerRules(minor int) []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		rule(read, "", "nodes pods namespaces services replicationcontrollers persistentvolumes persistentvolumeclaims"),
		rule("delete", "", "pods"),
		rule("create", "", "pods/binding"),
		rule("patch update", "", "pods/status"),
		rule(read, "apps", "replicasets statefulsets"),
		rule(read, "policy", "poddisruptionbudgets"),
		rule(read, "storage.k8s.io", "csinodes csidrivers csistoragecapacities"),
	}
	if minor >= schedulerReadsVolumeAttachments {
		rules = append(rules, rule(read, "storage.k8s.io", "volumeattachments"))
	}
	if minor >= schedulerReadsResourceClaims {
		rules = append(rules, rule(read, "resource.k8s.io", "deviceclasses resourceclaims resourceslices"))
	}
	if minor >= schedulerReadsDeviceTaintRules {
		rules = append(rules, rule(read, "resource.k8s.io", "devicetaintrules"))
	}
	return rules
}

func volumeSchedulerRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule(read, "storage.k8s.io", "storageclasses"),
		rule("patch update", "", "persistentvolumes persistentvolumeclaims"),
	}
}

// rule takes its verbs and its resources separated by spaces.
func rule(verbs, group, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs:         strings.Fields(verbs),
		APIGroups:     []string{group},
		Resources:     strings.Fields(resources),
		ResourceNames: names,
	}
}
