package network

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/pods"
)

func workload(v *check.View, name string) (facts.Workload, bool) {
	i := slices.IndexFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return w.Name == name })
	if i < 0 {
		return facts.Workload{}, false
	}
	return v.Cluster.Workloads.Value[i], true
}

// withoutPods is the finding about a workload that wants pods and has none.
func withoutPods(v *check.View, name string, workload facts.Workload) finding.Finding {
	f := check.Fail(workload.Kind+" "+workload.Namespace+"/"+workload.Name, "%s has no pods", name).Evidencef(workload.Kind+"/"+workload.Name, "%d wanted, %d ready", workload.Desired, workload.Ready)
	if workload.Failure != "" {
		f = f.Evidencef(workload.Kind+"/"+workload.Name, "%s", workload.Failure)
	}
	return f.Advise("Look at: kubectl -n %s describe %s %s", workload.Namespace, strings.ToLower(workload.Kind), workload.Name).
		Because(check.NotWorking(facts.ControllerManager), finding.About(check.Tokens, checkid.PKIKey), finding.About(check.Unregistered, checkid.NodeReady)).
		StartingIf(workload.Failure == "" && (v.RecentByServerClock(grace.NewWorkload, workload.Created) || v.RecentByNodeClock(grace.ControllerStart, v.StartedAt(facts.ControllerManager))))
}

func kubeProxyContainer(v *check.View) facts.Container {
	for _, sandbox := range v.Node.Runtime.Sandboxes.Value {
		if strings.HasPrefix(sandbox.Name, "kube-proxy-") && sandbox.Ready && len(sandbox.Containers) > 0 {
			return sandbox.Containers[0]
		}
	}
	return facts.Container{}
}

func KubeProxyServer() check.Check {
	return check.Check{
		ID: checkid.KubeProxyServer, Title: "kube-proxy reaches the API server, and writes its rules", Needs: check.NeedsInitialized | check.NeedsAPI, Run: judgeKubeProxyServer,
		Description: `kube-proxy has a kubeconfig of its own, in a ConfigMap. With a dead server there, or rules that it cannot write, its pod is Running while Services go stale.`,
		Method:      `A TLS connection to that server, and the recent errors in kube-proxy's log on this node.`,
		ManualFix:   `kubectl -n kube-system edit configmap kube-proxy, then delete its pods.`,
	}
}

func judgeKubeProxyServer(v *check.View) []finding.Finding {
	setting, _ := v.Cluster.Settings[facts.KubeProxyConfig].Value.Get("server")
	container := kubeProxyContainer(v)
	recently := v.Taken.Add(-70 * time.Second)
	cutOff, unsynced := check.FindLogLine(container.Log, recently, "dial tcp", "x509:", "unauthorized"), check.FindLogLine(container.Log, recently, "sync failed", "failed to execute iptables-restore")
	switch probe := v.Cluster.Servers[setting.Value]; {
	case probe.Failed():
		return check.Single(check.FailIf(cutOff.Text != "" || v.Cluster.APIService.Failed(), setting.Value, "kube-proxy is pointed at an API server that does not work").
			SettingEvidencef(setting, "server: %s (%s)", setting.Value, probe.Detail).WithEvidence(check.LogEvidence("its log", cutOff)...).
			Advise("Make it %s in that ConfigMap, then delete the kube-proxy pods.", v.Cluster.Access.Value.Server).
			Because(finding.About(setting.Value, checkid.APIEndpoint), finding.About(check.HostOf(setting.Value), checkid.PKISANs, checkid.NetworkAddress)))
	case !container.Running:
		return check.Single(check.Skip("", "kube-proxy's log could not be read on this node"))
	case unsynced.Text != "":
		return check.Single(check.FailIf(v.Cluster.APIService.Failed() || v.Cluster.DNSQuery.Failed(), "rules", "kube-proxy cannot write its rules").WithEvidence(check.LogEvidence("its log", unsynced)...).
			Advise("The kernel may lack a module that the line names.").StartingIf(v.RecentByNodeClock(grace.KubeProxySync, container.Started)))
	case cutOff.Text != "" && setting.Value != "" && !strings.Contains(cutOff.Text, check.ParseURL(setting.Value).Host) && strings.Contains(cutOff.Text, "https://"):
		return check.Single(check.Fail("stale", "kube-proxy still dials the server that its ConfigMap used to name").SettingEvidencef(setting, "server: %s", setting.Value).WithEvidence(check.LogEvidence("its log", cutOff)...).
			Advise("Delete its pods.").WithFix(remedy.Repair("Restart kube-proxy", remedy.RecreatePods{App: "kube-proxy"})))
	case cutOff.Text != "" && v.Cluster.APIService.Failed() && !v.JustStarted():
		return check.Single(check.Fail("api", "kube-proxy cannot use the API server").WithEvidence(check.LogEvidence("its log", cutOff)...).Advise("Check the server in its ConfigMap, on a control plane.").Because(finding.About(check.Tokens, checkid.PKIKey)))
	}
	return nil
}

