package rootfs

import (
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

// ResolvConf reads a resolver file.
func ResolvConf(fs FS, path string) facts.ResolvConf {
	data, file := fs.Batch(1).Read(path)
	resolv := facts.ResolvConf{File: file}
	resolv.Nameservers, resolv.Malformed = conf.Nameservers(path, data)
	return resolv
}
