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

// Dirs returns where systemd looks for a kind of file, the highest priority first.
func Dirs(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}

// Masked reports whether a unit is forbidden to start.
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
	batch := fs.Batch(1)
	paths := unitPaths(fs, name)
	if len(paths) == 0 {
		return service
	}
	for _, path := range paths {
		data, file := batch.Read(path)
		service.Files = append(service.Files, file)
		settings = append(settings, conf.UnitSettings(path, data)...)
	}
	readEnvironment := func(pattern string, optional bool) facts.Settings {
		paths := []string{pattern}
		if strings.ContainsAny(pattern, "*?[") {
			paths = fs.Glob(pattern)
		}
		var variables facts.Settings
		for _, path := range paths {
			data, file := batch.Read(path)
			service.EnvironmentFiles = append(service.EnvironmentFiles, path)
			if file.Exists() || !optional {
				service.Files = append(service.Files, file)
			}
			variables = append(variables, conf.EnvSettings(path, data)...)
		}
		return variables
	}
	service.Service = conf.ResolveService(settings, specifiers(fs, name), readEnvironment)
	return service
}

// unitPaths returns a unit's file and then its drop-ins, or nothing if there is no such unit. It looks
// past a mask, to the file that would count once the unit is unmasked.
func unitPaths(fs rootfs.FS, name string) []string {
	var paths, dropInDirs, forAllServices []string
	for _, dir := range Dirs("systemd/system") {
		path := dir + "/" + name
		if file := fs.Stat(path); len(paths) == 0 && file.Exists() && file.Link != os.DevNull {
			paths = []string{path}
		}
		dropInDirs = append(dropInDirs, path+".d")
		forAllServices = append(forAllServices, dir+"/service.d")
	}
	if len(paths) == 0 {
		return nil
	}
	return append(paths, fs.Layered(append(dropInDirs, forAllServices...)...)...)
}

// specifiers returns the values of %n and the like for a system service; see systemd.unit(5).
func specifiers(fs rootfs.FS, name string) map[byte]string {
	short := strings.TrimSuffix(name, ".service")
	return map[byte]string{
		'n': name,
		'N': short,
		'p': short,
		't': "/run",
		'E': "/etc",
		'S': "/var/lib",
		'h': "/root",
		'H': fs.Text("/proc/sys/kernel/hostname"),
	}
}

// ProgramOf returns the binary that a service runs, which env or a script may stand in front of.
// It returns the wrapper if the binary is nowhere to be found, and "" if what is started is missing.
func ProgramOf(fs rootfs.FS, service Service, name string) string {
	if len(service.Command) == 0 {
		return fs.Which(name)
	}
	first := service.Command[0].Value
	if !strings.Contains(first, "/") { // systemd searches the usual directories
		first = fs.Which(first)
	}
	if first == "" || !fs.Stat(first).OK() {
		return ""
	}
	if proc.IsNamed(first, name) {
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
