// Package kube reads Kubernetes: the kubelet's settings, static pods, kubeconfigs and certificates on
// this machine, and the cluster behind them.
//
// It judges nothing and changes nothing. What it returns is free of secrets, except for
// Files.Kubeconfigs and Files.Join, which never enter a snapshot. What could not be read carries the
// reason. Package internal/gather calls these functions in stages.
//
// The supported interfaces of kdoctor are its command line and its JSON. The types in these signatures
// are internal, so that the snapshot's fields do not become a Go API.
package kube
