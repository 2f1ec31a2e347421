package host

import (
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
)

const (
	bridgeNetfilterModule = "br_netfilter"
	bridgeNetfilterSysctl = "net.bridge.bridge-nf-call-iptables"
	legacySysctlFile      = "/etc/sysctl.conf"
)

// sysctlKeys returns the keys that checks look at, each with the other names of the same setting.
func sysctlKeys() map[string][]string {
	keys := map[string][]string{
		bridgeNetfilterSysctl:                 nil,
		"net.bridge.bridge-nf-call-ip6tables": nil,
		"net.ipv4.ip_forward":                 {"net.ipv4.conf.all.forwarding"},
		"net.ipv6.conf.all.forwarding":        nil,
	}
	for _, wanted := range facts.KernelDefaults() {
		keys[wanted.Key] = nil
	}
	return keys
}

// kernel reads the sysctls and modules that Kubernetes needs, now and at boot.
func (r reader) kernel() facts.Kernel {
	kernel := facts.Kernel{
		Sysctls:     map[string]facts.Sysctl{},
		SysctlFiles: r.FS.Layered(systemd.Dirs("sysctl.d")...),
		Netfilter:   r.module(bridgeNetfilterModule, proc.SysctlPath(bridgeNetfilterSysctl)),
	}
	var boot facts.Settings
	batch := r.FS.Batch(1)
	for _, path := range kernel.SysctlFiles {
		data, file := batch.Read(path)
		if !file.OK() && file.Mode.IsRegular() && file.Size > 0 {
			kernel.Unread = append(kernel.Unread, file)
		}
		if strings.HasSuffix(file.Link, "/sysctl.conf") { // name the file that people edit
			path = legacySysctlFile
		}
		boot = append(boot, conf.Sysctls(path, data)...)
	}
	// sysctl --system reads this file last, while systemd reads it only through a link in sysctl.d.
	data, _ := batch.Read(legacySysctlFile)
	reload := slices.Concat(boot, conf.Sysctls(legacySysctlFile, data))

	for key, aliases := range sysctlKeys() {
		sysctl := facts.Sysctl{
			Boot:   conf.SysctlAssignments(boot, key, aliases...),
			Reload: conf.SysctlAssignments(reload, key, aliases...),
		}
		if r.FS.Live() {
			value, file := r.FS.Read(proc.SysctlPath(key))
			sysctl.Live = facts.Fact[string]{Outcome: file.Outcome, Value: strings.TrimSpace(string(value))}
		}
		kernel.Sysctls[key] = sysctl
	}
	return kernel
}

// module tests for a file that the module provides, since a built-in one is not in /proc/modules.
func (r reader) module(name, provided string) facts.Module {
	module := facts.Module{LoadedBy: r.moduleLoadedBy(name), Blacklisted: r.moduleBlacklistedBy(name)}
	if !r.FS.Live() {
		for _, list := range r.FS.Glob("/lib/modules/*/modules.builtin") {
			module.BuiltIn = strings.Contains(r.FS.Text(list), "/"+name+".ko")
		}
		return module
	}
	module.Present = facts.Known(r.FS.Stat(provided).Exists())
	if module.Present.Value {
		module.BuiltIn = !r.FS.Stat("/sys/module/" + name + "/initstate").Exists() // only a loaded one has it
		return module
	}
	available := r.FS.Text("/lib/modules/" + r.FS.Text("/proc/sys/kernel/osrelease") + "/modules.dep")
	module.Unavailable = !strings.Contains(available, "/"+name+".ko")
	return module
}

// isModule follows modprobe, to which dashes and underscores are the same.
func isModule(word, name string) bool { return strings.ReplaceAll(word, "-", "_") == name }

func (r reader) moduleLoadedBy(name string) *facts.Setting {
	var last *facts.Setting
	for _, path := range append(r.FS.Layered(systemd.Dirs("modules-load.d")...), "/etc/modules") {
		data, _ := r.FS.Read(path)
		for number, line := range conf.Lines(data) {
			if isModule(strings.TrimSpace(line), name) {
				last = &facts.Setting{Name: name, Source: path, Line: number}
			}
		}
	}
	return last
}

func (r reader) moduleBlacklistedBy(name string) *facts.Setting {
	var last *facts.Setting
	for _, path := range r.FS.Layered(systemd.Dirs("modprobe.d")...) {
		data, _ := r.FS.Read(path)
		for number, line := range conf.Lines(data) {
			if fields := strings.Fields(line); blocksModule(fields, name) {
				last = &facts.Setting{Name: name, Value: strings.Join(fields, " "), Source: path, Line: number}
			}
		}
	}
	return last
}

// blocksModule also knows "install NAME /bin/true", with which hardening guides disable a module.
func blocksModule(fields []string, name string) bool {
	if len(fields) < 2 || !isModule(fields[1], name) {
		return false
	}
	if len(fields) == 3 && fields[0] == "install" {
		return strings.HasSuffix(fields[2], "true") || strings.HasSuffix(fields[2], "false")
	}
	return fields[0] == "blacklist"
}
