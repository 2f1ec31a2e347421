package network

import (
	"cmp"
	"net/netip"
	"path/filepath"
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

func CniPods() check.Check {
	return check.Check{
		ID: checkid.CNIPods, Title: "The pod network's own pods are ready", Needs: check.ClusterWide, Run: judgeCNIPods,
		Description: `An add-on's agent writes the CNI configuration, and files such as flannel's subnet.env. Writing those by hand only hides that the agent is down.`,
		Method:      `The DaemonSets of flannel, Calico, Cilium, Weave and others, with the last words of a pod that crashes.`,
		ManualFix:   `kubectl logs of that pod, and of its init containers.`,
	}
}

func judgeCNIPods(v *check.View) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.UnknownResource("pods", v.Cluster.Pods.Outcome)
	}
	var findings []finding.Finding
	var troubled []string
	for _, c := range v.DiagnosesWhere(func(c pods.Diagnosis) bool { return facts.AddonOf(c.Pod) != "" }) {
		f := v.PodFinding(true, c.Owner.Name, c).WithAliases(facts.AddonOf(c.Pod)).WithAliases(c.Nodes...)
		for _, node := range check.Pick(c.Reason == pods.Crash, c.Nodes, nil) {
			f = f.Because(finding.On(node, finding.Any(checkid.CNIRange), check.Pick(check.MentionsAny(check.DiagnosisMessage(c), "br_netfilter", "bridge-nf") || len(c.Evidence) < 2, finding.Any(checkid.ModuleBrNetfilter), nil)))
		}
		if c.Reason == pods.Crash {
			f = f.Because(finding.Any(checkid.CNIRange, checkid.KubeProxyReady))
		}
		findings, troubled = append(findings, f), append(troubled, c.Owner.Name)
	}
	for _, workload := range v.Cluster.Workloads.Value {
		if addon := facts.NetworkAddon(workload.Name); workload.Kind == "DaemonSet" && addon != "" && workload.Ready == 0 && !slices.Contains(troubled, workload.Name) &&
			!slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool {
				return w.Kind == "DaemonSet" && facts.NetworkAddon(w.Name) != "" && w.Desired > 0 && w.Name != workload.Name
			}) {
			findings = append(findings, withoutPods(v, workload.Name, workload).WithAliases(addon, check.EveryNode))
		}
	}
	if len(v.Addons()) == 0 {
		return check.OrDefault(findings, check.Skip("", "No add-on that kdoctor knows has pods"))
	}
	return check.OrDefault(findings, check.Pass("", "The pods of %s are ready", check.JoinNames(v.Addons())))
}

func CniConfig() check.Check {
	return check.Check{
		ID: checkid.CNIConfig, Title: "The pod network is configured", Needs: check.NeedsInitialized, Run: judgeCNIConfig,
		Description: `kubeadm installs no pod network. Until an add-on does, nodes are NotReady and CoreDNS is Pending, by design. Of
			several files the first by name wins, even if it is broken or left by an add-on that is gone.`,
		Method:    `The .conf, .conflist and .json files in the runtime's folder are parsed, and the first is compared with the add-ons in the cluster.`,
		ManualFix: `Install one add-on. Move a leftover file out of the folder, and recreate the pods that it set up. Do not remove the folder itself.`,
	}
}

func judgeCNIConfig(v *check.View) []finding.Finding {
	cni, active := v.Node.CNI, v.ActiveCNI()
	switch {
	case cni.Dir.State == facts.Denied || cni.Dir.State == facts.NotCollected:
		return check.Single(check.UnknownFile(cni.Dir.Path, cni.Dir.Outcome))
	case active == nil:
		return check.Single(noCNI(v))
	case active.State == facts.Denied:
		return check.Single(check.UnknownFile(active.Path, active.Outcome))
	}
	others := check.Filter(cni.Configs, func(c facts.CNIConfig) bool { return c.Path != active.Path && c.OK() })
	name := filepath.Base(active.Path)
	moveAside := remedy.Repair("Move "+name+" out of "+cni.Dir.Path, remedy.MoveAside{Path: active.Path}).WithNote("Pods that were set up with it keep their addresses until they are recreated.")
	if !active.OK() {
		f := check.Fail(active.Path, "The CNI configuration %s %s", name, check.DescribeFileError(active.File)).WithEvidence(check.FileEvidence(active.File)).Advise("Correct it.")
		if len(others) > 0 {
			f = f.Evidencef(others[0].Path, "is valid, but sorts later").Advise("Correct it, or move it out of the folder.").WithFix(moveAside.OptInIf(true))
		}
		return check.Single(f)
	}
	addon := check.AddonOf(*active)
	gone := addon != "" && !fits(v, *active) && v.Cluster.Pods.OK() && cannotWork(v, *active)
	better := slices.IndexFunc(others, func(config facts.CNIConfig) bool { return fits(v, config) })
	f := check.Fail(active.Path, "%s is left from %s, which is not installed", name, addon).Evidencef(active.Path, "sorts first, so the runtime uses it")
	switch {
	case gone && len(others) > 0:
		return check.Single(f.Evidencef("the cluster", "has no DaemonSet of %s", addon).Evidencef(others[max(better, 0)].Path, "would come next").Advise("Move it out of the folder.").WithFix(moveAside.OptInIf(!v.Cluster.Workloads.OK())))
	case gone:
		return check.Single(f.Evidencef("the cluster", "has no DaemonSet of %s", addon).Advise("Install %s again, or move the file away and install another add-on.", addon))
	case better >= 0 && !fits(v, *active) && addon != "multus":
		f.Summary = name + " hides the cluster's own pod network"
		return check.Single(f.Evidencef(active.Path, "gives pods addresses from %s", cmp.Or(check.JoinNames(active.Subnets), "its own range")).Evidencef(others[better].Path, "belongs to this cluster, and is not used").
			Advise("Move it out of the folder, and recreate the pods on this node.").WithFix(moveAside.OptInIf(true)))
	}
	return check.Single(check.Pass(cni.Dir.Path, "The runtime uses %s (%s)", name, strings.Join(active.Plugins, ", ")))
}

