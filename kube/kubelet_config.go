package kube

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// mergedConfig is what a kubelet makes of its flags and of the files that they name.
type mergedConfig struct {
	files       []facts.File
	unknownKeys facts.Settings
	settings    facts.Settings
}

// kubeletConfig applies the configuration file, then the drop-ins, then the flags. Relative paths start
// at the kubelet's working directory, except those in the main file, which start beside it.
func (r reader) kubeletConfig(flags facts.Settings, workingDir string) mergedConfig {
	var overrides facts.Settings
	for _, flag := range flags {
		flag.Name = cmp.Or(configKeyOfFlag(flag.Name), flag.Name)
		overrides = append(overrides, withAbsolutePath(flag, workingDir))
	}

	var config mergedConfig
	batch := r.FS.Batch(1)
	mainFile := cmp.Or(overrides.Value("config"), facts.KubeletConfigFile)
	config.read(batch, mainFile, filepath.Dir(mainFile))
	if dir := r.FS.Stat(overrides.Value("config-dir")); dir.Path != "" && dir.State == facts.Absent {
		config.files = append(config.files, dir) // the kubelet exits without it
	}
	for _, path := range r.kubeletDropIns(overrides.Value("config-dir")) {
		config.read(batch, path, workingDir)
	}
	config.settings = slices.Concat(kubeletDefaults(), config.settings, overrides)
	return config
}

func (r reader) kubeletDropIns(dir string) []string {
	if dir == "" {
		return nil
	}
	return slices.DeleteFunc(r.FS.Walk(dir), func(path string) bool { return !strings.HasSuffix(path, ".conf") })
}

// read applies one file as a JSON merge patch, in which null takes back what earlier files have set.
func (c *mergedConfig) read(batch *rootfs.Batch, path, baseDir string) {
	data, file := batch.Read(path)
	if file.OK() {
		var typed kubeletconfig.KubeletConfiguration
		unknown, outcome := conf.DecodeKind(path, data, &typed, "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration")
		file.Outcome = outcome
		c.unknownKeys = append(c.unknownKeys, unknown...)
	}
	c.files = append(c.files, file)
	c.unset(data)
	for _, setting := range conf.Flatten(path, data) {
		if !strings.HasPrefix(setting.Name, "staticPodURL") { // its headers carry credentials
			c.settings = append(c.settings, withAbsolutePath(setting, baseDir))
		}
	}
}

// unset drops the settings at or below each key that a file sets to null.
func (c *mergedConfig) unset(data []byte) {
	if len(c.settings) == 0 { // saves decoding the main file once more
		return
	}
	nulls := map[string]bool{}
	for _, key := range conf.NullKeys(data) {
		nulls[key] = true
	}
	c.settings = slices.DeleteFunc(c.settings, func(s facts.Setting) bool {
		for i, char := range s.Name {
			if char == '.' && nulls[s.Name[:i]] {
				return true
			}
		}
		return nulls[s.Name]
	})
}

// withAbsolutePath resolves a setting that names a file. An empty path switches its feature off, and stays empty.
func withAbsolutePath(setting facts.Setting, baseDir string) facts.Setting {
	namesFile := slices.Contains([]string{
		"staticPodPath", "resolvConf", "authentication.x509.clientCAFile", "tlsCertFile", "tlsPrivateKeyFile",
		"config", "config-dir", "kubeconfig", "bootstrap-kubeconfig", "root-dir", "cert-dir",
	}, setting.Name)
	if namesFile && setting.Value != "" && !filepath.IsAbs(setting.Value) {
		setting.Value = filepath.Join(baseDir, setting.Value)
	}
	return setting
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
		"anonymous-auth":             "authentication.anonymous.enabled",
		"authorization-mode":         "authorization.mode",
		"enable-debugging-handlers":  "enableDebuggingHandlers",
		"enable-server":              "enableServer",
		"rotate-certificates":        "rotateCertificates",
		"tls-cert-file":              "tlsCertFile",
		"tls-private-key-file":       "tlsPrivateKeyFile",
	}
	return keys[flag]
}
