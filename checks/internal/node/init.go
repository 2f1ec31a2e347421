package node

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
)

const subjectInit = "init"

// InitConfig checks the kubeadm configuration file that was given with --config.
func InitConfig() check.Check {
	return check.Check{
		ID:    checkid.InitConfig,
		Title: "kubeadm accepts the configuration file",
		Description: `With --config FILE, kdoctor checks the machine against what that file asks for: addresses,
			ports, CIDRs, images and the kubelet's settings.`,
		Method:    `Parses the file, and validates it with the kubeadm that is installed on the node.`,
		ManualFix: `kubeadm config validate --config FILE`,
		Reads:     input.Files,
		Run:       checkInitConfig,
	}
}

func checkInitConfig(v *check.View) []finding.Finding {
	config := v.Intent.Config
	switch {
	case config == nil:
		return check.Single(check.Skip("", "No --config was given"))
	case config.Unread():
		return check.Single(check.UnknownFile(config.Path, config.Outcome))
	case !config.OK():
		f := check.Fail(config.Path, "The kubeadm configuration %s", check.DescribeFileError(config.File)).
			WithEvidence(check.FileEvidence(config.File)).
			Advise("Check the path given to --config, and the file's content.")
		return check.Single(f)
	case config.Verdict.State == facts.Invalid:
		rejection := config.Verdict.Error
		f := check.Fail(config.Path, "kubeadm rejects the configuration").
			Evidencef(config.Path, "%s", rejection).
			WithEvidence(check.SettingsMentionedIn(rejection, config.Settings, "")...).
			Advise("Fix the file.")
		// kubeadm defaults that field to the hostname, so the file itself may be right.
		if strings.Contains(rejection, "nodeRegistration.name") {
			f = f.Because(finding.Any(checkid.HostHostname))
		}
		return check.Single(f)
	case !config.Verdict.OK():
		return check.Single(check.Skip(config.Path, "%s parses; this kubeadm cannot validate it", config.Path))
	}
	return check.Single(check.Pass(config.Path, "%s is valid", config.Path))
}

// InitPhases checks that kubeadm init ran all of its phases.
func InitPhases() check.Check {
	return check.Check{
		ID:    checkid.InitPhases,
		Title: "kubeadm init finished",
		Description: `When kubeadm init times out waiting for the control plane, fixing the cause does not finish
			it: the configuration, the bootstrap tokens and the add-ons are still missing.`,
		Method: `Looks for the files and API objects that each phase creates.`,
		ManualFix: `Run the remaining phases, in order, with kubeadm init phase and the same configuration. There is
			no need to reset.`,
		Needs:  check.NeedsControlPlane,
		Reads:  input.Cluster | input.Etcd,
		Breaks: []capability.Kind{capability.InitFinished},
		Run:    checkInitPhases,
	}
}

func checkInitPhases(v *check.View) []finding.Finding {
	etcd := v.Node.Manifest(facts.EtcdServer)
	if v.EtcdLostData() || (etcd != nil && !etcd.KeepsDataOnHost()) { // etcd.data says so
		return check.Single(check.Skip("", "What kubeadm init created cannot be told from the data that etcd serves"))
	}
	if stoppedBeforeKubelet(v) {
		f := check.Fail(subjectInit, "kubeadm init stopped before it started the kubelet").
			Breaks(capability.Bootstrap).
			WithEvidence(check.FileEvidence(v.Node.Kubelet.ConfigFiles[0])).
			Evidencef(facts.KubernetesDir, "contains control-plane files, but etcd has never run").
			Advise("Repeat the same kubeadm init, with --ignore-preflight-errors for the manifests that exist.")
		return check.Single(f)
	}

	// Only the later phases need the API to be checked, so the check as a whole does not declare it.
	needsAPI := check.Check{Needs: check.NeedsAPI, Reads: input.Cluster}
	if reason, applies := needsAPI.Applies(v); !applies {
		return check.Single(reason)
	}
	// Without cluster-info a phase is known to be missing, even if kubeadm-config cannot be read.
	if !clusterInfoMissing(v) {
		kubeadmConfig := v.Cluster.Settings[facts.KubeadmConfigMap]
		if kubeadmConfig.OK() {
			return check.Single(check.Pass("", "kubeadm init has uploaded its configuration"))
		}
		if kubeadmConfig.State != facts.Absent {
			return v.UnknownResource("kubeadm-config", kubeadmConfig.Outcome)
		}
	}
	return check.Single(unfinishedInit(v))
}

// stoppedBeforeKubelet reports whether init wrote the control plane's files and got no further.
// etcd data or a working API would show that the kubelet's configuration was lost later instead.
func stoppedBeforeKubelet(v *check.View) bool {
	files := v.Node.Kubelet.ConfigFiles
	if len(files) == 0 {
		return false
	}
	configMissing := files[0].State == facts.Absent && !v.OutsideRoot(files[0].Path)
	hasRun := v.Node.Machine.EtcdData.Exists() || v.Cluster.Access.OK()
	isJoin := v.Node.Kubelet.Bootstrap.Exists() // init writes no such file
	return configMissing && !hasRun && !isJoin
}

func unfinishedInit(v *check.View) finding.Finding {
	f := check.Fail(subjectInit, "kubeadm init did not finish")
	var remaining []string
	addPhase := func(name, source, detail string) {
		f = f.Evidencef(source, "%s", detail)
		remaining = append(remaining, "kubeadm init phase "+name)
	}

	if !v.Cluster.Settings[facts.KubeadmConfigMap].OK() {
		addPhase("upload-config all", "ConfigMap kube-system/kubeadm-config", "does not exist")
	}
	if own := v.OwnNode(); own != nil && !facts.IsControlPlaneNode(own) {
		addPhase("mark-control-plane", "Node/"+v.Node.Name, "is not marked as a control plane")
	}
	if clusterInfoMissing(v) {
		addPhase("bootstrap-token", "ConfigMap kube-public/cluster-info", "does not exist")
	}
	if k := v.Node.Kubeconfig(facts.KubeletName); k != nil && k.ClientCert != nil && k.ClientCert.Path == k.Path {
		addPhase("kubelet-finalize all", k.Path, "embeds a certificate that is not rotated")
	}
	if workloadMissing(v, "coredns") {
		addPhase("addon coredns", "Deployment kube-system/coredns", "does not exist")
		// Some clusters run without kube-proxy on purpose, so it counts only if CoreDNS is missing too.
		if workloadMissing(v, "kube-proxy") {
			addPhase("addon kube-proxy", "DaemonSet kube-system/kube-proxy", "does not exist")
		}
	}

	// A single phase was skipped, or its object deleted later: the cluster works, but nodes cannot join.
	if len(slices.DeleteFunc(slices.Clone(remaining), isFinalize)) == 1 {
		f.Status = finding.Warn
	}
	return f.Advise("Run the remaining phases, in order: `%s`.", strings.Join(remaining, "`, `")).
		Requires(capability.Endpoint)
}

// isFinalize reports whether a phase is the one whose lack does no harm for a year.
func isFinalize(phase string) bool { return strings.Contains(phase, "kubelet-finalize") }

func clusterInfoMissing(v *check.View) bool {
	return v.Cluster.Settings[facts.ClusterInfo].State == facts.Absent
}

// workloadMissing is false if the workloads could not be listed.
func workloadMissing(v *check.View, name string) bool {
	workloads := v.Cluster.Workloads
	return workloads.OK() && !slices.ContainsFunc(workloads.Value, func(w facts.Workload) bool {
		return w.Name == name
	})
}
