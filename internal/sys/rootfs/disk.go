package rootfs

import (
	"strings"
	"syscall"

	"kdoctor/internal/facts"
)

// Disk measures the file system that holds path, or would hold it.
func Disk(fs FS, signal, path string) (facts.Disk, bool) {
	var stat syscall.Statfs_t
	for dir := path; syscall.Statfs(dir+"/", &stat) != nil; dir = dir[:strings.LastIndexByte(dir, '/')] {
		if !strings.Contains(dir, "/") {
			return facts.Disk{}, false
		}
	}
	return facts.Disk{
		Signal: signal, Path: path, Bytes: int64(stat.Blocks) * stat.Bsize, FreeBytes: int64(stat.Bavail) * stat.Bsize,
		Inodes: int64(stat.Files), FreeInodes: int64(stat.Ffree),
	}, stat.Blocks > 0
}
