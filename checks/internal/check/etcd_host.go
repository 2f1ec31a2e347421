package check

import (
	"slices"

	"kdoctor/internal/facts"
)

// HoldsEtcd reports whether this machine has, or may have, etcd's manifest or data.
func (v *View) HoldsEtcd() bool {
	hasManifest := slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool {
		return m.Component == facts.EtcdServer
	})
	unread := v.Node.ManifestDir.State == facts.Denied
	return hasManifest || unread || v.Node.Machine.EtcdData.Exists()
}

// mattersOnEtcdHost reports whether a check applies to a machine that runs only etcd, with no Node and no pod
// network. The checks that do are listed, so that a new one does not ask such a host for what it never has.
func (c Check) mattersOnEtcdHost(v *View) bool {
	if c.Needs.Has(NeedsAPI) || c.ReachesCluster {
		return v.Cluster.Access.State != facts.NotCollected // the user has named a cluster
	}
	return c.ID.In([]string{
		"host", "runtime", "image", "registry", "pki", "manifest", "component", "etcd", "join",
		"kubelet.flags", "kubelet.config", "kubelet.unit", "sysctl.kernel-defaults", "dns.resolver",
		"network.address", "network.ports", "network.peers", "firewall.ports", "init.config",
	})
}
