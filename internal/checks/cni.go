package checks

import (
	"cmp"
	"path/filepath"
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

// noAddon is the alias of the finding that the whole cluster lacks a pod network.
const noAddon = "no add-on"

// everyNode is the alias of an add-on that has a pod on no node.
const everyNode = "every node"

// agentOn refers to the trouble of the pod network's agent on a node.
func agentOn(node string) []finding.Ref {
	return slices.Concat(finding.About(node, checkid.CNIPods), finding.About(everyNode, checkid.CNIPods))
}

func cniPods() Check {
	return Check{
		ID: checkid.CNIPods, Title: "The pod network's own pods are ready", needs: clusterWide, run: judgeCNIPods,
		Means:  `An add-on's agent writes the CNI configuration, and files such as flannel's subnet.env. Writing those by hand only hides that the agent is down.`,
		Proof:  `The DaemonSets of flannel, Calico, Cilium, Weave and others, with the last words of a pod that crashes.`,
		ByHand: `kubectl logs of that pod, and of its init containers.`,
	}
}

func judgeCNIPods(v *view) []finding.Finding {
	if !v.Cluster.Pods.OK() {
		return v.unlisted("pods", v.Cluster.Pods.Outcome)
	}
	var findings []finding.Finding
	var troubled []string
	for _, c := range v.casesOf(func(c stuck.Case) bool { return facts.AddonOf(c.Pod) != "" }) {
		f := v.aboutCase(true, c.Owner.Name, c).Concerning(facts.AddonOf(c.Pod)).Concerning(c.Nodes...)
		for _, node := range pick(c.Reason == stuck.Crash, c.Nodes, nil) {
			f = f.Because(finding.On(node, finding.Any(checkid.CNIRange), pick(mentionsAny(said(c), "br_netfilter", "bridge-nf") || len(c.Evidence) < 2, finding.Any(checkid.ModuleBrNetfilter), nil)))
		}
		if c.Reason == stuck.Crash {
			f = f.Because(finding.Any(checkid.CNIRange, checkid.KubeProxyReady))
		}
		findings, troubled = append(findings, f), append(troubled, c.Owner.Name)
	}
	for _, workload := range v.Cluster.Workloads.Value {
		if addon := facts.NetworkAddon(workload.Name); workload.Kind == "DaemonSet" && addon != "" && workload.Ready == 0 && !slices.Contains(troubled, workload.Name) &&
			!slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool {
				return w.Kind == "DaemonSet" && facts.NetworkAddon(w.Name) != "" && w.Desired > 0 && w.Name != workload.Name
			}) {
			findings = append(findings, v.withoutPods(workload.Name, workload).Concerning(addon, everyNode))
		}
	}
	if len(v.addons()) == 0 {
		return orElse(findings, skip("", "No add-on that kdoctor knows has pods"))
	}
	return orElse(findings, pass("", "The pods of %s are ready", list(v.addons())))
}

func cniConfig() Check {
	return Check{
		ID: checkid.CNIConfig, Title: "The pod network is configured", needs: joined, run: judgeCNIConfig,
		Means: `kubeadm installs no pod network. Until an add-on does, nodes are NotReady and CoreDNS is Pending, by design. Of
			several files the first by name wins, even if it is broken or left by an add-on that is gone.`,
		Proof:  `The .conf, .conflist and .json files in the runtime's folder are parsed, and the first is compared with the add-ons in the cluster.`,
		ByHand: `Install one add-on. Move a leftover file out of the folder, and recreate the pods that it set up. Do not remove the folder itself.`,
	}
}

func judgeCNIConfig(v *view) []finding.Finding {
	cni, active := v.Node.CNI, v.activeCNI()
	switch {
	case cni.Dir.State == facts.Denied || cni.Dir.State == facts.NotCollected:
		return one(unread(cni.Dir.Path, cni.Dir.Outcome))
	case active == nil:
		return one(v.noCNI())
	case active.State == facts.Denied:
		return one(unread(active.Path, active.Outcome))
	}
	others := only(cni.Configs, func(c facts.CNIConfig) bool { return c.Path != active.Path && c.OK() })
	name := filepath.Base(active.Path)
	moveAside := remedy.Repair("Move "+name+" out of "+cni.Dir.Path, remedy.MoveAside{Path: active.Path}).Noting("Pods that were set up with it keep their addresses until they are recreated.")
	if !active.OK() {
		f := fail(active.Path, "The CNI configuration %s %s", name, state(active.File)).With(problem(active.File)).Advise("Correct it.")
		if len(others) > 0 {
			f = f.See(others[0].Path, "is valid, but sorts later").Advise("Correct it, or move it out of the folder.").Mend(moveAside.ChoiceIf(true))
		}
		return one(f)
	}
	addon := addonOf(*active)
	gone := addon != "" && !v.fits(*active) && v.Cluster.Pods.OK() && v.cannotWork(*active)
	better := slices.IndexFunc(others, v.fits)
	f := fail(active.Path, "%s is left from %s, which is not installed", name, addon).See(active.Path, "sorts first, so the runtime uses it")
	switch {
	case gone && len(others) > 0:
		return one(f.See("the cluster", "has no DaemonSet of %s", addon).See(others[max(better, 0)].Path, "would come next").Advise("Move it out of the folder.").Mend(moveAside.ChoiceIf(!v.Cluster.Workloads.OK())))
	case gone:
		return one(f.See("the cluster", "has no DaemonSet of %s", addon).Advise("Install %s again, or move the file away and install another add-on.", addon))
	case better >= 0 && !v.fits(*active) && addon != "multus":
		f.Summary = name + " hides the cluster's own pod network"
		return one(f.See(active.Path, "gives pods addresses from %s", cmp.Or(list(active.Subnets), "its own range")).See(others[better].Path, "belongs to this cluster, and is not used").
			Advise("Move it out of the folder, and recreate the pods on this node.").Mend(moveAside.ChoiceIf(true)))
	}
	return one(pass(cni.Dir.Path, "The runtime uses %s (%s)", name, strings.Join(active.Plugins, ", ")))
}

