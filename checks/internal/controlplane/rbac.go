package controlplane

import (
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func RbacClusterAdmins() check.Check {
	return check.Check{
		ID: checkid.RBACClusterAdmins, Title: "admin.conf may administer the cluster", Needs: check.NeedsLive | check.NeedsControlPlane, Run: judgeClusterAdmins,
		Description: `From 1.29 admin.conf gets its rights from the binding kubeadm:cluster-admins. Nothing restores that binding, and admin.conf cannot.`,
		Method:      `The API is asked whether admin.conf's user may do everything.`,
		ManualFix:   `kubectl --kubeconfig /etc/kubernetes/super-admin.conf create clusterrolebinding kubeadm:cluster-admins --clusterrole cluster-admin --group kubeadm:cluster-admins`,
	}
}

func judgeClusterAdmins(v *check.View) []finding.Finding {
	const binding = "kubeadm:cluster-admins"
	admin := v.Node.Kubeconfig(facts.Admin)
	switch {
	case admin == nil || !admin.ClusterAdmin.OK():
		return check.OrDefault(v.WithoutPKI(), check.Skip("", "admin.conf does not reach the API server"))
	case admin.ClusterAdmin.Value:
		return nil
	}
	f := check.Fail(binding, "admin.conf has lost its rights").Evidencef(admin.Path, "its user may not administer the cluster").Because(finding.Any(checkid.InitPhases)).
		StartingIf(v.RecentByNodeClock(grace.RBACBootstrap, v.StartedAt(facts.APIServer)))
	if admin.ClientCert == nil || !slices.Contains(admin.ClientCert.Certificate.Groups, binding) {
		return check.Single(f.Advise("It is not the file that kubeadm wrote. Move it away and run: kubeadm init phase kubeconfig admin"))
	}
	f = f.Evidencef("ClusterRoleBinding/"+binding, "is missing, or no longer binds that group to cluster-admin")
	if super := v.Node.Kubeconfig(facts.SuperAdmin); super == nil || !super.ClusterAdmin.Value {
		return check.Single(f.Advise("Run kdoctor fix on the first control plane, which has super-admin.conf, or make that file here: kubeadm init phase kubeconfig super-admin"))
	}
	return check.Single(f.Advise("Create it again with super-admin.conf.").WithFix(remedy.Repair("Restore the binding "+binding, remedy.BindClusterAdmins{})))
}

func RbacScheduler() check.Check { return rbacOf(checkid.RBACScheduler, facts.Scheduler) }

func RbacControllerManager() check.Check {
	return rbacOf(checkid.RBACControllerManager, facts.ControllerManager)
}

func rbacOf(id checkid.ID, component string) check.Check {
	return check.Check{
		ID: id, Title: check.CapitalizedName(component) + " has the permissions that it needs", Needs: check.ClusterWide,
		Description: `"cannot list resource ... is forbidden" in the first seconds of a log is normal: the API server has not yet loaded
			its roles. It is a fault only if the rules are really missing.`,
		Method:    `The API is asked now what the component's user may do, and the answer is compared with that release's default role.`,
		ManualFix: `Restart the API server, which restores default roles and bindings unless their autoupdate annotation is "false".`,
		Run:       func(v *check.View) []finding.Finding { return checkPermissions(v, component) },
	}
}

func checkPermissions(v *check.View, component string) []finding.Finding {
	permissions := v.Cluster.Permissions[component]
	if !permissions.OK() {
		return v.UnknownResource("the permissions of "+check.DisplayName(component), permissions.Outcome)
	}
	user := permissions.Value.User
	if k := v.Node.Kubeconfig(component); k != nil && k.ClientCert != nil && k.ClientCert.Certificate.CommonName != user {
		return check.Single(check.Skip(user, "%s logs in as %s", check.CapitalizedName(component), k.ClientCert.Certificate.CommonName))
	}
	var said facts.LogLine
	if container := v.Node.Container(component); container != nil {
		said = check.FindLogLine(container.Log, time.Time{}, "is forbidden")
	}
	if len(permissions.Value.Missing) == 0 {
		if lease, _ := LeaseOf(v, component); said.Text != "" && lease.HeldAt(v.Cluster.ServerTime) {
			f := check.Pass(user, "The \"forbidden\" lines in the log of %s are harmless: it has its permissions now, and the lease is held", check.DisplayName(component)).
				Evidencef("its log", "the last was %s after it started", check.FormatDuration(said.Time.Sub(v.StartedAt(component))))
			return check.Single(check.Pick(component == facts.Scheduler, f.AlwaysShow(), f)) // that log is where people look for a Pending pod
		}
		return check.Single(check.Pass(user, "%s has the permissions that it needs", check.CapitalizedName(component)))
	}
	verbs := map[string][]string{}
	var resources []string
	for _, rule := range permissions.Value.Missing {
		name := strings.TrimSuffix(rule.Resources[0]+"."+rule.APIGroups[0], ".")
		resources, verbs[name] = append(resources, name), append(verbs[name], rule.Verbs...)
	}
	byVerbs := map[string][]string{}
	var order []string
	for _, name := range check.Distinct(resources) {
		key := strings.Join(check.Distinct(verbs[name]), ", ")
		order, byVerbs[key] = append(order, key), append(byVerbs[key], name)
	}
	f := check.Fail(user, "%s lacks permissions", check.CapitalizedName(component)).WithAliases(component)
	for _, key := range check.Distinct(order) {
		f = f.Evidencef(user, "cannot %s: %s", key, strings.Join(byVerbs[key], ", "))
	}
	for _, object := range permissions.Value.AutoUpdateDisabled {
		f = f.Evidencef(object, "has autoupdate switched off, so the API server does not restore it")
	}
	return check.Single(f.Advise("Add the missing default rules and bindings.").StartingIf(v.RecentByNodeClock(grace.RBACBootstrap, v.StartedAt(facts.APIServer))).
		WithFix(remedy.Repair("Restore the default permissions of "+check.DisplayName(component), remedy.RestoreGrants{Component: component}).OptInIf(len(permissions.Value.AutoUpdateDisabled) > 0)))
}
