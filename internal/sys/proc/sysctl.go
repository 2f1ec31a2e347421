package proc

import "strings"

// SysctlPath returns the file in /proc behind a key.
func SysctlPath(key string) string { return "/proc/sys/" + strings.ReplaceAll(key, ".", "/") }
