// Package network checks the path of a packet: the node's routes, ports and firewall, the CNI plugin and
// the pod CIDR, kube-proxy and Services, and the cluster's DNS.
package network
