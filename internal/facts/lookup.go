package facts

import (
	"cmp"
	"net"
	"path/filepath"
	"slices"
)

// Flag returns the value that a component's manifest gives to a flag, or "".
func (n *Node) Flag(component, flag string) string {
	if manifest := n.Manifest(component); manifest != nil {
		return manifest.Flags.Value(flag)
	}
	return ""
}

// FlagPath returns the host file behind a component's flag, or "".
func (n *Node) FlagPath(component, flag string) string {
	manifest := n.Manifest(component)
	if manifest == nil {
		return ""
	}
	for _, path := range manifest.Paths {
		if path.Name == flag && path.Mounted {
			return path.Host.Path
		}
	}
	return ""
}

// ClusterCAPath returns the file that has the cluster's CA.
func (n *Node) ClusterCAPath() string {
	return cmp.Or(
		n.FlagPath(APIServer, "client-ca-file"),
		n.Kubelet.Settings.Value("authentication.x509.clientCAFile"),
		KubernetesDir+"/pki/ca.crt",
	)
}

// CertificatesDir returns the directory in which kubeadm has put the certificates.
func (n *Node) CertificatesDir() string { return filepath.Dir(n.ClusterCAPath()) }

// EtcdCredentials returns the files with which this machine can talk to etcd: the API server's or, without its
// manifest, the member's own, which kubeadm makes valid for clients too.
func (n *Node) EtcdCredentials() (ca, cert, key string) {
	if n.Manifest(APIServer) == nil {
		path := func(flag string) string { return n.FlagPath(EtcdServer, flag) }
		return path("trusted-ca-file"), path("cert-file"), path("key-file")
	}
	path := func(flag string) string { return n.FlagPath(APIServer, flag) }
	return path("etcd-cafile"), path("etcd-certfile"), path("etcd-keyfile")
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
	staticPod := n.Component(component)
	manifest := n.Manifest(component)
	if staticPod == nil || manifest == nil {
		return nil
	}
	sandbox := n.Sandbox(staticPod.Namespace, staticPod.Pod)
	if sandbox == nil {
		return nil
	}
	for i := range sandbox.Containers {
		if sandbox.Containers[i].Name == manifest.Container {
			return &sandbox.Containers[i]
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

// Component returns the static pod of that name, or nil.
func (n *Node) Component(name string) *Component {
	for i := range n.Components {
		if n.Components[i].Name == name {
			return &n.Components[i]
		}
	}
	return nil
}

// Manifest returns the manifest that the kubelet uses for a component, or nil.
func (n *Node) Manifest(component string) *Manifest {
	for i := len(n.Manifests) - 1; i >= 0; i-- {
		if m := &n.Manifests[i]; m.OK() && !m.Shadowed && m.Component == component {
			return m
		}
	}
	return nil
}

// Kubeconfig returns the kubeconfig that a client uses, or nil.
func (n *Node) Kubeconfig(client string) *Kubeconfig {
	for i := range n.Kubeconfigs {
		if n.Kubeconfigs[i].Client == client {
			return &n.Kubeconfigs[i]
		}
	}
	return nil
}

// KubeletClientStore returns the file in which the kubelet keeps the client certificate that it rotates.
func (n *Node) KubeletClientStore() string {
	return n.Kubelet.Settings.Value("cert-dir") + "/kubelet-client-current.pem"
}
