package checks

import (
	"slices"
	"strings"
	"time"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

func rbacClusterAdmins() Check {
	return Check{
		ID: checkid.RBACClusterAdmins, Title: "admin.conf may administer the cluster", needs: live | controlPlane, run: judgeClusterAdmins,
		Means:  `From 1.29 admin.conf gets its rights from the binding kubeadm:cluster-admins. Nothing restores that binding, and admin.conf cannot.`,
		Proof:  `The API is asked whether admin.conf's user may do everything.`,
		ByHand: `kubectl --kubeconfig /etc/kubernetes/super-admin.conf create clusterrolebinding kubeadm:cluster-admins --clusterrole cluster-admin --group kubeadm:cluster-admins`,
	}
}

func judgeClusterAdmins(v *view) []finding.Finding {
	const binding = "kubeadm:cluster-admins"
	admin := v.Node.Kubeconfig(facts.Admin)
	switch {
	case admin == nil || !admin.ClusterAdmin.OK():
		return orElse(v.withoutPKI(), skip("", "admin.conf does not reach the API server"))
	case admin.ClusterAdmin.Value:
		return nil
	}
	f := fail(binding, "admin.conf has lost its rights").See(admin.Path, "its user may not administer the cluster").Because(finding.Any(checkid.InitPhases)).
		StartingIf(v.within(grace.RBACBootstrap, v.startedAt(facts.APIServer)))
	if admin.Client == nil || !slices.Contains(admin.Client.Certificate.Groups, binding) {
		return one(f.Advise("It is not the file that kubeadm wrote. Move it away and run: kubeadm init phase kubeconfig admin"))
	}
	f = f.See("ClusterRoleBinding/"+binding, "is missing, or no longer binds that group to cluster-admin")
	if super := v.Node.Kubeconfig(facts.SuperAdmin); super == nil || !super.ClusterAdmin.Value {
		return one(f.Advise("Run kdoctor fix on the first control plane, which has super-admin.conf, or make that file here: kubeadm init phase kubeconfig super-admin"))
	}
	return one(f.Advise("Create it again with super-admin.conf.").Mend(remedy.Repair("Restore the binding "+binding, remedy.BindClusterAdmins{})))
}

func rbacScheduler() Check { return rbacOf(checkid.RBACScheduler, facts.Scheduler) }

func rbacControllerManager() Check {
	return rbacOf(checkid.RBACControllerManager, facts.ControllerManager)
}

func rbacOf(id checkid.ID, component string) Check {
	return Check{
		ID: id, Title: opening(component) + " has the permissions that it needs", needs: clusterWide,
		Means: `"cannot list resource ... is forbidden" in the first seconds of a log is normal: the API server has not yet loaded
			its roles. It is a fault only if the rules are really missing.`,
		Proof:  `The API is asked now what the component's user may do, and the answer is compared with that release's default role.`,
		ByHand: `Restart the API server, which restores default roles and bindings unless their autoupdate annotation is "false".`,
		run:    func(v *view) []finding.Finding { return v.judgePermissions(component) },
	}
}

func (v *view) judgePermissions(component string) []finding.Finding {
	permissions := v.Cluster.Permissions[component]
	if !permissions.OK() {
		return v.unlisted("the permissions of "+called(component), permissions.Outcome)
	}
	user := permissions.Value.User
	if k := v.Node.Kubeconfig(component); k != nil && k.Client != nil && k.Client.Certificate.CommonName != user {
		return one(skip(user, "%s logs in as %s", opening(component), k.Client.Certificate.CommonName))
	}
	var said facts.LogLine
	if container := v.Node.Container(component); container != nil {
		said = logged(container.Log, time.Time{}, "is forbidden")
	}
	if len(permissions.Value.Missing) == 0 {
		if lease, _ := v.leaseOf(component); said.Text != "" && lease.HeldAt(v.Cluster.ServerTime) {
			f := pass(user, "The \"forbidden\" lines in the log of %s are harmless: it has its permissions now, and the lease is held", called(component)).
				See("its log", "the last was %s after it started", span(said.Time.Sub(v.startedAt(component))))
			return one(pick(component == facts.Scheduler, f.Noted(), f)) // that log is where people look for a Pending pod
		}
		return one(pass(user, "%s has the permissions that it needs", opening(component)))
	}
	verbs := map[string][]string{}
	var resources []string
	for _, rule := range permissions.Value.Missing {
		name := strings.TrimSuffix(rule.Resources[0]+"."+rule.APIGroups[0], ".")
		resources, verbs[name] = append(resources, name), append(verbs[name], rule.Verbs...)
	}
	byVerbs := map[string][]string{}
	var order []string
	for _, name := range distinct(resources) {
		key := strings.Join(distinct(verbs[name]), ", ")
		order, byVerbs[key] = append(order, key), append(byVerbs[key], name)
	}
	f := fail(user, "%s lacks permissions", opening(component)).Concerning(component)
	for _, key := range distinct(order) {
		f = f.See(user, "cannot %s: %s", key, strings.Join(byVerbs[key], ", "))
	}
	for _, object := range permissions.Value.Frozen {
		f = f.See(object, "has autoupdate switched off, so the API server does not restore it")
	}
	return one(f.Advise("Add the missing default rules and bindings.").StartingIf(v.within(grace.RBACBootstrap, v.startedAt(facts.APIServer))).
		Mend(remedy.Repair("Restore the default permissions of "+called(component), remedy.RestoreGrants{Component: component}).ChoiceIf(len(permissions.Value.Frozen) > 0)))
}
