package release

import "fmt"

// HighestConfigVersion returns the newest config.toml version that a containerd reads, or 0 if
// its release is not known. Source: version/version.go in containerd/containerd.
func HighestConfigVersion(containerd string) int {
	switch major := Major(containerd); {
	case major == 0:
		return 0
	case major == 1:
		return 2
	case major == 2 && Minor(containerd) < 3:
		return 3
	default:
		return 4
	}
}

// HasDefaultHostsDir reports whether a containerd reads certs.d without a config_path, as it does from 2.2.
// Source: the CRI image plugin's default config in containerd/containerd.
func HasDefaultHostsDir(containerd string) bool {
	return Major(containerd) > 2 || Major(containerd) == 2 && Minor(containerd) >= 2
}

// DefaultPauseTag returns the tag of containerd's built-in sandbox image, or "" if it is not
// known. Source: the CRI plugin's default config in containerd/containerd.
func DefaultPauseTag(containerd string) string {
	switch fmt.Sprintf("%d.%d", Major(containerd), Minor(containerd)) {
	case "1.6":
		return "3.6"
	case "1.7":
		return "3.8"
	case "2.0", "2.1":
		return "3.10"
	case "2.2":
		return "3.10.1"
	case "2.3", "2.4":
		return "3.10.2"
	default:
		return ""
	}
}
