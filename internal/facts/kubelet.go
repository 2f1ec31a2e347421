package facts

import (
	"cmp"
	"slices"
)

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
	// Settings has the defaults, then the config keys, then the flags under their config key or their own name.
	Settings Settings `json:"settings,omitzero"`
	// NextSettings is Settings as the next start would have them. It is nil unless that would pass other flags.
	NextSettings Settings   `json:"nextSettings,omitzero"`
	Health       Probe      `json:"health,omitzero"`
	Log          Log        `json:"log,omitzero"`
	FailedRun    Log        `json:"failedRun,omitzero"` // of the latest run that exited
	PodResolver  ResolvConf `json:"podResolver,omitzero"`
	Bootstrap    File       `json:"bootstrap,omitzero"`
	Server       Handshake  `json:"server,omitzero"` // with the port that the API server uses
	// Proxy is that of its process, wherever that came from.
	Proxy Fact[Proxy] `json:"proxy,omitzero"`
	// Restarted means that somebody restarted or stopped it after Unit was read, which is why a probe failed.
	Restarted bool `json:"restarted,omitzero"`
}

// Files returns the paths of all that configures the kubelet.
func (k Kubelet) Files() []string {
	var paths []string
	for _, file := range slices.Concat(k.UnitFiles, k.ConfigFiles) {
		paths = append(paths, file.Path)
	}
	return paths
}

// APIServiceName returns the name that the cluster's DNS has for the kubernetes Service.
func (k Kubelet) APIServiceName() string {
	return "kubernetes.default.svc." + cmp.Or(k.Settings.Value("clusterDomain"), "cluster.local")
}
