// Package node checks the host and the kubelet: kubeadm's prerequisites, the kernel, the kubelet's
// unit, configuration and identity, and the progress of kubeadm init and kubeadm join.
package node
