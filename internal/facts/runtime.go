package facts

import "time"

// The runtimes that kubeadm knows, named as their units are.
const (
	Containerd = "containerd"
	CRIO       = "crio"
	CRIDockerd = "cri-docker"
)

// Names of the settings in RuntimeConfig, whatever the runtime calls them.
const (
	SystemdCgroup       = "SystemdCgroup"
	LegacySystemdCgroup = "systemd_cgroup"
	RuntimeType         = "runtime_type"
	DefaultRuntime      = "default_runtime_name"
	SandboxImage        = "sandbox_image"
	CNIConfDir          = "conf_dir"
	CNIBinDirs          = "bin_dirs"
	CNIDefaultNetwork   = "cni_default_network"
	RegistryConfigPath  = "config_path"
	DisabledCRI         = "disabled_plugins"
)

// Runtime is the container runtime.
type Runtime struct {
	Kind             string          `json:"kind,omitzero"`
	Socket           string          `json:"socket,omitzero"`
	Program          Program         `json:"program,omitzero"`
	OtherSockets     []string        `json:"otherSockets,omitzero"`   // of other runtimes that accept connections
	OtherInstalled   bool            `json:"otherInstalled,omitzero"` // CRI-O or cri-dockerd has files here
	Unit             Fact[Unit]      `json:"unit,omitzero"`
	IgnoredLines     Settings        `json:"ignoredLines,omitzero"` // of its unit's files; each value says why
	Log              Log             `json:"log,omitzero"`
	CRI              Fact[CRI]       `json:"cri,omitzero"`
	CRIUnimplemented bool            `json:"unserved,omitzero"` // the socket accepts, but has no CRI v1 service
	Config           RuntimeConfig   `json:"config,omitzero"`
	Proxy            Fact[Proxy]     `json:"proxy,omitzero"`
	ShellProxy       Proxy           `json:"shellProxy,omitzero"` // of the login environment
	Sandboxes        Fact[[]Sandbox] `json:"sandboxes,omitzero"`
	Images           Fact[[]string]  `json:"images,omitzero"`
	// StrayImages are in containerd's default namespace, where CRI does not look.
	StrayImages []string `json:"strayImages,omitzero"`
	// PodCgroups names the cgroup drivers under whose name a kubelet has made its cgroup for pods since boot.
	PodCgroups []string `json:"podCgroups,omitzero"`
	Docker     Docker   `json:"docker,omitzero"`
}

// DockerUnit is the unit of Docker Engine.
const DockerUnit = "docker.service"

// Docker is the engine behind cri-dockerd.
type Docker struct {
	Unit   Fact[Unit] `json:"unit,omitzero"`
	Config File       `json:"config,omitzero"`
	Log    Log        `json:"log,omitzero"` // of the last run, unless it runs
	// CgroupDriver is asked for only if Docker started after cri-dockerd, which goes on reporting the earlier one.
	CgroupDriver string `json:"cgroupDriver,omitzero"`
}

// CRI is what the runtime reports about itself.
type CRI struct {
	Name                string      `json:"name,omitzero"`
	Version             string      `json:"version,omitzero"`
	Conditions          []Condition `json:"conditions,omitzero"`
	CgroupDriver        string      `json:"cgroupDriver,omitzero"`
	ReportsCgroupDriver bool        `json:"tellsDriver,omitzero"` // it answers RuntimeConfig
	SandboxImage        string      `json:"sandboxImage,omitzero"`
	ConfDir             string      `json:"confDir,omitzero"`
	BinDirs             []string    `json:"binDirs,omitzero"`
	CNILoadError        string      `json:"cniLoadError,omitzero"`
	LoadedPlugins       []string    `json:"loadedPlugins,omitzero"`
	InternalLoopback    bool        `json:"internalLoopback,omitzero"`
	ImageDir            string      `json:"imageDir,omitzero"`
	DefaultHandler      *Handler    `json:"defaultHandler,omitzero"`
}

// Handler is one of containerd's runtimes.
type Handler struct {
	Name string `json:"name,omitzero"`
	Type string `json:"type,omitzero"`
}

// Condition is one part of the runtime's status.
type Condition struct {
	Type    string `json:"type,omitzero"`
	OK      bool   `json:"ok,omitzero"`
	Message string `json:"message,omitzero"`
}

// RuntimeConfig is the runtime's configuration on disk.
type RuntimeConfig struct {
	Files    []ConfigFile        `json:"files,omitzero"` // in the order in which they apply
	Settings Settings            `json:"settings,omitzero"`
	Ignored  []IgnoredSetting    `json:"ignored,omitzero"`
	Mirrors  map[string][]string `json:"mirrors,omitzero"`
	// TLS is by host and port. Only the probes need it, so it is not stored.
	TLS map[string]RegistryTLS `json:"-"`
}

// RegistryTLS is how the runtime's own file says to verify a registry or a mirror.
type RegistryTLS struct {
	CAFiles    []string
	SkipVerify bool
}

// ConfigFile is one file of the runtime's configuration.
type ConfigFile struct {
	File
	Version int  `json:"version,omitzero"`
	HasCRI  bool `json:"hasCRI,omitzero"` // it has a table of the CRI plugin
}

// IgnoredSetting is written in a file but has no effect.
type IgnoredSetting struct {
	Setting
	Why string `json:"why,omitzero"`
}

// Proxy holds a process's proxy variables, without passwords.
type Proxy struct {
	HTTP    string `json:"http,omitzero"`
	HTTPS   string `json:"https,omitzero"`
	NoProxy string `json:"noProxy,omitzero"`
	Source  string `json:"source,omitzero"`
}

// Set reports whether any proxy is named.
func (p Proxy) Set() bool { return p.HTTP != "" || p.HTTPS != "" }

// Sandbox is the latest sandbox of a pod on this node.
type Sandbox struct {
	Namespace  string      `json:"namespace,omitzero"`
	Name       string      `json:"name,omitzero"`
	UID        string      `json:"uid,omitzero"`
	Ready      bool        `json:"ready,omitzero"`
	Attempt    int         `json:"attempt,omitzero"`
	Created    time.Time   `json:"created,omitzero"`
	Containers []Container `json:"containers,omitzero"`
}

// Container is the latest attempt of a container.
type Container struct {
	Name     string    `json:"name,omitzero"`
	Running  bool      `json:"running,omitzero"`
	Attempt  int       `json:"attempt,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	Log      Log       `json:"log,omitzero"`
	LastExit *Exit     `json:"lastExit,omitzero"` // of this attempt, or of the one before if this one still runs
}

// Exit is how a container exited.
type Exit struct {
	Code     int       `json:"code,omitzero"`
	Reason   string    `json:"reason,omitzero"`
	Message  string    `json:"message,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	Log      Log       `json:"log,omitzero"`
}
