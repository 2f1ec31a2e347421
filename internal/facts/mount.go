package facts

import (
	"cmp"
	"path/filepath"
	"strings"
)

// EtcdDataDir returns the host's folder behind etcd's --data-dir. After a restore the two often differ.
func EtcdDataDir(node *Node) string {
	dir := "/var/lib/etcd"
	if manifest := node.Manifest(EtcdServer); manifest != nil {
		onHost, _ := HostPath(manifest.Mounts, cmp.Or(manifest.Flags.Value("data-dir"), dir))
		dir = cmp.Or(onHost, dir)
	}
	return dir
}

// HostPath returns "" for a path on a volume that is not the host's, and the path itself if no
// volume covers it.
func HostPath(mounts []Mount, inside string) (path string, mounted bool) {
	path, longest := inside, -1
	for _, mount := range mounts {
		rest, err := filepath.Rel(mount.MountPath, inside)
		if err != nil || rest == ".." || strings.HasPrefix(rest, "../") || len(mount.MountPath) <= longest {
			continue
		}
		if path, longest = "", len(mount.MountPath); mount.Host.Path != "" {
			path = filepath.Join(mount.Host.Path, rest)
		}
	}
	return path, longest >= 0
}
