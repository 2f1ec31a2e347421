package facts

import (
	"cmp"
	"net"
	"slices"
)

// The places where kubeadm puts things, for when no setting names another.
const (
	KubernetesDir     = "/etc/kubernetes"
	ManifestDir       = KubernetesDir + "/manifests"
	KubeletConfigFile = "/var/lib/kubelet/config.yaml"
)

// The kinds of Kubeconfig.Credentials.
const (
	ByCertificate = "certificate"
	ByToken       = "token"
	ByPlugin      = "plugin"
)

// ControlPlane names the static pods that kubeadm writes, each before those that need it.
func ControlPlane() []string { return []string{EtcdServer, APIServer, ControllerManager, Scheduler} }

// IsControlPlane reports whether a static pod is one of those.
func IsControlPlane(component string) bool { return slices.Contains(ControlPlane(), component) }

// Flag returns the value that a component's manifest gives to a flag, or "".
func (n *Node) Flag(component, flag string) string {
	if manifest := n.Manifest(component); manifest != nil {
		return manifest.Flags.Value(flag)
	}
	return ""
}

// FlagPath returns the host file behind a component's flag, or "".
func (n *Node) FlagPath(component, flag string) string {
	if manifest := n.Manifest(component); manifest != nil {
		for _, path := range manifest.Paths {
			if path.Name == flag && path.Mounted {
				return path.Host.Path
			}
		}
	}
	return ""
}

// ClusterCAPath returns the file that holds the cluster's CA.
func (n *Node) ClusterCAPath() string {
	return cmp.Or(n.FlagPath(APIServer, "client-ca-file"), n.Kubelet.Settings.Value("authentication.x509.clientCAFile"), KubernetesDir+"/pki/ca.crt")
}

// LocalAPIServer returns the URL of this node's own API server, or "".
func (n *Node) LocalAPIServer() string {
	address := n.Flag(APIServer, "advertise-address")
	if address == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(address, cmp.Or(n.Flag(APIServer, "secure-port"), "6443"))
}

// Sandbox returns the latest sandbox of a pod on this node, or nil.
func (n *Node) Sandbox(namespace, pod string) *Sandbox {
	for i, sandbox := range n.Runtime.Sandboxes.Value {
		if sandbox.Namespace == namespace && sandbox.Name == pod {
			return &n.Runtime.Sandboxes.Value[i]
		}
	}
	return nil
}

// Container returns the latest attempt of a component's main container, or nil.
func (n *Node) Container(component string) *Container {
	c, manifest := n.Component(component), n.Manifest(component)
	if c == nil || manifest == nil {
		return nil
	}
	if sandbox := n.Sandbox(c.Namespace, c.Pod); sandbox != nil {
		for i := range sandbox.Containers {
			if sandbox.Containers[i].Name == manifest.Container {
				return &sandbox.Containers[i]
			}
		}
	}
	return nil
}

// KeyPairs lists the certificates that the node's components use, including the client certificates of
// their kubeconfigs. Each path is listed once. The login user's own kubeconfig is left out.
func (n *Node) KeyPairs() []KeyPair {
	pairs := slices.Clone(n.PKI)
	for _, kubeconfig := range n.Kubeconfigs {
		if kubeconfig.ClientCert == nil || kubeconfig.Client == LoginUser {
			continue
		}
		pair := *kubeconfig.ClientCert
		if slices.ContainsFunc(pairs, func(listed KeyPair) bool { return listed.Path == pair.Path }) {
			continue
		}
		pair.UsedBy = []string{kubeconfig.Client}
		pairs = append(pairs, pair)
	}
	return pairs
}

// ShareKey reports whether two lists of certificates have a public key in common.
func ShareKey(some, others []Certificate) bool {
	return slices.ContainsFunc(some, func(a Certificate) bool {
		return slices.ContainsFunc(others, func(b Certificate) bool { return a.Fingerprint == b.Fingerprint })
	})
}
