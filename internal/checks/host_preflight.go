package checks

import (
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
)

func hostTools() Check {
	return Check{
		ID: checkid.HostTools, Title: "The programs that kubeadm needs are installed", needs: live | unjoined, run: judgeTools,
		Means:  `kubeadm's preflight stops without the kubelet and a few system programs. Which ones depends on its release.`,
		Proof:  `The usual folders for programs are searched; $PATH is not used.`,
		ByHand: `Install the packages that hold them.`,
	}
}

func judgeTools(v *view) []finding.Finding {
	if v.Node.Stage == facts.StageNotANode {
		return one(skip("", "Kubernetes is not installed"))
	}
	missing := only(v.Node.Machine.MissingTools, func(tool string) bool { return release.PreflightNeeds(tool, v.minor()) })
	if v.Node.Kubeadm.Path == "" {
		missing = append(missing, "kubeadm")
	}
	if v.Node.Kubelet.Program.Path == "" {
		missing = append(missing, "kubelet")
	}
	if len(missing) == 0 {
		return nil
	}
	return one(fail("programs", "Not installed: %s", list(missing)).See("/usr/bin, /usr/sbin, /usr/local", "none holds %s", list(missing)).Advise("Install what is missing."))
}

func hostLeftovers() Check {
	return Check{
		ID: checkid.HostLeftovers, Title: "Nothing is left of an earlier cluster", run: judgeLeftovers,
		Means: `kubeadm stops at old manifests, kubeconfigs or etcd data. An old kubelet certificate or CNI configuration
			gets past it, and breaks the new cluster later.`,
		Proof:  `Before init or join: etcd's data folder, the kubelet's certificate, the CA, the CNI folder and the bridge.`,
		ByHand: `If the old cluster is not needed, move each of them away. kubeadm reset leaves the CNI folder and the bridge.`,
	}
}

func judgeLeftovers(v *view) []finding.Finding {
	if v.Node.Initialized() {
		if v.Intent.Config == nil && v.Intent.Join == nil {
			return one(skip("", "This machine is already a node"))
		}
		return one(warn("node", "This machine is already a node, so kubeadm init or join would stop").
			See(facts.KubernetesDir, "holds the files of a %s", v.Node.Role).Advise("The rest of this report is about the node as it is."))
	}
	var findings []finding.Finding
	left := func(broken bool, path, what string) {
		findings = append(findings, failIf(broken, path, "%s is left from an earlier cluster", what).See(path, "exists, though this machine is not a node").
			Advise("If that cluster is no longer needed, move it away."))
	}
	if v.Node.Machine.EtcdData.OK() && !v.joinsAsWorker() {
		left(true, v.Node.Machine.EtcdData.Path, "etcd's data")
	}
	for _, pair := range v.Node.PKI {
		if pair.OK() && !pair.Certificate.IsCA {
			left(!pair.Chains.Value, pair.Path, "The kubelet's certificate")
		}
	}
	if len(v.Node.ClusterCA) > 0 && v.Intent.Join != nil && v.joinsAsWorker() {
		left(true, v.Node.ClusterCAPath(), "A cluster's CA")
	}
	for _, config := range v.Node.CNI.Configs {
		if addonOf(config) != "" {
			left(false, config.Path, "The configuration of "+addonOf(config))
		}
	}
	if v.hasInterface("cni0") {
		findings = append(findings, warn("cni0", "The bridge cni0 is left from an earlier cluster").See("cni0", "has an address").Advise("Run: ip link delete cni0"))
	}
	return findings
}
