package facts

import (
	_ "crypto/sha256"
	"strings"

	"github.com/distribution/reference"
)

// Values of Image.NeededBy other than the name of a pod.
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