// fits reports whether a configuration belongs to an installed add-on, or uses the cluster's range.
func (v *view) fits(config facts.CNIConfig) bool {
	if addon := addonOf(config); addon != "" {
		return slices.Contains(v.agents(), addon) || addon == "calico" && slices.Contains(v.addons(), "canal")
	}
	if config.Name == "kindnet" || slices.Contains(v.addons(), "kube-router") && strings.Contains(config.Path, "kuberouter") {
		return true
	}
	return len(config.Subnets) > 0 && !slices.ContainsFunc(prefixes(strings.Join(config.Subnets, ",")), v.outsidePodRange) && v.podRange().Value != ""
}

// cannotWork reports whether a plugin lacks what its agent would have put on the node.
func (v *view) cannotWork(config facts.CNIConfig) bool {
	cni, addon := v.Node.CNI, addonOf(config)
	return addon == "flannel" && cni.FlannelSubnet.State == facts.Absent || addon == "calico" && cni.CalicoNodename.State == facts.Absent ||
		len(cni.Lacking(&config, cni.BinDirs)) > 0 && addon != "flannel" || slices.ContainsFunc(v.cases, func(c stuck.Case) bool {
		return c.Reason == stuck.Sandbox && slices.Contains(c.Nodes, v.Node.Name) && strings.Contains(said(c), addon)
	})
}

func (v *view) noCNI() finding.Finding {
	dir := v.Node.CNI.Dir
	f := fail(dir.Path, "This node has no CNI configuration").See(dir.Path, "%s", pick(dir.OK() || !dir.Exists(), "holds no .conf, .conflist or .json file", dir.Error))
	if addons := v.addons(); len(addons) > 0 {
		f.Summary = addons[0] + " has not written its configuration on this node"
		young := slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool {
			return facts.NetworkAddon(w.Name) != "" && v.lately(grace.NewWorkload, w.Created)
		})
		if own := v.ownNode(); own != nil {
			young = young || v.lately(grace.NodeJoin, own.CreationTimestamp.Time)
		}
		return f.Advise("Its pod writes the file when it starts, to /etc/cni/net.d unless told otherwise. Delete that pod to have it written again.").
			With(v.runtimeSetting(facts.CNIConfDir)...).Because(agentOn(v.Node.Name), nodeIsDown(), noSandboxes()).StartingIf(young)
	}
	if others := only(v.Cluster.Nodes.Value, func(n corev1.Node) bool { return n.Name != v.Node.Name && isReady(&n) }); len(others) > 0 {
		return f.See("Node/"+others[0].Name, "is Ready, so it has one").Advise("Set up the pod network here as on the other nodes.")
	}
	if v.Cluster.Workloads.OK() || v.Node.Role == facts.RoleControlPlane {
		f.Summary = "No pod network add-on is installed"
	}
	f = f.Concerning(noAddon).Advise("That is the next step after kubeadm init. Install one add-on%s.", pick(v.podRange().Value == "", "", " that uses the pod range "+v.podRange().Value))
	if operator := slices.IndexFunc(v.cases, func(c stuck.Case) bool { return strings.Contains(c.Owner.Name, "tigera") }); operator >= 0 {
		f = f.See(v.cases[operator].Owner.String(), "%s", v.cases[operator].Summary)
	}
	// No add-on can be installed until the API has worked once.
	if !slices.ContainsFunc(v.Node.Runtime.Sandboxes.Value, func(s facts.Sandbox) bool { return strings.HasPrefix(s.Name, "kube-proxy-") }) {
		f = f.Because(finding.Any(checkid.APIReachable, checkid.InitPhases))
	}
	return f
}

