package kube

import (
	"cmp"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// Identify works out the node's name, its role and how far it has come.
func (r Reader) Identify(node *facts.Node) {
	settings := node.Kubelet.Settings
	node.Name = strings.ToLower(strings.TrimSpace(cmp.Or(settings.Value("hostname-override"), node.Machine.Hostname)))
	anyExists := func(paths ...string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return r.FS.Stat(path).Mode != 0 })
	}
	controlPlane := slices.ContainsFunc(node.Manifests, func(m facts.Manifest) bool {
		return facts.IsControlPlane(m.Component) && m.Component != facts.EtcdServer
	}) || anyExists(facts.KubernetesDir+"/scheduler.conf", facts.KubernetesDir+"/controller-manager.conf")
	switch {
	case controlPlane:
		node.Role, node.Stage = facts.RoleControlPlane, facts.StageInitialized
	case anyExists(settings.Value("kubeconfig"), settings.Value("bootstrap-kubeconfig"), node.Kubelet.ConfigFiles[0].Path):
		node.Role, node.Stage = facts.RoleWorker, facts.StageInitialized
	case node.Kubelet.Program.Path != "" || node.Kubeadm.Path != "" || len(node.Kubelet.UnitFiles) > 0:
		node.Role, node.Stage = facts.RoleNone, facts.StageUninitialized
	default:
		node.Role, node.Stage = facts.RoleNone, facts.StageNotANode
	}
}