func KubeProxyReady() check.Check {
	return check.Check{
		ID: checkid.KubeProxyReady, Title: "kube-proxy runs on every node", Needs: check.ClusterWide, Run: judgeKubeProxy,
		Description: `kube-proxy makes Service addresses work. It may be absent if the pod network replaces it, as Cilium and Calico can.`,
		Method:      `Its DaemonSet and pods, with the last words of one that crashes.`,
		ManualFix:   `kubectl -n kube-system logs -l k8s-app=kube-proxy. To install it: kubeadm init phase addon kube-proxy.`,
	}
}

func judgeKubeProxy(v *check.View) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.UnknownResource("pods", v.Cluster.Pods.Outcome)
	}
	var findings []finding.Finding
	for _, c := range v.DiagnosesWhere(func(c pods.Diagnosis) bool { return facts.IsKubeProxy(c.Pod) }) {
		f := v.PodFinding(true, "kube-proxy", c)
		if check.MentionsAny(check.DiagnosisMessage(c), "nf_conntrack_max") {
			f = f.Advise("In a container it may not size the connection table. Set conntrack.maxPerCore: 0 in the kube-proxy ConfigMap, and delete its pods.")
		}
		findings = append(findings, f)
	}
	// Its old rules outlive it, and a bridge-based pod network brings nothing in its place.
	missed := v.Cluster.APIService.Failed() || v.PodNetwork().Bridged && v.PodNetwork().Name != "kube-router" && !slices.Contains(v.Addons(), "kube-router") &&
		!slices.Contains(v.Addons(), "cilium") && kubeProxyContainer(v).Name == "" && v.Cluster.Settings[facts.KubeProxyConfig].OK()
	switch workload, installed := workload(v, "kube-proxy"); {
	case len(findings) > 0 || !v.Cluster.Workloads.OK():
		return findings
	case !installed && missed:
		return check.Single(check.Fail("kube-proxy", "kube-proxy is not installed, and nothing takes its place").Evidencef("kube-system", "has no DaemonSet kube-proxy").
			Advise("Run `kubeadm init phase addon kube-proxy`, or tell the pod network to replace it and give that the API server's real address.").Because(finding.Any(checkid.InitPhases)))
	case !installed:
		return check.Single(check.Skip("kube-proxy", "kube-proxy is not installed"))
	case workload.Ready == 0 && (workload.Desired > 0 || missed):
		return check.Single(withoutPods(v, "kube-proxy", workload))
	default:
		return check.Single(check.Pass("kube-proxy", "kube-proxy is ready on %s", check.CountOf(workload.Ready, "node")))
	}
}

func CorednsReady() check.Check {
	return check.Check{
		ID: checkid.CoreDNSReady, Title: "CoreDNS is ready", Needs: check.ClusterWide, Run: judgeCoreDNS,
		Description: `CoreDNS is the first pod that needs the scheduler, the pod network and Services, so it shows most faults without being their cause.`,
		Method:      `Its pods: why the scheduler has not placed one, or why one that is placed does not run.`,
		ManualFix:   `kdoctor why -n kube-system, and kubectl -n kube-system logs -l k8s-app=kube-dns.`,
	}
}

func judgeCoreDNS(v *check.View) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.UnknownResource("pods", v.Cluster.Pods.Outcome)
	}
	ready := len(check.Filter(v.Cluster.Pods.Value, func(pod corev1.Pod) bool {
		return facts.IsCoreDNS(&pod) && !facts.Stuck(&pod) && pod.DeletionTimestamp == nil
	}))
	var findings []finding.Finding
	for _, c := range v.DiagnosesWhere(func(c pods.Diagnosis) bool { return facts.IsCoreDNS(c.Pod) }) {
		f := v.PodFinding(ready == 0 || c.Reason == pods.Crash, "CoreDNS", c)
		for _, node := range check.Pick(c.Reason == pods.Crash, c.Nodes, nil) {
			f = f.Because(finding.On(node, finding.Any(checkid.KubeletResolvConf)))
		}
		if c.Reason == pods.Crash && check.MentionsAny(check.DiagnosisMessage(c), "corefile") {
			f = f.Advise("Correct the Corefile: kubectl -n kube-system edit configmap coredns")
		} else if c.Reason == pods.Crash && check.MentionsAny(check.DiagnosisMessage(c), "plugin/loop", "no nameservers") {
			f = f.Advise("A pod keeps the resolver that it was created with. Mend the kubelet's resolvConf on its node, or the Corefile's forward line, then delete the pods.").
				WithFix(remedy.OptIn("Recreate the CoreDNS pods", remedy.RecreatePods{App: "kube-dns"}))
		}
		findings = append(findings, f)
	}
	switch workload, installed := workload(v, "coredns"); {
	case len(findings) > 0:
		return findings
	case ready > 0:
		return check.Single(check.Pass("coredns", "%s ready", check.CountOf(ready, "CoreDNS pod")))
	case !v.Cluster.Workloads.OK():
		return v.UnknownResource("Deployments", v.Cluster.Workloads.Outcome)
	case !installed:
		return check.Single(check.FailIf(v.Cluster.DNSService.OK() && !otherDNS(v), "coredns", "CoreDNS is not installed").Evidencef("kube-system", "has no Deployment coredns").
			Advise("Unless another DNS server is meant: kubeadm init phase addon coredns").Because(finding.Any(checkid.InitPhases)))
	case workload.Desired == 0:
		return check.Single(check.Fail("coredns", "CoreDNS is scaled to zero").Evidencef("Deployment/coredns", "replicas: 0").Advise("Run: kubectl -n kube-system scale deployment coredns --replicas 2"))
	default:
		return check.Single(withoutPods(v, "CoreDNS", workload))
	}
}

