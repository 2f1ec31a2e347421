package checks

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
	"kdoctor/internal/stuck"
)

func (v *view) workload(name string) (facts.Workload, bool) {
	i := slices.IndexFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return w.Name == name })
	if i < 0 {
		return facts.Workload{}, false
	}
	return v.Cluster.Workloads.Value[i], true
}

// withoutPods is the finding about a workload that wants pods and has none.
func (v *view) withoutPods(name string, workload facts.Workload) finding.Finding {
	f := fail(workload.Kind+" "+workload.Namespace+"/"+workload.Name, "%s has no pods", name).See(workload.Kind+"/"+workload.Name, "%d wanted, %d ready", workload.Desired, workload.Ready)
	if workload.Failure != "" {
		f = f.See(workload.Kind+"/"+workload.Name, "%s", workload.Failure)
	}
	return f.Advise("Look at: kubectl -n %s describe %s %s", workload.Namespace, strings.ToLower(workload.Kind), workload.Name).
		Because(outOfAction(facts.ControllerManager), finding.About(tokens, checkid.PKIKey), finding.About(unregistered, checkid.NodeReady)).
		StartingIf(workload.Failure == "" && (v.lately(grace.NewWorkload, workload.Created) || v.within(grace.ControllerStart, v.startedAt(facts.ControllerManager))))
}

func (v *view) kubeProxyContainer() facts.Container {
	for _, sandbox := range v.Node.Runtime.Sandboxes.Value {
		if strings.HasPrefix(sandbox.Name, "kube-proxy-") && sandbox.Ready && len(sandbox.Containers) > 0 {
			return sandbox.Containers[0]
		}
	}
	return facts.Container{}
}

func kubeProxyServer() Check {
	return Check{
		ID: checkid.KubeProxyServer, Title: "kube-proxy reaches the API server, and writes its rules", needs: joined | theAPI, run: judgeKubeProxyServer,
		Means:  `kube-proxy has a kubeconfig of its own, in a ConfigMap. With a dead server there, or rules that it cannot write, its pod is Running while Services go stale.`,
		Proof:  `A TLS connection to that server, and the recent errors in kube-proxy's log on this node.`,
		ByHand: `kubectl -n kube-system edit configmap kube-proxy, then delete its pods.`,
	}
}

func judgeKubeProxyServer(v *view) []finding.Finding {
	setting, _ := v.Cluster.Settings[facts.KubeProxyConfig].Value.Get("server")
	container := v.kubeProxyContainer()
	recently := v.Taken.Add(-70 * time.Second)
	cutOff, unsynced := logged(container.Log, recently, "dial tcp", "x509:", "unauthorized"), logged(container.Log, recently, "sync failed", "failed to execute iptables-restore")
	switch probe := v.Cluster.Servers[setting.Value]; {
	case probe.Failed():
		return one(failIf(cutOff.Text != "" || v.Cluster.APIService.Failed(), setting.Value, "kube-proxy is pointed at an API server that does not work").
			At(setting, "server: %s (%s)", setting.Value, probe.Detail).With(quote("its log", cutOff)...).
			Advise("Make it %s in that ConfigMap, then delete the kube-proxy pods.", v.Cluster.Access.Value.Server).
			Because(finding.About(setting.Value, checkid.APIEndpoint), finding.About(hostOf(setting.Value), checkid.PKISANs, checkid.NetworkAddress)))
	case !container.Running:
		return one(skip("", "kube-proxy's log could not be read on this node"))
	case unsynced.Text != "":
		return one(failIf(v.Cluster.APIService.Failed() || v.Cluster.DNSQuery.Failed(), "rules", "kube-proxy cannot write its rules").With(quote("its log", unsynced)...).
			Advise("The kernel may lack a module that the line names.").StartingIf(v.within(grace.KubeProxySync, container.Started)))
	case cutOff.Text != "" && setting.Value != "" && !strings.Contains(cutOff.Text, parseURL(setting.Value).Host) && strings.Contains(cutOff.Text, "https://"):
		return one(fail("stale", "kube-proxy still dials the server that its ConfigMap used to name").At(setting, "server: %s", setting.Value).With(quote("its log", cutOff)...).
			Advise("Delete its pods.").Mend(remedy.Repair("Restart kube-proxy", remedy.RecreatePods{App: "kube-proxy"})))
	case cutOff.Text != "" && v.Cluster.APIService.Failed() && !v.justStarted():
		return one(fail("api", "kube-proxy cannot use the API server").With(quote("its log", cutOff)...).Advise("Check the server in its ConfigMap, on a control plane.").Because(finding.About(tokens, checkid.PKIKey)))
	}
	return nil
}

