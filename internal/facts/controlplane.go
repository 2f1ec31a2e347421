package facts

import "slices"

// Names of the control plane's components, and of the other clients that have a kubeconfig.
const (
	APIServer         = "kube-apiserver"
	Scheduler         = "kube-scheduler"
	ControllerManager = "kube-controller-manager"
	EtcdServer        = "etcd"
	KubeletName       = "kubelet"
	Admin             = "admin"
	SuperAdmin        = "super-admin"
	LoginUser         = "user"
)

// ControlPlane names the static pods that kubeadm writes, each before those that need it.
func ControlPlane() []string { return []string{EtcdServer, APIServer, ControllerManager, Scheduler} }

// IsControlPlane reports whether a static pod is one of those in ControlPlane.
func IsControlPlane(component string) bool { return slices.Contains(ControlPlane(), component) }

// Manifest is a file in the static pod directory.
type Manifest struct {
	File
	Namespace   string     `json:"namespace,omitzero"`
	Name        string     `json:"name,omitzero"`
	Component   string     `json:"component,omitzero"` // the program if it is part of the control plane, else Name
	Container   string     `json:"container,omitzero"`
	HealthURL   string     `json:"healthURL,omitzero"` // of its liveness probe
	StartupURL  string     `json:"startupURL,omitzero"`
	ReadyURL    string     `json:"readyURL,omitzero"`
	Digest      string     `json:"digest,omitzero"`   // of the decoded pod; comparable only within one run
	Shadowed    bool       `json:"shadowed,omitzero"` // a later file defines the same pod
	Images      []string   `json:"images,omitzero"`
	Flags       Settings   `json:"flags,omitzero"`
	Mounts      []Mount    `json:"mounts,omitzero"`
	Paths       []PathFlag `json:"paths,omitzero"`
	UnknownKeys Settings   `json:"unknownKeys,omitzero"`
	References  []string   `json:"references,omitzero"` // API objects, which a static pod may not use
	Proxy       Proxy      `json:"proxy,omitzero"`
}

// Mount is a hostPath volume as a container sees it.
type Mount struct {
	MountPath string `json:"mountPath,omitzero"`
	Type      string `json:"type,omitzero"`
	Line      int    `json:"line,omitzero"`
	Host      File   `json:"host,omitzero"`
}

// PathFlag is a setting that names a file to read, followed through the mounts to the host.
type PathFlag struct {
	Setting
	Mounted bool `json:"mounted,omitzero"`
	Host    File `json:"host,omitzero"` // if not mounted, the same path on the host
}

// Component is a static pod, with how it connects and how it is doing.
type Component struct {
	Name             string    `json:"name,omitzero"`
	Pod              string    `json:"pod,omitzero"`
	Namespace        string    `json:"namespace,omitzero"`
	Config           *PathFlag `json:"config,omitzero"` // the scheduler's --config
	ConfigOutcome    Outcome   `json:"configOutcome,omitzero"`
	Kubeconfig       *PathFlag `json:"kubeconfig,omitzero"`
	NoLeaderElection bool      `json:"noLeaderElection,omitzero"`
	Profiles         []string  `json:"profiles,omitzero"` // the scheduler names that it serves
	Lease            string    `json:"lease,omitzero"`
	Health           Probe     `json:"health,omitzero"`
	Ready            Probe     `json:"ready,omitzero"` // tried only if it is healthy
}

// Etcd is what the local member says about its cluster.
type Etcd struct {
	Members  Fact[[]EtcdMember] `json:"members,omitzero"`
	Alarms   []string           `json:"alarms,omitzero"`
	External []Probe            `json:"external,omitzero"`
	// ExternalAlarms has the alarms of those external servers that have any, by the Target of their probe.
	ExternalAlarms map[string][]string `json:"externalAlarms,omitzero"`
	// Populated is whether the store has any of the objects that kubeadm init creates.
	Populated Fact[bool] `json:"populated,omitzero"`
	// OtherData has the databases in other directories. They are looked for if the one in use is in doubt.
	OtherData []File `json:"otherData,omitzero"`
	// Encryption is read only if the API server logs that it cannot decrypt.
	Encryption Encryption `json:"encryption,omitzero"`
}

// EtcdMember is one member of the etcd cluster.
type EtcdMember struct {
	ID      uint64 `json:"id,omitzero"`
	Name    string `json:"name,omitzero"`
	PeerURL string `json:"peerURL,omitzero"`
	Learner bool   `json:"learner,omitzero"`
	Peer    Probe  `json:"peer,omitzero"`
	// PeerTLS is a request with the local member's peer certificate. It is made only while there is no leader.
	PeerTLS Probe `json:"peerTLS,omitzero"`
}
