// Package kube reads Kubernetes as it is set up on one machine: the kubelet, static pods,
// kubeconfigs and certificates.
package kube

import (
	"cmp"
	"context"
	"os"
	"strings"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"kdoctor/host"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/systemd"
)

// Reader reads the Kubernetes files of one machine.
type Reader struct{ host.Reader }

// Kubelet reads the kubelet's unit and process, and works out the settings in effect.
func (r Reader) Kubelet(ctx context.Context) facts.Kubelet {
	service := systemd.ReadService(r.FS, "kubelet.service")
	kubelet := facts.Kubelet{
		UnitFiles: service.Files, EnvironmentFiles: service.EnvironmentFiles, IgnoredLines: service.Ignored,
		Flags: conf.Flags(service.Command), Unit: systemd.UnitState(ctx, r.FS, r.Bus, "kubelet.service"),
	}
	kubelet.Program.Path = systemd.ProgramOf(r.FS, service, "kubelet")
	pid := kubelet.Unit.Value.PID
	if !kubelet.Unit.OK() && r.Live() {
		pid = proc.Find(r.FS, "kubelet")
	}
	flags := kubelet.Flags
	if arguments := proc.Arguments(r.FS, pid); len(arguments) > 0 && strings.HasSuffix(arguments[0].Value, "kubelet") {
		kubelet.RunningFlags = withSources(conf.Flags(arguments), kubelet.Flags)
		flags = kubelet.RunningFlags
	}
	kubelet.Settings = kubeletDefaults()
	batch := r.FS.Batch(1)
	readKubeletConfig(batch, &kubelet, cmp.Or(flags.Value("config"), facts.KubeletConfigFile))
	if dir := flags.Value("config-dir"); dir != "" {
		for _, path := range r.FS.Walk(dir) {
			if strings.HasSuffix(path, ".conf") {
				readKubeletConfig(batch, &kubelet, path)
			}
		}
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

// KubeletHealth asks the kubelet's health endpoint, unless that is switched off.
func (r Reader) KubeletHealth(ctx context.Context, settings facts.Settings) facts.Probe {
	if settings.Value("healthzPort") == "0" {
		return facts.Probe{}
	}
	return r.Dialer.Health(ctx, "http://"+hostPort(settings.Value("healthzBindAddress"), settings.Value("healthzPort"))+"/healthz")
}

// KubeletLogs returns the journal of the running kubelet and of the last one that ended.
func (r Reader) KubeletLogs(ctx context.Context, unit facts.Unit) (current, ended facts.Log) {
	if os.Geteuid() != 0 {
		return current, ended
	}
	return systemd.Journal(ctx, r.FS, unit)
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
	var settings facts.Settings
	for _, pair := range [][2]string{
		{"failSwapOn", "true"}, {"cgroupDriver", "cgroupfs"}, {"resolvConf", "/etc/resolv.conf"},
		{"healthzBindAddress", "127.0.0.1"}, {"healthzPort", "10248"}, {"port", "10250"},
		{"root-dir", "/var/lib/kubelet"}, {"cert-dir", "/var/lib/kubelet/pki"},
		{"kubeconfig", facts.KubernetesDir + "/kubelet.conf"},
		{"bootstrap-kubeconfig", facts.KubernetesDir + "/bootstrap-kubelet.conf"},
	} {
		settings = append(settings, facts.Setting{Name: pair[0], Value: pair[1]})
	}
	return settings
}

func configKeyOfFlag(flag string) string {
	return map[string]string{
		"fail-swap-on": "failSwapOn", "fail-cgroupv1": "failCgroupV1", "cgroup-driver": "cgroupDriver",
		"resolv-conf": "resolvConf", "pod-manifest-path": "staticPodPath", "cluster-dns": "clusterDNS",
		"cluster-domain": "clusterDomain", "container-runtime-endpoint": "containerRuntimeEndpoint",
		"healthz-port": "healthzPort", "healthz-bind-address": "healthzBindAddress",
		"client-ca-file": "authentication.x509.clientCAFile", "protect-kernel-defaults": "protectKernelDefaults",
		"rotate-server-certificates": "serverTLSBootstrap", "register-node": "registerNode",
		"tls-cert-file": "tlsCertFile", "tls-private-key-file": "tlsPrivateKeyFile", "max-pods": "maxPods",
	}[flag]
}

func readKubeletConfig(batch *rootfs.Batch, kubelet *facts.Kubelet, path string) {
	data, file := batch.Read(path)
	if file.OK() {
		var config kubeletconfig.KubeletConfiguration
		unknown, outcome := conf.DecodeKind(path, data, &config, "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration")
		file.Outcome, kubelet.UnknownKeys = outcome, append(kubelet.UnknownKeys, unknown...)
	}
	kubelet.ConfigFiles = append(kubelet.ConfigFiles, file)
	for _, setting := range conf.Flatten(path, data) {
		if !strings.HasPrefix(setting.Name, "staticPodURL") {
			kubelet.Settings = append(kubelet.Settings, setting)
		}
	}
}
