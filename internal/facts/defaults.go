package facts

// KernelDefault is a sysctl and the value that the kubelet wants it to have.
type KernelDefault struct {
	Key   string
	Value string
}

// KernelDefaults lists the sysctls that the kubelet sets when it starts, or, with protectKernelDefaults, refuses to
// start without. Source: setupKernelTunables in pkg/kubelet/cm/container_manager_linux.go in kubernetes/kubernetes.
func KernelDefaults() []KernelDefault {
	return []KernelDefault{
		{Key: "vm.overcommit_memory", Value: "1"},
		{Key: "vm.panic_on_oom", Value: "0"},
		{Key: "kernel.panic", Value: "10"},
		{Key: "kernel.panic_on_oops", Value: "1"},
		{Key: "kernel.keys.root_maxkeys", Value: "1000000"},
		{Key: "kernel.keys.root_maxbytes", Value: "25000000"},
	}
}

// UsualCNIBinDirs lists the directories into which upstream and the distributions install CNI plugins,
// upstream's first.
func UsualCNIBinDirs() []string {
	return []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
}

// The places where kubeadm puts things, for when no setting names another.
const (
	KubernetesDir     = "/etc/kubernetes"
	ManifestDir       = KubernetesDir + "/manifests"
	KubeletConfigFile = "/var/lib/kubelet/config.yaml"
	KubeletFlagsFile  = "/var/lib/kubelet/kubeadm-flags.env"
	// KubeletInstanceFile has what is particular to a node, from kubeadm 1.34 on.
	KubeletInstanceFile = "/var/lib/kubelet/instance-config.yaml"
)
