// Package release holds what differs between releases of Kubernetes and containerd.
package release

import (
	"strconv"
	"strings"
	"sync"

	"kdoctor/internal/facts"
)

// Minor releases of Kubernetes at which behaviour changed. The source is that release's
// CHANGELOG in kubernetes/kubernetes, unless another is named.
const (
	OldestSupported     = 24
	CRIv1Required       = 26
	WiderKubeletSkew    = 28 // three minors instead of two: the version skew policy
	DriverFromCRI       = 31 // feature gate KubeletCgroupDriverFromCRI
	NoStaticPodRefs     = 34 // feature gate PreventStaticPodAPIReferences
	CgroupV1RefusedFrom = 35 // failCgroupV1 defaults to true

	// MasterTaintRetired is the release from which kubeadm no longer sets the taint
	// node-role.kubernetes.io/master, and removes it on upgrade. Source: KEP-2067.
	MasterTaintRetired = 25

	// KubeadmDialsLoopbackAddress is the release from which kubeadm checks the kubelet's health at 127.0.0.1
	// instead of localhost. Source: cmd/kubeadm/app/util/apiclient/wait.go in kubernetes/kubernetes.
	KubeadmDialsLoopbackAddress = 31
)

// Minor returns the minor number of a version such as v1.34.3, or 0.
func Minor(version string) int { return part(version, 1) }

// Major returns the major number of a version, or 0.
func Major(version string) int { return part(version, 0) }

func part(version string, index int) int {
	parts := strings.FieldsFunc(version, func(r rune) bool { return r < '0' || r > '9' })
	if len(parts) <= index {
		return 0
	}
	number, _ := strconv.Atoi(parts[index])
	return number
}

// FlagRemovedIn returns the minor release that removed a flag which can simply be left out, or 0.
// The sources are the CHANGELOG files of those releases.
func FlagRemovedIn(program, flag string) int { return removedFlags()[program][flag] }

var removedFlags = sync.OnceValue(func() map[string]map[string]int {
	return map[string]map[string]int{
		facts.KubeletName: {
			"allow-privileged": 15, "network-plugin": 24, "network-plugin-mtu": 24, "cni-bin-dir": 24,
			"cni-conf-dir": 24, "cni-cache-dir": 24, "docker-endpoint": 24, "image-pull-progress-deadline": 24,
			"experimental-dockershim-root-directory": 24, "dynamic-config-dir": 24, "non-masquerade-cidr": 24,
			"logtostderr": 26, "alsologtostderr": 26, "log-dir": 26, "log-file": 26,
			"container-runtime": 27, "master-service-namespace": 27, "azure-container-registry-config": 30,
			"keep-terminated-pod-volumes": 31, "iptables-masquerade-bit": 31, "iptables-drop-bit": 31,
			"pod-infra-container-image": 35,
		},
		facts.APIServer: {
			"insecure-port": 24, "insecure-bind-address": 24, "port": 24, "address": 24, "enable-swagger-ui": 24,
			"target-ram-mb": 24, "service-account-api-audiences": 25, "logtostderr": 26, "alsologtostderr": 26,
			"log-dir": 26, "log-file": 26, "master-service-namespace": 27, "cloud-provider": 33, "cloud-config": 33,
		},
		facts.ControllerManager: {
			"port": 24, "address": 24, "experimental-cluster-signing-duration": 25, "logtostderr": 26,
			"alsologtostderr": 26, "log-dir": 26, "log-file": 26, "pod-eviction-timeout": 27, "enable-taint-manager": 27,
		},
		facts.Scheduler: {"port": 24, "address": 24, "logtostderr": 26, "alsologtostderr": 26, "log-dir": 26, "log-file": 26},
	}
})

// HighestConfigVersion returns the newest config.toml version that a containerd reads, or 0 if
// its release is not known. Source: version/version.go in containerd/containerd.
func HighestConfigVersion(containerd string) int {
	switch major := Major(containerd); {
	case major == 0:
		return 0
	case major == 1:
		return 2
	case major == 2 && Minor(containerd) < 3:
		return 3
	}
	return 4
}

// DefaultPauseTag returns the tag of containerd's built-in sandbox image, or "" if it is not
// known. Source: the CRI plugin's default config in containerd/containerd.
func DefaultPauseTag(containerd string) string {
	return map[[2]int]string{
		{1, 6}: "3.6", {1, 7}: "3.8", {2, 0}: "3.10", {2, 1}: "3.10", {2, 2}: "3.10.1", {2, 3}: "3.10.2", {2, 4}: "3.10.2",
	}[[2]int{Major(containerd), Minor(containerd)}]
}

// PreflightNeeds reports whether kubeadm's preflight fails without a program. Source:
// cmd/kubeadm/app/preflight/checks_linux.go in kubernetes/kubernetes.
func PreflightNeeds(program string, minor int) bool {
	switch program {
	case "crictl":
		return minor > 0 && minor < 31
	case "conntrack", "iptables", "nsenter":
		return minor > 0 && minor < 32
	case "losetup", "cp":
		return minor >= 32
	}
	return true
}

// KubeadmAPI returns the newest version of kubeadm's configuration in a release. Source:
// cmd/kubeadm/app/apis/kubeadm in kubernetes/kubernetes.
func KubeadmAPI(minor int) string {
	if minor < 31 {
		return "kubeadm.k8s.io/v1beta3"
	}
	return "kubeadm.k8s.io/v1beta4"
}
