package pods

import "strings"

// Reason names why a pod is stuck.
type Reason string

// The reasons. Those that start with "image-" are failures to pull.
const (
	Running      Reason = "running"
	Finished     Reason = "finished"
	Terminating  Reason = "terminating"
	Unscheduled  Reason = "unscheduled"
	NodeDown     Reason = "node-down"
	NoNetwork    Reason = "no-pod-network"
	SandboxImage Reason = "sandbox-image"
	Sandbox      Reason = "sandbox"
	MissingInput Reason = "missing-config"
	Mount        Reason = "volume"
	CannotStart  Reason = "cannot-start"
	Crash        Reason = "crash-loop"
	OutOfMemory  Reason = "out-of-memory"
	NotReady     Reason = "not-ready"
	Creating     Reason = "starting"

	NoSuchImage  Reason = "image-not-found"
	BadImageName Reason = "image-name"
	NeedsLogin   Reason = "image-credentials"
	RateLimit    Reason = "image-rate-limit"
	PullDNS      Reason = "image-dns"
	PullTLS      Reason = "image-tls"
	PullProxy    Reason = "image-proxy"
	PullNetwork  Reason = "image-network"
	Architecture Reason = "image-architecture"
	PullOther    Reason = "image-other"
)

// IsPull reports whether an image could not be pulled.
func (r Reason) IsPull() bool { return strings.HasPrefix(string(r), "image-") }

// OnTheWay reports whether a pull failed between the node and the registry.
func (r Reason) OnTheWay() bool {
	return r == PullDNS || r == PullTLS || r == PullProxy || r == PullNetwork
}
