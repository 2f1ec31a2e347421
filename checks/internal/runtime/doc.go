// Package runtime checks the container runtime and what it needs to pull images: its unit,
// configuration, CRI socket, cgroup driver and proxy, and the host's DNS and registries.
package runtime
