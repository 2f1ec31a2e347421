// Package controlplane checks what kubeadm sets up for the control plane: the static pod manifests and their
// containers, etcd, the certificates, the kubeconfigs and the permissions of the components.
//
// A client, in this package, is whatever uses a kubeconfig or a certificate: a static pod, the kubelet or an
// administrator. The checks of kubeconfigs, certificates and static pods therefore also run on workers.
package controlplane