func kubeProxyReady() Check {
	return Check{
		ID: checkid.KubeProxyReady, Title: "kube-proxy runs on every node", needs: clusterWide, run: judgeKubeProxy,
		Means:  `kube-proxy makes Service addresses work. It may be absent if the pod network replaces it, as Cilium and Calico can.`,
		Proof:  `Its DaemonSet and pods, with the last words of one that crashes.`,
		ByHand: `kubectl -n kube-system logs -l k8s-app=kube-proxy. To install it: kubeadm init phase addon kube-proxy.`,
	}
}

func judgeKubeProxy(v *view) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.unlisted("pods", v.Cluster.Pods.Outcome)
	}
	var findings []finding.Finding
	for _, c := range v.casesOf(func(c stuck.Case) bool { return facts.IsKubeProxy(c.Pod) }) {
		f := v.aboutCase(true, "kube-proxy", c)
		if mentionsAny(said(c), "nf_conntrack_max") {
			f = f.Advise("In a container it may not size the connection table. Set conntrack.maxPerCore: 0 in the kube-proxy ConfigMap, and delete its pods.")
		}
		findings = append(findings, f)
	}
	// Its old rules outlive it, and a bridge-based pod network brings nothing in its place.
	missed := v.Cluster.APIService.Failed() || v.podNetwork().bridged && v.podNetwork().name != "kube-router" && !slices.Contains(v.addons(), "kube-router") &&
		!slices.Contains(v.addons(), "cilium") && v.kubeProxyContainer().Name == "" && v.Cluster.Settings[facts.KubeProxyConfig].OK()
	switch workload, installed := v.workload("kube-proxy"); {
	case len(findings) > 0 || !v.Cluster.Workloads.OK():
		return findings
	case !installed && missed:
		return one(fail("kube-proxy", "kube-proxy is not installed, and nothing takes its place").See("kube-system", "has no DaemonSet kube-proxy").
			Advise("Run `kubeadm init phase addon kube-proxy`, or tell the pod network to replace it and give that the API server's real address.").Because(finding.Any(checkid.InitPhases)))
	case !installed:
		return one(skip("kube-proxy", "kube-proxy is not installed"))
	case workload.Ready == 0 && (workload.Desired > 0 || missed):
		return one(v.withoutPods("kube-proxy", workload))
	default:
		return one(pass("kube-proxy", "kube-proxy is ready on %s", count(workload.Ready, "node")))
	}
}

func corednsReady() Check {
	return Check{
		ID: checkid.CoreDNSReady, Title: "CoreDNS is ready", needs: clusterWide, run: judgeCoreDNS,
		Means:  `CoreDNS is the first pod that needs the scheduler, the pod network and Services, so it shows most faults without being their cause.`,
		Proof:  `Its pods: why the scheduler has not placed one, or why one that is placed does not run.`,
		ByHand: `kdoctor why -n kube-system, and kubectl -n kube-system logs -l k8s-app=kube-dns.`,
	}
}

func judgeCoreDNS(v *view) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.unlisted("pods", v.Cluster.Pods.Outcome)
	}
	ready := len(only(v.Cluster.Pods.Value, func(pod corev1.Pod) bool {
		return facts.IsCoreDNS(&pod) && !facts.Stuck(&pod) && pod.DeletionTimestamp == nil
	}))
	var findings []finding.Finding
	for _, c := range v.casesOf(func(c stuck.Case) bool { return facts.IsCoreDNS(c.Pod) }) {
		f := v.aboutCase(ready == 0 || c.Reason == stuck.Crash, "CoreDNS", c)
		for _, node := range pick(c.Reason == stuck.Crash, c.Nodes, nil) {
			f = f.Because(finding.On(node, finding.Any(checkid.KubeletResolvConf)))
		}
		if c.Reason == stuck.Crash && mentionsAny(said(c), "corefile") {
			f = f.Advise("Correct the Corefile: kubectl -n kube-system edit configmap coredns")
		} else if c.Reason == stuck.Crash && mentionsAny(said(c), "plugin/loop", "no nameservers") {
			f = f.Advise("A pod keeps the resolver that it was created with. Mend the kubelet's resolvConf on its node, or the Corefile's forward line, then delete the pods.").
				Mend(remedy.Choice("Recreate the CoreDNS pods", remedy.RecreatePods{App: "kube-dns"}))
		}
		findings = append(findings, f)
	}
	switch workload, installed := v.workload("coredns"); {
	case len(findings) > 0:
		return findings
	case ready > 0:
		return one(pass("coredns", "%s ready", count(ready, "CoreDNS pod")))
	case !v.Cluster.Workloads.OK():
		return v.unlisted("Deployments", v.Cluster.Workloads.Outcome)
	case !installed:
		return one(failIf(v.Cluster.DNSService.OK() && !v.otherDNS(), "coredns", "CoreDNS is not installed").See("kube-system", "has no Deployment coredns").
			Advise("Unless another DNS server is meant: kubeadm init phase addon coredns").Because(finding.Any(checkid.InitPhases)))
	case workload.Desired == 0:
		return one(fail("coredns", "CoreDNS is scaled to zero").See("Deployment/coredns", "replicas: 0").Advise("Run: kubectl -n kube-system scale deployment coredns --replicas 2"))
	default:
		return one(v.withoutPods("CoreDNS", workload))
	}
}

