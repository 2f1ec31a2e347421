// Package input names the groups of facts that a check can read, and knows which collectors they come from.
package input

import (
	"slices"

	"kdoctor/internal/facts"
)

// Set is some groups of facts, such as Runtime | Cluster. Each includes Files. The zero value is all of them,
// so that a check which declares nothing never runs on missing facts.
type Set uint64

// The groups, with the fields of the snapshot that they stand for.
const (
	Nothing      Set = 1 << iota // not even Files
	Files                        // what no other group names: the machine, the kubelet's settings, manifests, kubeconfigs
	Kernel                       // Node.Kernel
	Firewall                     // Node.Firewall
	Network                      // Node.Network, but for its Listeners
	Listeners                    // Network.Listeners
	Disks                        // Machine.Disks
	Runtime                      // Node.Runtime
	CNI                          // Node.CNI
	Images                       // Node.Images, Runtime.StrayImages
	Registries                   // Node.Registries, Resolver.Answers
	Versions                     // of the kubelet and kubeadm
	Health                       // of the kubelet and of each Component
	KubeletLog                   // Kubelet.Log and FailedRun
	Certificates                 // Node.PKI, Node.SigningKeyFits
	Logins                       // each Kubeconfig's Probe, Alternatives and ClusterAdmin
	Etcd                         // Node.Etcd
	Cluster                      // Cluster, but for its probes
	Services                     // Cluster.APIService, DNSQuery and Servers
	Join                         // Intent.Join
	Peers                        // Node.Peers
	Leads                        // Leads
	DataPath                     // DataPath
	Daemons                      // Node.Daemons
	APIPath                      // APIPath

	// A single request can time out or be denied while its collector finishes. A check names it too
	// if it would take the missing reply for an empty one.

	Nodes       // Cluster.Nodes
	Pods        // Cluster.Pods
	Workloads   // Cluster.Workloads
	Leases      // Cluster.Leases
	Events      // Cluster.Events
	Sandboxes   // Runtime.Sandboxes
	ImageList   // Runtime.Images
	KubeletUnit // Kubelet.Unit
	Addresses   // Node.Network
	ConfigMaps  // each of Cluster.Settings

	// So can a single file, and a probe may not have been made.

	Manifests     // Node.ManifestDir, and each of Node.Manifests
	Kubeconfigs   // each component's Kubeconfig, and its CA
	KeyPairs      // each certificate that is in use
	KubeletConfig // Kubelet.ConfigFiles
	FlagFiles     // the files that the flags of each Manifest name
	CNIConfigs    // CNI.Configs
	KubeadmConfig // Intent.Config
	LoginProbes   // the Probe of each component's Kubeconfig
	HealthProbes  // the Health of each Component
	EtcdProbes    // Etcd.External, and the Peer of each member
	ServerProbes  // Cluster.Servers
	KubeletProbes // each of Cluster.Kubelets
)

// source is a collector, and the groups that it reads or that are worked out from what it reads.
type source struct {
	collector facts.Collector
	groups    Set
}

func sources() []source {
	const (
		onImages   = Images | Registries
		onRuntime  = Runtime | Sandboxes | ImageList | CNI | CNIConfigs | onImages
		onServices = Services | ServerProbes | KubeletProbes
		onAPI      = Cluster | Nodes | Pods | Workloads | Leases | Events | ConfigMaps | onServices
	)
	return []source{
		{facts.FromNodeFiles, ^Nothing},
		{facts.FromSysctls, Kernel},
		{facts.FromFirewall, Firewall},
		{facts.FromNetlink, Network | Addresses},
		{facts.FromListeners, Listeners},
		{facts.FromDaemons, Daemons},
		{facts.FromDisks, Disks},
		{facts.FromRuntimeFiles, onRuntime},
		{facts.FromRuntime, onRuntime},
		{facts.FromCNI, CNI | CNIConfigs},
		{facts.FromImages, onImages},
		{facts.FromCtr, Images},
		{facts.FromRegistries, Registries},
		{facts.FromKubeadmVersion, Versions | onImages},
		{facts.FromKubeadmImages, onImages},
		{facts.FromKubeletVersion, Versions},
		{facts.FromKubelet, Health},
		{facts.FromStaticPods, Health | HealthProbes},
		{facts.FromKubeletJournal, KubeletLog | Events}, // where events may not be read, it stands in for them
		{facts.FromCertificates, Certificates | KeyPairs},
		{facts.FromKubeconfigs, Logins | LoginProbes},
		{facts.FromEtcd, Etcd | EtcdProbes},
		{facts.FromAPI, onAPI},
		{facts.FromServices, onServices},
		{facts.FromJoin, Join},
		{facts.FromPeers, Peers},
		{facts.FromLeads, Leads},
		{facts.FromDataPath, DataPath},
		{facts.FromAPIPath, APIPath},
	}
}

// Among returns those of the lost collectors that the set depends on.
func (s Set) Among(lost []facts.Collector) []facts.Collector {
	if len(lost) == 0 {
		return nil
	}
	var needed []facts.Collector
	for _, source := range sources() {
		if (s == 0 || s&source.groups != 0) && slices.Contains(lost, source.collector) {
			needed = append(needed, source.collector)
		}
	}
	return needed
}
