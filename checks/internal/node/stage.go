package node

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
)

func HostStage() check.Check {
	return check.Check{
		ID: checkid.HostStage, Title: "The machine's role and stage are known", Run: judgeStage,
		Description: `Which checks apply depends on whether kubeadm has run here, and as what. Before it has, kdoctor checks
			what kubeadm init or join will need. Kubernetes before 1.24 is checked only in part.`,
		Method:    `Control-plane manifests or kubeconfigs make a control plane; the kubelet's configuration or kubeconfig make a worker.`,
		ManualFix: `Install kubeadm, the kubelet and a container runtime, then run kubeadm init or kubeadm join.`,
	}
}

func judgeStage(v *check.View) []finding.Finding {
	name := v.Node.Name
	switch minor := v.Minor(); {
	case v.Node.Stage == facts.StageNotANode:
		return check.Single(check.Warn(name, "This machine is not a Kubernetes node: neither kubeadm nor the kubelet is installed").
			Advise("Only the prerequisites are checked. To look at a cluster from here, pass --kubeconfig."))
	case minor > 0 && minor < release.OldestSupported:
		return check.Single(check.Warn(name, "Kubernetes 1.%d is older than kdoctor knows (1.%d)", minor, release.OldestSupported).Advise("Some checks may not apply."))
	case !v.Node.Initialized():
		return check.Single(check.Pass(name, "Neither kubeadm init nor join has run here; checking what they need"))
	}
	return check.Single(check.Pass(name, "This is a %s node", v.Node.Role))
}

func HostAccess() check.Check {
	return check.Check{
		ID: checkid.HostAccess, Title: "kdoctor can look at everything", Run: judgeAccess,
		Description: `Manifests, kubeconfigs, keys and the runtime's socket are for root alone. What kdoctor cannot read is unknown, never fine.`,
		Method:      `The user ID, and whether each reading ended before the deadline.`,
		ManualFix:   `Run kdoctor with sudo. On a slow machine, raise --timeout.`,
	}
}

func judgeAccess(v *check.View) []finding.Finding {
	var findings []finding.Finding
	denied := v.Node.ManifestDir.State == facts.Denied || slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return m.State == facts.Denied }) ||
		slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.State == facts.Denied })
	if !v.Privileged && (v.Live() || denied) {
		findings = append(findings, check.Unknown("root", "kdoctor is not running as root").Advise("Run it again with sudo."))
	}
	if len(v.Unfinished) > 0 {
		findings = append(findings, check.Unknown("deadline", "Some readings did not finish").Evidencef("kdoctor", "%s", strings.Join(v.Unfinished, "; ")).
			Advise("A disk or a daemon may hang. If the machine is only slow, raise --timeout."))
	}
	return findings
}