func dnsService() Check {
	return Check{
		ID: checkid.DNSService, Title: "The cluster's DNS answers at the address that pods are given", needs: joined | theAPI, run: judgeDNSService,
		Means:  `The kubelet writes clusterDNS into every pod. It must be the address of the Service kube-dns, or a link-local one for NodeLocal DNS.`,
		Proof:  `clusterDNS against the Service, and a real query from this node through the Service's address.`,
		ByHand: `Correct clusterDNS, restart the kubelet and recreate the pods. For a query that fails, look at the pod network between nodes.`,
	}
}

func judgeDNSService(v *view) []finding.Finding {
	service, setting, query := v.Cluster.DNSService, v.kubelet("clusterDNS"), v.Cluster.DNSQuery
	_, installed := v.workload("coredns")
	switch {
	case service.State == facts.Absent && installed:
		return one(fail("kube-dns", "The Service kube-dns is missing").See("kube-system", "has CoreDNS, but not its Service").Advise("Run: kubeadm init phase addon coredns"))
	case service.State == facts.Absent:
		return one(skip("", "There is no Service kube-dns"))
	case !service.OK() || len(service.Value) == 0:
		return v.unlisted("the Service kube-dns", service.Outcome)
	}
	fits := slices.ContainsFunc(commas(setting.Value), func(server string) bool {
		return slices.Contains(service.Value, server) || addrOf(server).IsLinkLocalUnicast() || v.Node.Network.Value.Has(addrOf(server))
	})
	if !fits && v.knowsKubeletConfig() {
		f := failIf(!v.otherDNS(), "clusterDNS", "Pods on this node are given the wrong DNS server").At(setting, "clusterDNS: %s", setting.Value).With(v.misspelt("clusterDNS")...).
			See("Service kube-system/kube-dns", "is at %s", list(service.Value)).Advise("Set clusterDNS to %s, restart the kubelet and recreate the pods.", service.Value[0])
		if len(commas(setting.Value)) == 1 {
			f = f.Mend(remedy.Choice("Give pods the cluster's DNS server", remedy.SetKubelet{Key: "clusterDNS.0", Flag: "cluster-dns", Value: service.Value[0]}).
				Noting("Pods that exist keep the old server until they are recreated."))
		}
		return one(f.Because(finding.About(noArguments, checkid.KubeletFlags)))
	}
	switch {
	case query.OK():
		return one(pass(query.Target, "%s answers: kubernetes.default is %s", query.Target, query.Detail))
	case !query.Failed():
		return one(skip("", "No query was sent: no ready CoreDNS pod is in sight, or --no-network is set"))
	}
	starting, suspects := v.justStarted(), slices.Concat(noPodTraffic(), finding.Any(checkid.CoreDNSReady))
	for i := range v.Cluster.Pods.Value {
		if pod := &v.Cluster.Pods.Value[i]; facts.IsCoreDNS(pod) {
			starting = starting || v.lately(grace.EndpointUpdate, facts.PodCondition(pod, corev1.PodReady).LastTransitionTime.Time)
			suspects = slices.Concat(suspects, finding.On(pod.Spec.NodeName, noPodTraffic()), finding.About(pod.Spec.NodeName, checkid.NodeReady))
		}
	}
	advice := pick(query.NoAnswer() && query.Result != facts.NoSuchHost, "CoreDNS is ready, so the way to it is at fault: the pod network between nodes, or the Service's endpoints.",
		"Compare the kubelet's clusterDomain with the Corefile's kubernetes line.")
	return one(fail(query.Target, "The cluster's DNS does not answer on this node").See(query.Target, "asked for kubernetes.default: %s", query.Detail).Advise("%s", advice).
		Because(suspects).StartingIf(starting))
}

// otherDNS reports whether something but CoreDNS may be meant to answer pods.
func (v *view) otherDNS() bool {
	return slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return strings.Contains(w.Name, "dns") && w.Name != "coredns" })
}
