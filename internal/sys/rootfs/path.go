package rootfs

import "path/filepath"

// Absolute resolves a path that may be relative to dir.
func Absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Live reports whether the files are those of the running system, whose daemons can be asked too.
func (f FS) Live() bool { return f.Root == "" }
