package check

import (
	"slices"

	"kdoctor/internal/facts"
)

// EtcdLostData reports whether etcd lacks the objects of a cluster that has had them. Seen from the API, that looks
// just like a kubeadm init that did not finish.
func (v *View) EtcdLostData() bool {
	k := v.Node.Kubeconfig(facts.KubeletName)
	if k == nil || !k.OK() || !v.storeIsEmpty() {
		return false
	}
	// kubeadm points kubelet.conf at that file only after it has uploaded its configuration.
	initFinished := k.ClientCert != nil && k.ClientCert.Path == v.Node.KubeletClientStore()
	// A database from before kubelet.conf may be that of an earlier cluster.
	ranOnOtherData := slices.ContainsFunc(v.Node.Etcd.OtherData, func(db facts.File) bool {
		return db.Modified.After(k.Modified)
	})
	return initFinished || ranOnOtherData
}

func (v *View) storeIsEmpty() bool {
	if v.Node.Etcd.Populated.OK() {
		return v.Node.Etcd.Empty()
	}
	// An external etcd is seen only through the API.
	absent := func(configMap string) bool { return v.Cluster.Settings[configMap].State == facts.Absent }
	noWorkloads := v.Cluster.Workloads.OK() && len(v.Cluster.Workloads.Value) == 0
	ownCluster := !v.Cluster.Access.Value.Chosen
	return ownCluster && noWorkloads && absent(facts.KubeadmConfigMap) && absent(facts.ClusterInfo)
}
