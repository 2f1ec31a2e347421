package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/collect"
)

// reader reads the Kubernetes files of one machine.
type reader collect.Target

// Files is what the node's own files say. The other collectors start from it, and must not change it.
type Files struct {
	Node            facts.Node
	Kubeconfigs     []kubeconfig.Kubeconfig // with their credentials
	KubeadmConfig   *facts.KubeadmConfig
	Join            apiserver.JoinRequest
	RuntimeEndpoint string // "" if nothing names one
}

// Node reads the kubelet's settings and the files that they lead to. machine is what package host has
// read so far. kubeadmConfig and join describe the kubeadm command that the user is about to run, if any.
func Node(
	ctx context.Context, target collect.Target, machine facts.Node, kubeadmConfig string, join apiserver.JoinRequest,
) Files {
	r := reader(target)
	files := Files{Node: machine, Join: join}
	node := &files.Node

	// A systemd that does not answer must leave time for the rest.
	systemdCtx, cancel := context.WithDeadline(ctx, collect.FirstThird(ctx))
	defer cancel()
	node.Kubelet = r.kubelet(systemdCtx)
	node.Kubeadm.Path = r.FS.Which("kubeadm")
	node.ManifestDir, node.Manifests = r.manifests(node.Kubelet.Settings.Value("staticPodPath"))
	node.Name = nodeName(node)
	node.Role, node.Stage = r.roleAndStage(node)
	files.RuntimeEndpoint = node.Kubelet.Settings.Value("containerRuntimeEndpoint")
	if kubeadmConfig != "" {
		r.applyKubeadmConfig(ctx, &files, kubeadmConfig)
	}

	r.applyRunningJoin(&files)
	node.InitRuns = r.initRuns()

	node.Machine.EtcdData = r.FS.Stat(facts.EtcdDataDir(node) + "/member")
	node.SigningKey = r.signingKeyHash(node)
	if node.Initialized() {
		node.Components = r.components(node.Manifests, node.Name)
	}
	if node.InCluster() {
		files.Kubeconfigs = kubeconfig.OfNode(r.FS, node)
	}
	for _, k := range files.Kubeconfigs {
		node.Kubeconfigs = append(node.Kubeconfigs, k.Facts)
	}
	node.ClusterCA = r.clusterCA(node)
	return files
}

// nodeName follows the kubelet, which puts the name in lower case.
func nodeName(node *facts.Node) string {
	name := cmp.Or(node.Kubelet.Settings.Value("hostname-override"), node.Machine.Hostname)
	return strings.ToLower(strings.TrimSpace(name))
}

// roleAndStage goes by any trace of kubeadm's work, since the file that is lost may be the fault.
func (r reader) roleAndStage(node *facts.Node) (facts.Role, facts.Stage) {
	anyExists := func(paths ...string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return r.FS.Stat(path).Mode != 0 })
	}
	hasControlPlanePod := slices.ContainsFunc(node.Manifests, func(m facts.Manifest) bool {
		return facts.IsControlPlane(m.Component) && m.Component != facts.EtcdServer
	})
	hasEtcdPod := slices.ContainsFunc(node.Manifests, func(m facts.Manifest) bool { return m.Component == facts.EtcdServer })
	kubelet := node.Kubelet
	hasKubeconfig := anyExists(kubelet.Settings.Value("kubeconfig"), kubelet.Settings.Value("bootstrap-kubeconfig"))
	hasConfig := anyExists(kubelet.ConfigFiles[0].Path)
	isStandalone := hasConfig && kubelet.Flags.Value("config") != "" && kubelet.Flags.Value("kubeconfig") == ""
	switch {
	case hasControlPlanePod,
		anyExists(facts.KubernetesDir+"/scheduler.conf", facts.KubernetesDir+"/controller-manager.conf"):
		return facts.RoleControlPlane, facts.StageInitialized
	case hasKubeconfig:
		return facts.RoleWorker, facts.StageInitialized
	case hasEtcdPod, isStandalone && anyExists(facts.EtcdDataDir(node)+"/member"):
		return facts.RoleEtcd, facts.StageInitialized
	case hasConfig:
		return facts.RoleWorker, facts.StageInitialized
	case kubelet.Program.Path != "" || node.Kubeadm.Path != "" || len(kubelet.UnitFiles) > 0:
		return facts.RoleNone, facts.StageUninitialized
	}
	return facts.RoleNone, facts.StageNotANode
}

// applyKubeadmConfig lets the file decide what kubeadm has not yet written to the node.
func (r reader) applyKubeadmConfig(ctx context.Context, files *Files, path string) {
	config, join := r.kubeadmConfig(ctx, path, files.Node.Kubeadm.Path)
	files.KubeadmConfig = config
	if files.Join.Endpoint == "" {
		files.Join = join
	}
	if files.Node.Initialized() {
		return
	}
	if name := config.Settings.Value("nodeRegistration.name"); name != "" {
		files.Node.Name = strings.ToLower(name)
	}
	files.RuntimeEndpoint = config.Settings.Value("nodeRegistration.criSocket")
}

// clusterCA falls back on the CA inside a kubeconfig. The user's own may be for another cluster.
func (r reader) clusterCA(node *facts.Node) []facts.Certificate {
	data, _ := r.FS.Read(node.ClusterCAPath())
	authorities := kubeconfig.DescribeAll(kubeconfig.ParseCertificates(data))
	for _, k := range node.Kubeconfigs {
		if len(authorities) == 0 && k.Client != facts.LoginUser {
			authorities = k.CA.Value
		}
	}
	return authorities
}
