// Package host reads the machine: kernel, swap, network, firewall, resolver, the container runtime, CNI
// and registries.
//
// It judges nothing and changes nothing, and what it returns is free of secrets. What could not be read
// carries the reason. With a root directory it reads only files, and touches no socket. Package
// internal/gather calls these functions in stages.
//
// The supported interfaces of kdoctor are its command line and its JSON. The types in these signatures
// are internal, so that the snapshot's fields do not become a Go API.
package host