// fits reports whether a configuration belongs to an installed add-on, or uses the cluster's range.
func fits(v *check.View, config facts.CNIConfig) bool {
	if addon := check.AddonOf(config); addon != "" {
		return slices.Contains(v.Agents(), addon) || addon == "calico" && slices.Contains(v.Addons(), "canal")
	}
	if config.Name == "kindnet" || slices.Contains(v.Addons(), "kube-router") && strings.Contains(config.Path, "kuberouter") {
		return true
	}
	return len(config.Subnets) > 0 && !slices.ContainsFunc(check.ParsePrefixes(strings.Join(config.Subnets, ",")), func(cidr netip.Prefix) bool { return outsidePodCIDR(v, cidr) }) && v.PodCIDR().Value != ""
}

// cannotWork reports whether a plugin lacks what its agent would have put on the node.
func cannotWork(v *check.View, config facts.CNIConfig) bool {
	cni, addon := v.Node.CNI, check.AddonOf(config)
	return addon == "flannel" && cni.FlannelSubnet.State == facts.Absent || addon == "calico" && cni.CalicoNodename.State == facts.Absent ||
		len(cni.Lacking(&config, cni.BinDirs)) > 0 && addon != "flannel" || slices.ContainsFunc(v.Diagnoses, func(c pods.Diagnosis) bool {
		return c.Reason == pods.Sandbox && slices.Contains(c.Nodes, v.Node.Name) && strings.Contains(check.DiagnosisMessage(c), addon)
	})
}

func noCNI(v *check.View) finding.Finding {
	dir := v.Node.CNI.Dir
	f := check.Fail(dir.Path, "This node has no CNI configuration").Evidencef(dir.Path, "%s", check.Pick(dir.OK() || !dir.Exists(), "holds no .conf, .conflist or .json file", dir.Error))
	if addons := v.Addons(); len(addons) > 0 {
		f.Summary = addons[0] + " has not written its configuration on this node"
		young := slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool {
			return facts.NetworkAddon(w.Name) != "" && v.RecentByServerClock(grace.NewWorkload, w.Created)
		})
		if own := v.OwnNode(); own != nil {
			young = young || v.RecentByServerClock(grace.NodeJoin, own.CreationTimestamp.Time)
		}
		return f.Advise("Its pod writes the file when it starts, to /etc/cni/net.d unless told otherwise. Delete that pod to have it written again.").
			WithEvidence(v.RuntimeSetting(facts.CNIConfDir)...).Because(check.AgentOn(v.Node.Name), check.NodeIsDown(), check.NoSandboxes()).StartingIf(young)
	}
	if others := check.Filter(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Name != v.Node.Name && check.IsReady(&n) }); len(others) > 0 {
		return f.Evidencef("Node/"+others[0].Name, "is Ready, so it has one").Advise("Set up the pod network here as on the other nodes.")
	}
	if v.Cluster.Workloads.OK() || v.Node.Role == facts.RoleControlPlane {
		f.Summary = "No pod network add-on is installed"
	}
	f = f.WithAliases(check.NoAddon).Advise("That is the next step after kubeadm init. Install one add-on%s.", check.Pick(v.PodCIDR().Value == "", "", " that uses the pod range "+v.PodCIDR().Value))
	if operator := slices.IndexFunc(v.Diagnoses, func(c pods.Diagnosis) bool { return strings.Contains(c.Owner.Name, "tigera") }); operator >= 0 {
		f = f.Evidencef(v.Diagnoses[operator].Owner.String(), "%s", v.Diagnoses[operator].Summary)
	}
	// No add-on can be installed until the API has worked once.
	if !slices.ContainsFunc(v.Node.Runtime.Sandboxes.Value, func(s facts.Sandbox) bool { return strings.HasPrefix(s.Name, "kube-proxy-") }) {
		f = f.Because(finding.Any(checkid.APIReachable, checkid.InitPhases))
	}
	return f
}

