package node

import (
	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
)

func HostTools() check.Check {
	return check.Check{
		ID: checkid.HostTools, Title: "The programs that kubeadm needs are installed", Needs: check.NeedsLive | check.NeedsUninitialized, Run: judgeTools,
		Description: `kubeadm's preflight stops without the kubelet and a few system programs. Which ones depends on its release.`,
		Method:      `The usual folders for programs are searched; $PATH is not used.`,
		ManualFix:   `Install the packages that hold them.`,
	}
}

func judgeTools(v *check.View) []finding.Finding {
	if v.Node.Stage == facts.StageNotANode {
		return check.Single(check.Skip("", "Kubernetes is not installed"))
	}
	missing := check.Filter(v.Node.Machine.MissingTools, func(tool string) bool { return release.PreflightNeeds(tool, v.Minor()) })
	if v.Node.Kubeadm.Path == "" {
		missing = append(missing, "kubeadm")
	}
	if v.Node.Kubelet.Program.Path == "" {
		missing = append(missing, "kubelet")
	}
	if len(missing) == 0 {
		return nil
	}
	return check.Single(check.Fail("programs", "Not installed: %s", check.JoinNames(missing)).Evidencef("/usr/bin, /usr/sbin, /usr/local", "none holds %s", check.JoinNames(missing)).Advise("Install what is missing."))
}

func HostLeftovers() check.Check {
	return check.Check{
		ID: checkid.HostLeftovers, Title: "Nothing is left of an earlier cluster", Run: judgeLeftovers,
		Description: `kubeadm stops at old manifests, kubeconfigs or etcd data. An old kubelet certificate or CNI configuration
			gets past it, and breaks the new cluster later.`,
		Method:    `Before init or join: etcd's data folder, the kubelet's certificate, the CA, the CNI folder and the bridge.`,
		ManualFix: `If the old cluster is not needed, move each of them away. kubeadm reset leaves the CNI folder and the bridge.`,
	}
}

func judgeLeftovers(v *check.View) []finding.Finding {
	if v.Node.Initialized() {
		if v.Intent.Config == nil && v.Intent.Join == nil {
			return check.Single(check.Skip("", "This machine is already a node"))
		}
		return check.Single(check.Warn("node", "This machine is already a node, so kubeadm init or join would stop").
			Evidencef(facts.KubernetesDir, "holds the files of a %s", v.Node.Role).Advise("The rest of this report is about the node as it is."))
	}
	var findings []finding.Finding
	left := func(broken bool, path, what string) {
		findings = append(findings, check.FailIf(broken, path, "%s is left from an earlier cluster", what).Evidencef(path, "exists, though this machine is not a node").
			Advise("If that cluster is no longer needed, move it away."))
	}
	if v.Node.Machine.EtcdData.OK() && !v.JoinsAsWorker() {
		left(true, v.Node.Machine.EtcdData.Path, "etcd's data")
	}
	for _, pair := range v.Node.PKI {
		if pair.OK() && !pair.Certificate.IsCA {
			left(!pair.Chains.Value, pair.Path, "The kubelet's certificate")
		}
	}
	if len(v.Node.ClusterCA) > 0 && v.Intent.Join != nil && v.JoinsAsWorker() {
		left(true, v.Node.ClusterCAPath(), "A cluster's CA")
	}
	for _, config := range v.Node.CNI.Configs {
		if check.AddonOf(config) != "" {
			left(false, config.Path, "The configuration of "+check.AddonOf(config))
		}
	}
	if v.HasInterface("cni0") {
		findings = append(findings, check.Warn("cni0", "The bridge cni0 is left from an earlier cluster").Evidencef("cni0", "has an address").Advise("Run: ip link delete cni0"))
	}
	return findings
}
