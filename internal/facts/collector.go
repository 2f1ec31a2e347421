package facts

import (
	"slices"
	"strings"
)

// Collector names what reads one part of a snapshot. The names are shown to the user and stored in
// Snapshot.Unfinished, so they must not change.
type Collector string

// The collectors.
const (
	FromNodeFiles      Collector = "the node's files"
	FromSysctls        Collector = "sysctls"
	FromFirewall       Collector = "the firewall"
	FromNetlink        Collector = "addresses and routes"
	FromListeners      Collector = "listening sockets"
	FromDaemons        Collector = "the network's daemons"
	FromDisks          Collector = "disks"
	FromRuntimeFiles   Collector = "the runtime's files"
	FromRuntime        Collector = "the container runtime"
	FromCNI            Collector = "the CNI configuration"
	FromImages         Collector = "images"
	FromCtr            Collector = "ctr"
	FromRegistries     Collector = "nameservers and registries"
	FromKubeadmVersion Collector = "kubeadm version"
	FromKubeadmImages  Collector = "kubeadm config images list"
	FromKubeletVersion Collector = "kubelet --version"
	FromKubelet        Collector = "the kubelet"
	FromKubeletJournal Collector = "the kubelet's journal"
	FromStaticPods     Collector = "the static pods"
	FromCertificates   Collector = "certificates"
	FromKubeconfigs    Collector = "the kubeconfigs' servers"
	FromEtcd           Collector = "etcd"
	FromAPI            Collector = "the API server"
	FromServices       Collector = "the cluster's Services"
	FromDataPath       Collector = "the pod network"
	FromAPIPath        Collector = "the path to the API server"
	FromJoin           Collector = "the cluster to join"
	FromPeers          Collector = "other nodes"
	FromLeads          Collector = "what the errors name"
)

// MarkUnfinished records that a collector's facts are missing, and why.
func (s *Snapshot) MarkUnfinished(collector Collector, reason string) {
	if entry := string(collector) + ": " + reason; !slices.Contains(s.Unfinished, entry) {
		s.Unfinished = append(s.Unfinished, entry)
	}
}

// LostCollectors lists those that timed out or crashed. Their facts have zero values, which mean nothing.
func (s *Snapshot) LostCollectors() []Collector {
	var lost []Collector
	for _, entry := range s.Unfinished {
		name, _, _ := strings.Cut(entry, ": ")
		lost = append(lost, Collector(name))
	}
	return lost
}
