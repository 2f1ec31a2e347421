package kube

import (
	"cmp"
	"context"
	"strings"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
)

const kubeletService = "kubelet.service"

// kubelet reads the kubelet's unit and process, and works out the settings in effect.
func (r reader) kubelet(ctx context.Context) facts.Kubelet {
	service := systemd.ReadService(r.FS, kubeletService)
	kubelet := facts.Kubelet{
		Program:          facts.Program{Path: systemd.ProgramOf(r.FS, service, "kubelet")},
		Unit:             systemd.UnitState(ctx, r.FS, r.Bus, kubeletService),
		UnitFiles:        service.Files,
		EnvironmentFiles: service.EnvironmentFiles,
		IgnoredLines:     service.Ignored,
		Flags:            conf.Flags(service.Command),
		Settings:         kubeletDefaults(),
	}
	// What runs outranks what the next start would pass.
	flags := kubelet.Flags
	if arguments := r.kubeletArguments(kubelet.Unit); arguments != nil {
		kubelet.RunningFlags = withSources(conf.Flags(arguments), kubelet.Flags)
		flags = kubelet.RunningFlags
	}

	// The kubelet applies its configuration file, then the drop-ins, then the flags.
	batch := r.FS.Batch(1)
	for _, path := range r.kubeletConfigPaths(flags) {
		readKubeletConfig(batch, &kubelet, path)
	}
	for _, flag := range flags {
		flag.Name = cmp.Or(configKeyOfFlag(flag.Name), flag.Name)
		kubelet.Settings = append(kubelet.Settings, flag)
	}

	kubelet.Bootstrap = r.FS.Stat(kubelet.Settings.Value("bootstrap-kubeconfig"))
	if path := kubelet.Settings.Value("resolvConf"); path != "" {
		kubelet.PodResolver = rootfs.ResolvConf(r.FS, path)
	}
	return kubelet
}

// kubeletArguments returns the running kubelet's command line, or nil.
func (r reader) kubeletArguments(unit facts.Fact[facts.Unit]) facts.Settings {
	pid := unit.Value.PID
	if !unit.OK() && r.FS.Live() {
		pid = proc.Find(r.FS, "kubelet")
	}
	arguments := proc.Arguments(r.FS, pid)
	// The unit's main process may be a wrapper, whose flags are not the kubelet's.
	if len(arguments) == 0 || !strings.HasSuffix(arguments[0].Value, "kubelet") {
		return nil
	}
	return arguments
}

func (r reader) kubeletConfigPaths(flags facts.Settings) []string {
	paths := []string{cmp.Or(flags.Value("config"), facts.KubeletConfigFile)}
	if dir := flags.Value("config-dir"); dir != "" {
		for _, path := range r.FS.Walk(dir) {
			if strings.HasSuffix(path, ".conf") {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// kubeletHealth asks the kubelet's health endpoint, unless that is switched off.
func (r reader) kubeletHealth(ctx context.Context, settings facts.Settings) facts.Probe {
	port := settings.Value("healthzPort")
	if port == "0" {
		return facts.Probe{}
	}
	return r.Dialer.Health(ctx, "http://"+hostPort(settings.Value("healthzBindAddress"), port)+"/healthz")
}

// withSources points each running flag at the file that still sets it to that value.
func withSources(running, configured facts.Settings) facts.Settings {
	for i, flag := range running {
		for _, written := range configured {
			if written.Name == flag.Name && written.Value == flag.Value {
				running[i] = written
			}
		}
	}
	return running
}

// kubeletDefaults are the kubelet's own, and kubeadm's for the paths that its unit passes.
func kubeletDefaults() facts.Settings {
	return facts.Settings{
		{Name: "failSwapOn", Value: "true"},
		{Name: "cgroupDriver", Value: "cgroupfs"},
		{Name: "resolvConf", Value: "/etc/resolv.conf"},
		{Name: "healthzBindAddress", Value: "127.0.0.1"},
		{Name: "healthzPort", Value: "10248"},
		{Name: "port", Value: "10250"},
		{Name: "root-dir", Value: "/var/lib/kubelet"},
		{Name: "cert-dir", Value: "/var/lib/kubelet/pki"},
		{Name: "kubeconfig", Value: facts.KubernetesDir + "/kubelet.conf"},
		{Name: "bootstrap-kubeconfig", Value: facts.KubernetesDir + "/bootstrap-kubelet.conf"},
	}
}

// configKeyOfFlag returns the key of KubeletConfiguration that a flag overrides, or "".
func configKeyOfFlag(flag string) string {
	keys := map[string]string{
		"client-ca-file":             "authentication.x509.clientCAFile",
		"cgroup-driver":              "cgroupDriver",
		"cluster-dns":                "clusterDNS",
		"cluster-domain":             "clusterDomain",
		"container-runtime-endpoint": "containerRuntimeEndpoint",
		"fail-cgroupv1":              "failCgroupV1",
		"fail-swap-on":               "failSwapOn",
		"healthz-bind-address":       "healthzBindAddress",
		"healthz-port":               "healthzPort",
		"max-pods":                   "maxPods",
		"pod-manifest-path":          "staticPodPath",
		"protect-kernel-defaults":    "protectKernelDefaults",
		"register-node":              "registerNode",
		"resolv-conf":                "resolvConf",
		"rotate-server-certificates": "serverTLSBootstrap",
		"tls-cert-file":              "tlsCertFile",
		"tls-private-key-file":       "tlsPrivateKeyFile",
	}
	return keys[flag]
}

func readKubeletConfig(batch *rootfs.Batch, kubelet *facts.Kubelet, path string) {
	data, file := batch.Read(path)
	if file.OK() {
		var config kubeletconfig.KubeletConfiguration
		unknown, outcome := conf.DecodeKind(path, data, &config, "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration")
		file.Outcome = outcome
		kubelet.UnknownKeys = append(kubelet.UnknownKeys, unknown...)
	}
	kubelet.ConfigFiles = append(kubelet.ConfigFiles, file)
	for _, setting := range conf.Flatten(path, data) {
		if !strings.HasPrefix(setting.Name, "staticPodURL") { // its headers carry credentials
			kubelet.Settings = append(kubelet.Settings, setting)
		}
	}
}
