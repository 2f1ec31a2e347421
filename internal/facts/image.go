package facts

import (
	_ "crypto/sha256" // without it, package reference rejects a name with a digest
	"strings"

	"github.com/distribution/reference"
)

// Values of Image.NeededBy other than the name of a pod. They are stored in snapshots, and so must not change.
const (
	EveryPod    = "every pod"
	KubeadmInit = "kubeadm init"
)

// ImageName returns an image's name as the runtime stores it, and its registry. A name that does
// not parse has no registry.
func ImageName(name string) (full, registry string) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return name, ""
	}
	return named.String(), reference.Domain(named)
}

// IsPauseImage reports whether an image is, by its name, a sandbox image with a tag.
func IsPauseImage(name string) bool { return strings.Contains(name, "/pause:") }

// Image is an image that the node needs.
type Image struct {
	Name     string     `json:"name,omitzero"`
	NeededBy string     `json:"neededBy,omitzero"`
	Registry string     `json:"registry,omitzero"`
	Sandbox  bool       `json:"sandbox,omitzero"`
	Sibling  string     `json:"sibling,omitzero"` // if a static pod's image is missing, another of that program
	Present  Fact[bool] `json:"present,omitzero"`
}

// Registry is a registry, with the endpoints that the runtime tries for it in order.
type Registry struct {
	Host      string     `json:"host,omitzero"`
	Endpoints []Endpoint `json:"endpoints,omitzero"`
}

// Endpoint is a registry or one of its mirrors.
type Endpoint struct {
	Probe
	Proxy  string `json:"proxy,omitzero"`
	Lookup string `json:"lookup,omitzero"` // the name that this machine must resolve to get there
	Source string `json:"source,omitzero"`
	// Lacks has the missing images for which it has no manifest. That is asked only before init and join.
	Lacks []string `json:"lacks,omitzero"`
}