func cniPlugins() Check {
	return Check{
		ID: checkid.CNIPlugins, Title: "The runtime finds every CNI plugin that it needs", needs: joined, run: judgeCNIPlugins,
		Means:  `containerd does not look for the binaries until a pod needs them, so the node is Ready while pods fail with "failed to find plugin". Debian's containerd searches /usr/lib/cni; add-ons install into /opt/cni/bin.`,
		Proof:  `Each plugin, delegate and IPAM type of the configuration in use, and loopback, against the executables in the runtime's folders.`,
		ByHand: `Install the CNI reference plugins, or point the runtime's bin_dir at the folder that has them.`,
	}
}

func judgeCNIPlugins(v *view) []finding.Finding {
	cni, active := v.Node.CNI, v.activeCNI()
	if active == nil || !active.OK() || v.notCopied(cni.BinDirs[0]) {
		return one(skip("", "There is no usable CNI configuration, or no plugin folder below the root"))
	} else if _, read := cni.Binaries[cni.BinDirs[0]]; !read {
		return one(unread(cni.BinDirs[0], facts.Outcome{State: facts.Denied, Error: "permission denied"}))
	}
	searched, lacking := strings.Join(cni.BinDirs, ", "), cni.Lacking(active, cni.BinDirs)
	if len(lacking) == 0 {
		return one(pass(searched, "%s holds %s", searched, list(active.Needs)))
	}
	// Until the runtime answers, what it will search is only what its files say.
	answer := v.Node.Runtime.CRI
	f := failIf(answer.OK() || answer.State == facts.Denied || !v.Live(), searched, "The runtime cannot find the CNI %s %s", pick(len(lacking) == 1, "plugin", "plugins"), list(lacking)).See(active.Path, "needs %s", list(lacking)).
		With(v.runtimeSetting(facts.CNIBinDirs)...).Because(finding.About(active.Path, checkid.CNIConfig))
	usual := []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
	for _, dir := range usual {
		if len(cni.Lacking(active, []string{dir})) > 0 {
			continue
		}
		f = f.See(dir, "holds them all").Advise("Point the runtime at %s.", dir)
		return one(v.changeRuntime(f, "Make containerd look for CNI plugins in "+dir, facts.CNIBinDirs, dir))
	}
	if len(cni.Lacking(active, usual)) == 0 {
		return one(f.See(strings.Join(usual, ", "), "hold them between them, but none holds all").Advise("Copy the reference plugins into /opt/cni/bin, and point the runtime there."))
	}
	if addon := addonOf(*active); !slices.ContainsFunc(lacking, func(name string) bool { return facts.NetworkAddon(name) == "" }) {
		return one(f.Advise("The pod of %s installs it when it starts. Delete that pod.", addon).Because(agentOn(v.Node.Name)))
	}
	return one(f.Advise("Install the CNI reference plugins (the package kubernetes-cni or containernetworking-plugins) into %s.", cni.BinDirs[0]))
}

func cniLoaded() Check {
	return Check{
		ID: checkid.CNILoaded, Title: "The runtime has loaded the CNI configuration that is on disk", needs: live | joined, run: judgeCNILoaded,
		Means:  `containerd misses a file that is moved or linked into the folder, and loses sight of a folder that is made anew. The node then stays NotReady beside a valid file.`,
		Proof:  `The runtime's NetworkReady condition and loaded plugins over CRI, against the first file in the folder.`,
		ByHand: `systemctl restart containerd. Running containers are not affected.`,
	}
}

func judgeCNILoaded(v *view) []finding.Finding {
	runtime, active := v.Node.Runtime, v.activeCNI()
	switch {
	case active == nil || !active.OK():
		return one(skip("", "There is no usable CNI configuration"))
	case !runtime.CRI.OK():
		return one(v.needsRuntime(""))
	}
	f := fail(active.Path, "%s has not loaded %s", v.runtimeName(), filepath.Base(active.Path)).See(active.Path, "is valid")
	switch loaded := runtime.CRI.Value.LoadedPlugins; {
	case !v.networkReady():
		f = f.See(runtime.Socket, "NetworkReady is false: %s", cmp.Or(runtime.CRI.Value.CNILoadError, "no reason is given"))
	case len(loaded) > 0 && !slices.Equal(loaded[:min(len(loaded), len(active.Plugins))], active.Plugins):
		f = f.See(runtime.Socket, "still uses %s", strings.Join(loaded, ", "))
	default:
		return one(pass(active.Path, "%s reports NetworkReady", v.runtimeName()))
	}
	return one(f.Advise("Restart %s.", v.runtimeName()).Mend(remedy.Repair("Restart "+v.runtimeName()+", so that it loads the file", v.restartRuntime())).
		Because(finding.Any(checkid.CNIConfig), pick(runtime.Kind == facts.Containerd, nil, finding.Any(checkid.CNIPlugins))).StartingIf(v.within(2*time.Second, active.Changed, runtime.Unit.Value.Started)))
}

func (v *view) networkReady() bool {
	return slices.ContainsFunc(v.Node.Runtime.CRI.Value.Conditions, func(c facts.Condition) bool { return c.Type == "NetworkReady" && c.OK })
}