func CniPlugins() check.Check {
	return check.Check{
		ID: checkid.CNIPlugins, Title: "The runtime finds every CNI plugin that it needs", Needs: check.NeedsInitialized, Run: judgeCNIPlugins,
		Description: `containerd does not look for the binaries until a pod needs them, so the node is Ready while pods fail with "failed to find plugin". Debian's containerd searches /usr/lib/cni; add-ons install into /opt/cni/bin.`,
		Method:      `Each plugin, delegate and IPAM type of the configuration in use, and loopback, against the executables in the runtime's folders.`,
		ManualFix:   `Install the CNI reference plugins, or point the runtime's bin_dir at the folder that has them.`,
	}
}

func judgeCNIPlugins(v *check.View) []finding.Finding {
	cni, active := v.Node.CNI, v.ActiveCNI()
	if active == nil || !active.OK() || v.OutsideRoot(cni.BinDirs[0]) {
		return check.Single(check.Skip("", "There is no usable CNI configuration, or no plugin folder below the root"))
	} else if _, read := cni.Binaries[cni.BinDirs[0]]; !read {
		return check.Single(check.UnknownFile(cni.BinDirs[0], facts.Outcome{State: facts.Denied, Error: "permission denied"}))
	}
	searched, lacking := strings.Join(cni.BinDirs, ", "), cni.Lacking(active, cni.BinDirs)
	if len(lacking) == 0 {
		return check.Single(check.Pass(searched, "%s holds %s", searched, check.JoinNames(active.Needs)))
	}
	// Until the runtime answers, what it will search is only what its files say.
	answer := v.Node.Runtime.CRI
	f := check.FailIf(answer.OK() || answer.State == facts.Denied || !v.Live(), searched, "The runtime cannot find the CNI %s %s", check.Pick(len(lacking) == 1, "plugin", "plugins"), check.JoinNames(lacking)).Evidencef(active.Path, "needs %s", check.JoinNames(lacking)).
		WithEvidence(v.RuntimeSetting(facts.CNIBinDirs)...).Because(finding.About(active.Path, checkid.CNIConfig))
	usual := []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
	for _, dir := range usual {
		if len(cni.Lacking(active, []string{dir})) > 0 {
			continue
		}
		f = f.Evidencef(dir, "holds them all").Advise("Point the runtime at %s.", dir)
		return check.Single(v.ChangeRuntime(f, "Make containerd look for CNI plugins in "+dir, facts.CNIBinDirs, dir))
	}
	if len(cni.Lacking(active, usual)) == 0 {
		return check.Single(f.Evidencef(strings.Join(usual, ", "), "hold them between them, but none holds all").Advise("Copy the reference plugins into /opt/cni/bin, and point the runtime there."))
	}
	if addon := check.AddonOf(*active); !slices.ContainsFunc(lacking, func(name string) bool { return facts.NetworkAddon(name) == "" }) {
		return check.Single(f.Advise("The pod of %s installs it when it starts. Delete that pod.", addon).Because(check.AgentOn(v.Node.Name)))
	}
	return check.Single(f.Advise("Install the CNI reference plugins (the package kubernetes-cni or containernetworking-plugins) into %s.", cni.BinDirs[0]))
}

func CniLoaded() check.Check {
	return check.Check{
		ID: checkid.CNILoaded, Title: "The runtime has loaded the CNI configuration that is on disk", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeCNILoaded,
		Description: `containerd misses a file that is moved or linked into the folder, and loses sight of a folder that is made anew. The node then stays NotReady beside a valid file.`,
		Method:      `The runtime's NetworkReady condition and loaded plugins over CRI, against the first file in the folder.`,
		ManualFix:   `systemctl restart containerd. Running containers are not affected.`,
	}
}

func judgeCNILoaded(v *check.View) []finding.Finding {
	runtime, active := v.Node.Runtime, v.ActiveCNI()
	switch {
	case active == nil || !active.OK():
		return check.Single(check.Skip("", "There is no usable CNI configuration"))
	case !runtime.CRI.OK():
		return check.Single(v.UnknownWithoutRuntime(""))
	}
	f := check.Fail(active.Path, "%s has not loaded %s", v.RuntimeName(), filepath.Base(active.Path)).Evidencef(active.Path, "is valid")
	switch loaded := runtime.CRI.Value.LoadedPlugins; {
	case !v.NetworkReady():
		f = f.Evidencef(runtime.Socket, "NetworkReady is false: %s", cmp.Or(runtime.CRI.Value.CNILoadError, "no reason is given"))
	case len(loaded) > 0 && !slices.Equal(loaded[:min(len(loaded), len(active.Plugins))], active.Plugins):
		f = f.Evidencef(runtime.Socket, "still uses %s", strings.Join(loaded, ", "))
	default:
		return check.Single(check.Pass(active.Path, "%s reports NetworkReady", v.RuntimeName()))
	}
	return check.Single(f.Advise("Restart %s.", v.RuntimeName()).WithFix(remedy.Repair("Restart "+v.RuntimeName()+", so that it loads the file", v.RestartRuntime())).
		Because(finding.Any(checkid.CNIConfig), check.Pick(runtime.Kind == facts.Containerd, nil, finding.Any(checkid.CNIPlugins))).StartingIf(v.RecentByNodeClock(2*time.Second, active.Changed, runtime.Unit.Value.Started)))
}
