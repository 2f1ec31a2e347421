package release

import (
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// The phases of kubeadm init that follow kubelet-start, in their order.
const (
	UploadConfig     = "upload-config all"
	MarkControlPlane = "mark-control-plane"
	BootstrapToken   = "bootstrap-token"
	KubeletFinalize  = "kubelet-finalize all"
	AddonCoreDNS     = "addon coredns"
	AddonKubeProxy   = "addon kube-proxy"
)

// KubeletInstanceConfig is the release from which kubeadm writes instance-config.yaml by default (KEP-4656).
const KubeletInstanceConfig = 34

// Leaf is a certificate that kubeadm issues. The names are paths below certificatesDir, without .crt or .key.
type Leaf struct{ Name, CA string }

// Leaves follows cmd/kubeadm/app/phases/certs/certlist.go.
func Leaves() []Leaf {
	return []Leaf{
		{"apiserver", "ca"},
		{"apiserver-kubelet-client", "ca"},
		{"front-proxy-client", "front-proxy-ca"},
		{"apiserver-etcd-client", "etcd/ca"},
		{"etcd/server", "etcd/ca"},
		{"etcd/peer", "etcd/ca"},
		{"etcd/healthcheck-client", "etcd/ca"},
	}
}

// LeafAt returns the leaf whose certificate or key is at a path.
func LeafAt(certificatesDir, path string) (Leaf, bool) {
	i := slices.IndexFunc(Leaves(), func(leaf Leaf) bool {
		base := certificatesDir + "/" + leaf.Name
		return path == base+".crt" || path == base+".key"
	})
	if i < 0 {
		return Leaf{}, false
	}
	return Leaves()[i], true
}

// CADirectories are those that kubeadm mounts into the API server and the controller-manager, if they exist.
// See cmd/kubeadm/app/phases/controlplane/volumes.go.
func CADirectories() []string {
	return []string{
		"/etc/ssl/certs", "/etc/pki", "/etc/pki/ca-trust", "/etc/pki/tls/certs",
		"/usr/share/ca-certificates", "/usr/local/share/ca-certificates", "/etc/ca-certificates",
	}
}

// KubeadmFlags returns the flags that some release of kubeadm gives a component. The value is "" if it depends on the
// configuration or on the release. See manifests.go in cmd/kubeadm/app/phases/controlplane, and local.go in phases/etcd.
func KubeadmFlags(component string) map[string]string {
	list := map[string][]string{
		facts.APIServer: {
			"advertise-address", "allow-privileged=true", "authorization-mode=Node,RBAC", "client-ca-file",
			"enable-admission-plugins=NodeRestriction", "enable-bootstrap-token-auth=true", "etcd-cafile", "etcd-certfile",
			"etcd-keyfile", "etcd-servers", "kubelet-client-certificate", "kubelet-client-key",
			"kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname", "proxy-client-cert-file",
			"proxy-client-key-file", "requestheader-allowed-names=front-proxy-client", "requestheader-client-ca-file",
			"requestheader-extra-headers-prefix=X-Remote-Extra-", "requestheader-group-headers=X-Remote-Group",
			"requestheader-username-headers=X-Remote-User", "secure-port", "service-account-issuer",
			"service-account-key-file", "service-account-signing-key-file", "service-cluster-ip-range", "tls-cert-file",
			"tls-private-key-file",
		},
		facts.ControllerManager: {
			"allocate-node-cidrs", "authentication-kubeconfig", "authorization-kubeconfig", "bind-address=127.0.0.1",
			"client-ca-file", "cluster-cidr", "cluster-name", "cluster-signing-cert-file", "cluster-signing-key-file",
			"controllers=*,bootstrapsigner,tokencleaner", "kubeconfig", "leader-elect=true", "requestheader-client-ca-file",
			"root-ca-file", "service-account-private-key-file", "service-cluster-ip-range",
			"use-service-account-credentials=true",
		},
		facts.Scheduler: {
			"authentication-kubeconfig", "authorization-kubeconfig", "bind-address=127.0.0.1", "kubeconfig",
			"leader-elect=true",
		},
		facts.EtcdServer: {
			"advertise-client-urls", "cert-file", "client-cert-auth=true", "data-dir", "experimental-initial-corrupt-check",
			"experimental-watch-progress-notify-interval", "feature-gates", "initial-advertise-peer-urls",
			"initial-cluster", "initial-cluster-state", "key-file", "listen-client-urls", "listen-metrics-urls",
			"listen-peer-urls", "name", "peer-cert-file", "peer-client-cert-auth=true", "peer-key-file",
			"peer-trusted-ca-file", "snapshot-count", "trusted-ca-file", "watch-progress-notify-interval",
		},
	}[component]
	flags := map[string]string{}
	for _, entry := range list {
		name, value, _ := strings.Cut(entry, "=")
		flags[name] = value
	}
	return flags
}

// KubeadmMayOmit reports whether one of those flags is written only by some releases, or for some configurations.
func KubeadmMayOmit(flag string) bool {
	return strings.HasPrefix(flag, "experimental-") || slices.Contains([]string{
		"feature-gates", "initial-cluster-state", "watch-progress-notify-interval", "snapshot-count",
		"etcd-cafile", "etcd-certfile", "etcd-keyfile", "allocate-node-cidrs", "cluster-cidr", "service-cluster-ip-range",
	}, flag)
}

// KubeadmSection returns the part of a ClusterConfiguration that describes a component.
func KubeadmSection(component string) string {
	return map[string]string{
		facts.APIServer:         "apiServer",
		facts.ControllerManager: "controllerManager",
		facts.Scheduler:         "scheduler",
		facts.EtcdServer:        "etcd.local",
	}[component]
}
