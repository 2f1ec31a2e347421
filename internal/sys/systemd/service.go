package systemd

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

func Dirs(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}

func Masked(fs rootfs.FS, name string) bool {
	return fs.Stat("/etc/systemd/system/"+name).Link == os.DevNull
}

// SwapUnitName returns the unit that systemd makes for a swap device as fstab names it.
func SwapUnitName(device string) string {
	if tag, value, ok := strings.Cut(device, "="); ok {
		device = "/dev/disk/by-" + strings.ToLower(tag) + "/" + strings.Trim(value, `"`)
	}
	return unit.UnitNamePathEscape(device) + ".swap"
}

// Service is a service as its files define it.
type Service struct {
	conf.Service
	Files            []facts.File
	EnvironmentFiles []string
}

// ReadService reads a unit, its drop-ins and its environment files.
func ReadService(fs rootfs.FS, name string) Service {
	var service Service
	var settings facts.Settings
	var paths, dropInDirs, forAllServices []string
	for _, dir := range Dirs("systemd/system") {
		if path := dir + "/" + name; len(paths) == 0 && fs.Stat(path).Exists() && fs.Stat(path).Link != os.DevNull {
			paths = append(paths, path)
		}
		dropInDirs = append(dropInDirs, dir+"/"+name+".d")
		forAllServices = append(forAllServices, dir+"/service.d")
	}
	if len(paths) == 0 {
		return service
	}
	batch := fs.Batch(1)
	for _, path := range append(paths, fs.Layered(append(dropInDirs, forAllServices...)...)...) {
		data, file := batch.Read(path)
		service.Files = append(service.Files, file)
		settings = append(settings, conf.UnitSettings(path, data)...)
	}
	short := strings.TrimSuffix(name, ".service")
	hostname, _ := fs.Read("/proc/sys/kernel/hostname")
	specifiers := map[byte]string{'n': name, 'N': short, 'p': short, 't': "/run", 'E': "/etc", 'S': "/var/lib", 'h': "/root", 'H': strings.TrimSpace(string(hostname))}
	service.Service = conf.ResolveService(settings, specifiers, func(pattern string, optional bool) (variables facts.Settings) {
		paths := []string{pattern}
		if strings.ContainsAny(pattern, "*?[") {
			paths = fs.Glob(pattern)
		}
		for _, path := range paths {
			data, file := batch.Read(path)
			service.EnvironmentFiles = append(service.EnvironmentFiles, path)
			if file.Exists() || !optional {
				service.Files = append(service.Files, file)
			}
			variables = append(variables, conf.EnvSettings(path, data)...)
		}
		return variables
	})
	return service
}

// ProgramOf returns the binary that a service runs, which env or a script may stand in front of.
// It returns the wrapper if the binary is nowhere to be found, and "" if what is started is missing.
func ProgramOf(fs rootfs.FS, service Service, name string) string {
	if len(service.Command) == 0 {
		return fs.Which(name)
	}
	first := service.Command[0].Value
	if !strings.Contains(first, "/") { // systemd searches the usual folders
		first = fs.Which(first)
	}
	if first == "" || !fs.Stat(first).OK() {
		return ""
	} else if proc.IsNamed(first, name) {
		return first
	}
	for _, word := range service.Command[1:] {
		if !filepath.IsAbs(word.Value) || !proc.IsNamed(word.Value, name) {
			continue
		}
		if file := fs.Stat(word.Value); file.Mode.IsRegular() && file.Mode&0o111 != 0 {
			return word.Value
		}
	}
	return cmp.Or(fs.Which(name), first)
}
