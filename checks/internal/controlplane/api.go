package controlplane

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// controlPlaneEndpoint returns the shared address, as the cluster records it, or "".
func controlPlaneEndpoint(v *check.View) string {
	return v.Cluster.Setting(facts.KubeadmConfigMap, "controlPlaneEndpoint")
}

func ApiReachable() check.Check {
	return check.Check{
		ID: checkid.APIReachable, Title: "The cluster can be read", Needs: check.NeedsLive, Run: judgeAPI,
		Description: `The checks of nodes, taints and pods need the API. On a node, kdoctor uses only credentials for that node's own
			cluster: from $KUBECONFIG or ~/.kube/config, then admin.conf, super-admin.conf and the kubelet's.`,
		Method:    `A list of nodes.`,
		ManualFix: `kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes`,
	}
}

func judgeAPI(v *check.View) []finding.Finding {
	access := v.Cluster.Access
	causes := slices.Concat(check.NoAPIAccess(facts.KubeletName), check.NotRunning(facts.APIServer), finding.Any(checkid.APIEndpoint, checkid.EtcdMembers))
	if v.Node.Role == facts.RoleControlPlane {
		causes = append(causes, check.NoAPIAccess(facts.Admin)...)
	}
	switch {
	case access.OK():
		return check.Single(check.Pass(access.Value.Server, "Read from %s with %s", access.Value.Server, access.Value.Kubeconfig))
	case access.State == facts.NotCollected && !v.Node.Initialized():
		return check.Single(check.Skip("", "Neither kubeadm init nor join has run here"))
	case v.ApiOffLimits():
		return check.Single(check.Skip("", "The API server is on another machine, and --no-network is set"))
	case access.State != facts.Failed:
		return check.Single(check.Unknown("credentials", "The cluster could not be read: %s", cmp.Or(access.Error, "no answer in time")).Because(finding.Any(checkid.HostAccess), causes))
	}
	return check.Single(check.Fail("api", "The cluster cannot be read").Evidencef("the API", "%s", access.Error).Advise("Check the server's address, and the credentials.").Because(causes).
		StartingIf(v.RecentByNodeClock(grace.APIServerListen, v.StartedAt(facts.APIServer))))
}

func ApiEndpoint() check.Check {
	return check.Check{
		ID: checkid.APIEndpoint, Title: "The shared endpoint leads to an API server", Needs: check.NeedsLive | check.NeedsControlPlane, Run: judgeEndpoint,
		Description: `kubeadm init times out though the API server is up, if the load balancer or virtual IP in controlPlaneEndpoint does not bring this node's traffic back to it.`,
		Method:      `This node's own API server answers, and the endpoint does not.`,
		ManualFix:   `Mend the balancer; many cannot send a node's traffic to that same node. Or make the name resolve to each control plane's own address on that node.`,
	}
}

func judgeEndpoint(v *check.View) []finding.Finding {
	admin, local := v.Node.Kubeconfig(facts.Admin), v.Node.LocalAPIServer()
	if admin == nil || !admin.OK() || check.HostOf(admin.Server.Value) == check.HostOf(local) && controlPlaneEndpoint(v) == "" || admin.Server.Value == local || admin.Probe.Result == facts.NotProbed {
		return check.OrDefault(v.WithoutPKI(), check.Skip("", "There is no shared endpoint to try"))
	}
	server, recorded := admin.Server.Value, v.Cluster.Settings[facts.KubeadmConfigMap]
	agreeing := check.Filter(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.Server.Value == server && k.Client != facts.LoginUser })
	switch shared := check.HostOf(controlPlaneEndpoint(v)) == check.HostOf(server) && strings.Contains(server, controlPlaneEndpoint(v)) || !recorded.OK() && len(agreeing) > 1; {
	case !shared:
		return check.Single(check.Skip("", "admin.conf does not name the cluster's shared endpoint"))
	case !admin.Probe.NoAnswer():
		return check.Single(check.Pass(server, "%s answers", server))
	case !slices.Contains(admin.Alternatives, local):
		return check.Single(check.Skip(server, "This node's own API server does not answer either"))
	}
	return check.Single(check.Fail(server, "The shared endpoint %s does not lead to an API server", server).Evidencef(server, "%s", admin.Probe.Detail).Evidencef(local, "this node's API server answers").
		Advise("Mend the load balancer, the virtual IP or the name. It must also work from the control planes themselves.").
		Because(finding.Any(checkid.APIKubeVIP), finding.About("kube-vip", checkid.ComponentRunning), finding.About("haproxy", checkid.ComponentRunning), finding.About("keepalived", checkid.ComponentRunning)).
		StartingIf(v.JustBooted() || v.RecentByNodeClock(grace.APIServerListen, v.StartedAt(facts.APIServer))))
}

func ApiKubeVIP() check.Check {
	return check.Check{
		ID: checkid.APIKubeVIP, Title: "kube-vip may take its lease", Needs: check.NeedsLive | check.NeedsControlPlane, Run: judgeKubeVIP,
		Description: `From 1.29 admin.conf has no rights until kubeadm init has created their binding, which it does through the virtual IP that kube-vip cannot yet announce.`,
		Method:      `kube-vip mounts admin.conf, and its log says that the lease is forbidden.`,
		ManualFix:   `For the first init only, make kube-vip's hostPath super-admin.conf; change it back afterwards.`,
	}
}

func judgeKubeVIP(v *check.View) []finding.Finding {
	k, container := v.Node.Kubeconfig("kube-vip"), v.Node.Container("kube-vip")
	if k == nil || container == nil {
		return check.Single(check.Skip("", "kube-vip does not run here"))
	}
	said := check.FindLogLine(container.Log, v.Taken.Add(-time.Minute), "forbidden")
	if said.Text == "" || !strings.HasSuffix(k.Path, "/admin.conf") {
		return nil
	}
	return check.Single(check.Fail(k.Path, "kube-vip uses admin.conf, which has no rights yet").WithAliases("kube-vip").Evidencef(v.Node.Manifest("kube-vip").Path, "mounts %s", k.Path).WithEvidence(check.LogEvidence("its log", said)...).
		Advise("Make its hostPath super-admin.conf until kubeadm init has finished, then change it back."))
}

func ClusterJoinAddress() check.Check {
	return check.Check{
		ID: checkid.ClusterJoinAddress, Title: "cluster-info names a server that answers", Needs: check.NeedsAPI, Run: judgeJoinAddress,
		Description: `After discovery, kubeadm join follows the server in kube-public/cluster-info, not the address that was typed.`,
		Method:      `A TLS connection to that server, verified against the cluster's CA.`,
		ManualFix:   `kubectl -n kube-public edit configmap cluster-info, and correct the server.`,
	}
}

func judgeJoinAddress(v *check.View) []finding.Finding {
	setting, _ := v.Cluster.Settings[facts.ClusterInfo].Value.Get("server")
	if probe := v.Cluster.Servers[setting.Value]; probe.Failed() {
		return check.Single(check.Warn(setting.Value, "New nodes would be sent to %s, which does not work", setting.Value).SettingEvidencef(setting, "server: %s (%s)", setting.Value, probe.Detail).
			Advise("Make it %s with: kubectl -n kube-public edit configmap cluster-info", v.Cluster.Access.Value.Server).
			Because(finding.About(setting.Value, checkid.APIEndpoint), finding.About(check.HostOf(setting.Value), checkid.PKISANs, checkid.NetworkAddress)))
	} else if setting.Value == "" {
		return check.Single(check.Skip("", "cluster-info could not be read"))
	}
	return check.Single(check.Pass(setting.Value, "New nodes are sent to %s", setting.Value))
}
