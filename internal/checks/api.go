package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// controlPlaneEndpoint returns the shared address, as the cluster records it, or "".
func (v *view) controlPlaneEndpoint() string {
	return v.Cluster.Setting(facts.KubeadmConfigMap, "controlPlaneEndpoint")
}

func apiReachable() Check {
	return Check{
		ID: checkid.APIReachable, Title: "The cluster can be read", needs: live, run: judgeAPI,
		Means: `The checks of nodes, taints and pods need the API. On a node, kdoctor uses only credentials for that node's own
			cluster: from $KUBECONFIG or ~/.kube/config, then admin.conf, super-admin.conf and the kubelet's.`,
		Proof:  `A list of nodes.`,
		ByHand: `kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes`,
	}
}

func judgeAPI(v *view) []finding.Finding {
	access := v.Cluster.Access
	causes := slices.Concat(cutOff(facts.KubeletUser), troubleWith(facts.APIServer), finding.Any(checkid.APIEndpoint, checkid.EtcdMembers))
	if v.Node.Role == facts.RoleControlPlane {
		causes = append(causes, cutOff(facts.Admin)...)
	}
	switch {
	case access.OK():
		return one(pass(access.Value.Server, "Read from %s with %s", access.Value.Server, access.Value.Kubeconfig))
	case access.State == facts.NotCollected && !v.Node.Initialized():
		return one(skip("", "Neither kubeadm init nor join has run here"))
	case v.apiSwitchedOff():
		return one(skip("", "The API server is on another machine, and --no-network is set"))
	case access.State != facts.Failed:
		return one(unknown("credentials", "The cluster could not be read: %s", cmp.Or(access.Error, "no answer in time")).Because(finding.Any(checkid.HostAccess), causes))
	}
	return one(fail("api", "The cluster cannot be read").See("the API", "%s", access.Error).Advise("Check the server's address, and the credentials.").Because(causes).
		StartingIf(v.within(grace.APIServerListen, v.startedAt(facts.APIServer))))
}

func apiEndpoint() Check {
	return Check{
		ID: checkid.APIEndpoint, Title: "The shared endpoint leads to an API server", needs: live | controlPlane, run: judgeEndpoint,
		Means:  `kubeadm init times out though the API server is up, if the load balancer or virtual IP in controlPlaneEndpoint does not bring this node's traffic back to it.`,
		Proof:  `This node's own API server answers, and the endpoint does not.`,
		ByHand: `Mend the balancer; many cannot send a node's traffic to that same node. Or make the name resolve to each control plane's own address on that node.`,
	}
}

func judgeEndpoint(v *view) []finding.Finding {
	admin, local := v.Node.Kubeconfig(facts.Admin), v.Node.LocalAPIServer()
	if admin == nil || !admin.OK() || hostOf(admin.Server.Value) == hostOf(local) && v.controlPlaneEndpoint() == "" || admin.Server.Value == local || admin.Probe.Result == facts.NotProbed {
		return orElse(v.withoutPKI(), skip("", "There is no shared endpoint to try"))
	}
	server, recorded := admin.Server.Value, v.Cluster.Settings[facts.KubeadmConfigMap]
	agreeing := only(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.Server.Value == server && k.Consumer != facts.LoginUser })
	switch shared := hostOf(v.controlPlaneEndpoint()) == hostOf(server) && strings.Contains(server, v.controlPlaneEndpoint()) || !recorded.OK() && len(agreeing) > 1; {
	case !shared:
		return one(skip("", "admin.conf does not name the cluster's shared endpoint"))
	case !admin.Probe.NoAnswer():
		return one(pass(server, "%s answers", server))
	case !slices.Contains(admin.Alternatives, local):
		return one(skip(server, "This node's own API server does not answer either"))
	}
	return one(fail(server, "The shared endpoint %s does not lead to an API server", server).See(server, "%s", admin.Probe.Detail).See(local, "this node's API server answers").
		Advise("Mend the load balancer, the virtual IP or the name. It must also work from the control planes themselves.").
		Because(finding.Any(checkid.APIKubeVIP), finding.About("kube-vip", checkid.ComponentRunning), finding.About("haproxy", checkid.ComponentRunning), finding.About("keepalived", checkid.ComponentRunning)).
		StartingIf(v.justBooted() || v.within(grace.APIServerListen, v.startedAt(facts.APIServer))))
}

func apiKubeVIP() Check {
	return Check{
		ID: checkid.APIKubeVIP, Title: "kube-vip may take its lease", needs: live | controlPlane, run: judgeKubeVIP,
		Means:  `From 1.29 admin.conf has no rights until kubeadm init has created their binding, which it does through the virtual IP that kube-vip cannot yet announce.`,
		Proof:  `kube-vip mounts admin.conf, and its log says that the lease is forbidden.`,
		ByHand: `For the first init only, make kube-vip's hostPath super-admin.conf; change it back afterwards.`,
	}
}

func judgeKubeVIP(v *view) []finding.Finding {
	k, container := v.Node.Kubeconfig("kube-vip"), v.Node.Container("kube-vip")
	if k == nil || container == nil {
		return one(skip("", "kube-vip does not run here"))
	}
	said := logged(container.Log, v.Taken.Add(-time.Minute), "forbidden")
	if said.Text == "" || !strings.HasSuffix(k.Path, "/admin.conf") {
		return nil
	}
	return one(fail(k.Path, "kube-vip uses admin.conf, which has no rights yet").Concerning("kube-vip").See(v.Node.Manifest("kube-vip").Path, "mounts %s", k.Path).With(quote("its log", said)...).
		Advise("Make its hostPath super-admin.conf until kubeadm init has finished, then change it back."))
}

func clusterJoinAddress() Check {
	return Check{
		ID: checkid.ClusterJoinAddress, Title: "cluster-info names a server that answers", needs: theAPI, run: judgeJoinAddress,
		Means:  `After discovery, kubeadm join follows the server in kube-public/cluster-info, not the address that was typed.`,
		Proof:  `A TLS connection to that server, verified against the cluster's CA.`,
		ByHand: `kubectl -n kube-public edit configmap cluster-info, and correct the server.`,
	}
}

func judgeJoinAddress(v *view) []finding.Finding {
	setting, _ := v.Cluster.Settings[facts.ClusterInfo].Value.Get("server")
	if probe := v.Cluster.Servers[setting.Value]; probe.Failed() {
		return one(warn(setting.Value, "New nodes would be sent to %s, which does not work", setting.Value).At(setting, "server: %s (%s)", setting.Value, probe.Detail).
			Advise("Make it %s with: kubectl -n kube-public edit configmap cluster-info", v.Cluster.Access.Value.Server).
			Because(finding.About(setting.Value, checkid.APIEndpoint), finding.About(hostOf(setting.Value), checkid.PKISANs, checkid.NetworkAddress)))
	} else if setting.Value == "" {
		return one(skip("", "cluster-info could not be read"))
	}
	return one(pass(setting.Value, "New nodes are sent to %s", setting.Value))
}
