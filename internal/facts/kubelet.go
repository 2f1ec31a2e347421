package facts

import "time"

// Kubelet is the kubelet: its unit, its process and its effective settings.
type Kubelet struct {
	Program          Program    `json:"program,omitzero"`
	Unit             Fact[Unit] `json:"unit,omitzero"`
	UnitFiles        []File     `json:"unitFiles,omitzero"` // the unit, its drop-ins and its environment files
	EnvironmentFiles []string   `json:"environmentFiles,omitzero"`
	IgnoredLines     Settings   `json:"ignoredLines,omitzero"` // of those files; each value says why
	Flags            Settings   `json:"flags,omitzero"`        // what the next start would pass
	RunningFlags     Settings   `json:"runningFlags,omitzero"`
	ConfigFiles      []File     `json:"configFiles,omitzero"` // --config, then the files of --config-dir
	UnknownKeys      Settings   `json:"unknownKeys,omitzero"`
	Settings         Settings   `json:"settings,omitzero"` // defaults, config keys, then flags under their config key or their own name
	Health           Probe      `json:"health,omitzero"`
	Log              Log        `json:"log,omitzero"`
	FailedRun        Log        `json:"failedRun,omitzero"` // of the latest run that ended
	PodResolver      ResolvConf `json:"podResolver,omitzero"`
	Bootstrap        File       `json:"bootstrap,omitzero"`
}

// Names of the control plane's components, and of other users of a kubeconfig.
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

// Manifest is a file in the static pod folder.
type Manifest struct {
	File
	Namespace   string     `json:"namespace,omitzero"`
	Name        string     `json:"name,omitzero"`
	Component   string     `json:"component,omitzero"` // the program if it is part of the control plane, else Name
	Container   string     `json:"container,omitzero"`
	HealthURL   string     `json:"healthURL,omitzero"` // of its liveness probe
	StartupURL  string     `json:"startupURL,omitzero"`
	Digest      string     `json:"digest,omitzero"`   // of the decoded pod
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
}

// Kubeconfig is the current context of a kubeconfig, as one consumer uses it.
type Kubeconfig struct {
	File
	Client       string              `json:"consumer,omitzero"`
	Owner        string              `json:"owner,omitzero"` // the login, for a user's own file
	Contexts     int                 `json:"contexts,omitzero"`
	Server       Setting             `json:"server,omitzero"`
	CA           Fact[[]Certificate] `json:"ca,omitzero"`
	ClientCert   *KeyPair            `json:"client,omitzero"`
	Credentials  string              `json:"credentials,omitzero"` // certificate, token, plugin, or "" for none
	Probe        Probe               `json:"probe,omitzero"`
	Alternatives []string            `json:"alternatives,omitzero"` // other servers named on this node, verified against this file's CA
	ClusterAdmin Fact[bool]          `json:"clusterAdmin,omitzero"`
}

// Certificate is the public facts of an X.509 certificate.
type Certificate struct {
	CommonName  string    `json:"commonName,omitzero"`
	Groups      []string  `json:"groups,omitzero"`
	Issuer      string    `json:"issuer,omitzero"`
	Fingerprint string    `json:"fingerprint,omitzero"`
	Names       []string  `json:"names,omitzero"`
	NotBefore   time.Time `json:"notBefore,omitzero"`
	NotAfter    time.Time `json:"notAfter,omitzero"`
	IsCA        bool      `json:"isCA,omitzero"`
}

// KeyPair is a certificate, with whether its key and its issuer fit.
type KeyPair struct {
	File
	Certificate Certificate `json:"certificate,omitzero"`
	Key         File        `json:"key,omitzero"`
	KeyMatches  Fact[bool]  `json:"keyMatches,omitzero"`
	CAPath      string      `json:"caPath,omitzero"`
	Chains      Fact[bool]  `json:"chains,omitzero"`
	CAKey       bool        `json:"caKey,omitzero"` // the issuer's key is on this machine
	UsedBy      []string    `json:"usedBy,omitzero"`
	Source      Setting     `json:"source,omitzero"`
}

// Etcd is what the local member says about its cluster.
type Etcd struct {
	Members  Fact[[]EtcdMember] `json:"members,omitzero"`
	Alarms   []string           `json:"alarms,omitzero"`
	External []Probe            `json:"external,omitzero"`
}

// EtcdMember is one member of the etcd cluster.
type EtcdMember struct {
	ID      uint64 `json:"id,omitzero"`
	Name    string `json:"name,omitzero"`
	PeerURL string `json:"peerURL,omitzero"`
	Learner bool   `json:"learner,omitzero"`
	Peer    Probe  `json:"peer,omitzero"`
}