func DnsService() check.Check {
	return check.Check{
		ID: checkid.DNSService, Title: "The cluster's DNS answers at the address that pods are given", Needs: check.NeedsInitialized | check.NeedsAPI, Run: judgeDNSService,
		Description: `The kubelet writes clusterDNS into every pod. It must be the address of the Service kube-dns, or a link-local one for NodeLocal DNS.`,
		Method:      `clusterDNS against the Service, and a real query from this node through the Service's address.`,
		ManualFix:   `Correct clusterDNS, restart the kubelet and recreate the pods. For a query that fails, look at the pod network between nodes.`,
	}
}

func judgeDNSService(v *check.View) []finding.Finding {
	service, setting, query := v.Cluster.DNSService, v.KubeletSetting("clusterDNS"), v.Cluster.DNSQuery
	_, installed := workload(v, "coredns")
	switch {
	case service.State == facts.Absent && installed:
		return check.Single(check.Fail("kube-dns", "The Service kube-dns is missing").Evidencef("kube-system", "has CoreDNS, but not its Service").Advise("Run: kubeadm init phase addon coredns"))
	case service.State == facts.Absent:
		return check.Single(check.Skip("", "There is no Service kube-dns"))
	case !service.OK() || len(service.Value) == 0:
		return v.UnknownResource("the Service kube-dns", service.Outcome)
	}
	fits := slices.ContainsFunc(check.SplitList(setting.Value), func(server string) bool {
		return slices.Contains(service.Value, server) || check.AddrOf(server).IsLinkLocalUnicast() || v.Node.Network.Value.Has(check.AddrOf(server))
	})
	if !fits && v.KnowsKubeletConfig() {
		f := check.FailIf(!otherDNS(v), "clusterDNS", "Pods on this node are given the wrong DNS server").SettingEvidencef(setting, "clusterDNS: %s", setting.Value).WithEvidence(v.Misspelled("clusterDNS")...).
			Evidencef("Service kube-system/kube-dns", "is at %s", check.JoinNames(service.Value)).Advise("Set clusterDNS to %s, restart the kubelet and recreate the pods.", service.Value[0])
		if len(check.SplitList(setting.Value)) == 1 {
			f = f.WithFix(remedy.OptIn("Give pods the cluster's DNS server", remedy.SetKubelet{Key: "clusterDNS.0", Flag: "cluster-dns", Value: service.Value[0]}).
				WithNote("Pods that exist keep the old server until they are recreated."))
		}
		return check.Single(f.Because(finding.About(check.NoArguments, checkid.KubeletFlags)))
	}
	switch {
	case query.OK():
		return check.Single(check.Pass(query.Target, "%s answers: kubernetes.default is %s", query.Target, query.Detail))
	case !query.Failed():
		return check.Single(check.Skip("", "No query was sent: no ready CoreDNS pod is in sight, or --no-network is set"))
	}
	starting, suspects := v.JustStarted(), slices.Concat(check.NoPodTraffic(), finding.Any(checkid.CoreDNSReady))
	for i := range v.Cluster.Pods.Value {
		if pod := &v.Cluster.Pods.Value[i]; facts.IsCoreDNS(pod) {
			starting = starting || v.RecentByServerClock(grace.EndpointUpdate, facts.PodCondition(pod, corev1.PodReady).LastTransitionTime.Time)
			suspects = slices.Concat(suspects, finding.On(pod.Spec.NodeName, check.NoPodTraffic()), finding.About(pod.Spec.NodeName, checkid.NodeReady))
		}
	}
	advice := check.Pick(query.NoAnswer() && query.Result != facts.NoSuchHost, "CoreDNS is ready, so the way to it is at fault: the pod network between nodes, or the Service's endpoints.",
		"Compare the kubelet's clusterDomain with the Corefile's kubernetes line.")
	return check.Single(check.Fail(query.Target, "The cluster's DNS does not answer on this node").Evidencef(query.Target, "asked for kubernetes.default: %s", query.Detail).Advise("%s", advice).
		Because(suspects).StartingIf(starting))
}

// otherDNS reports whether something but CoreDNS may be meant to answer pods.
func otherDNS(v *check.View) bool {
	return slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return strings.Contains(w.Name, "dns") && w.Name != "coredns" })
}
