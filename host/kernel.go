package host

import (
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/systemd"
)

const netfilter = "br_netfilter"

// Kernel reads the sysctls and modules that Kubernetes needs, now and at boot.
func (r Reader) Kernel() facts.Kernel {
	kernel := facts.Kernel{Sysctls: map[string]facts.Sysctl{}, Netfilter: r.module(netfilter, "/proc/sys/net/bridge/bridge-nf-call-iptables")}
	kernel.SysctlFiles = r.FS.Layered(systemd.Dirs("sysctl.d")...)
	var boot facts.Settings
	batch := r.FS.Batch(1)
	for _, path := range kernel.SysctlFiles {
		data, file := batch.Read(path)
		if !file.OK() && file.Mode.IsRegular() && file.Size > 0 {
			kernel.Unread = append(kernel.Unread, file)
		}
		if strings.HasSuffix(file.Link, "/sysctl.conf") {
			path = "/etc/sysctl.conf"
		}
		boot = append(boot, conf.Sysctls(path, data)...)
	}
	data, _ := batch.Read("/etc/sysctl.conf")
	reload := slices.Concat(boot, conf.Sysctls("/etc/sysctl.conf", data))
	for key, aliases := range map[string][]string{
		"net.bridge.bridge-nf-call-iptables": nil, "net.bridge.bridge-nf-call-ip6tables": nil,
		"net.ipv4.ip_forward": {"net.ipv4.conf.all.forwarding"}, "net.ipv6.conf.all.forwarding": nil,
		"vm.overcommit_memory": nil, "vm.panic_on_oom": nil, "kernel.panic": nil, "kernel.panic_on_oops": nil,
		"kernel.keys.root_maxkeys": nil, "kernel.keys.root_maxbytes": nil,
	} {
		sysctl := facts.Sysctl{Boot: conf.SysctlAssignments(boot, key, aliases...), Reload: conf.SysctlAssignments(reload, key, aliases...)}
		if r.Live() {
			value, file := r.FS.Read(proc.SysctlPath(key))
			sysctl.Live = facts.Fact[string]{Outcome: file.Outcome, Value: strings.TrimSpace(string(value))}
		}
		kernel.Sysctls[key] = sysctl
	}
	return kernel
}

// module tests for the feature itself, since a built-in module is not in /proc/modules.
func (r Reader) module(name, feature string) facts.Module {
	var module facts.Module
	same := func(word string) bool { return strings.ReplaceAll(word, "-", "_") == name }
	for _, path := range append(r.FS.Layered(systemd.Dirs("modules-load.d")...), "/etc/modules") {
		data, _ := r.FS.Read(path)
		for number, line := range conf.Lines(data) {
			if same(strings.TrimSpace(line)) {
				module.LoadedBy = &facts.Setting{Name: name, Source: path, Line: number}
			}
		}
	}
	for _, path := range r.FS.Layered(systemd.Dirs("modprobe.d")...) {
		data, _ := r.FS.Read(path)
		for number, line := range conf.Lines(data) {
			fields := strings.Fields(line)
			disarmed := len(fields) == 3 && fields[0] == "install" && (strings.HasSuffix(fields[2], "true") || strings.HasSuffix(fields[2], "false"))
			if len(fields) > 1 && same(fields[1]) && (fields[0] == "blacklist" || disarmed) {
				module.Blacklisted = &facts.Setting{Name: name, Value: strings.Join(fields, " "), Source: path, Line: number}
			}
		}
	}
	if !r.Live() {
		for _, list := range r.FS.Glob("/lib/modules/*/modules.builtin") {
			module.BuiltIn = strings.Contains(r.FS.Text(list), "/"+name+".ko")
		}
		return module
	}
	module.Present = facts.Known(r.FS.Stat(feature).Exists())
	if module.Present.Value {
		module.BuiltIn = !r.FS.Stat("/sys/module/" + name + "/initstate").Exists()
	} else {
		known := r.FS.Text("/lib/modules/" + r.FS.Text("/proc/sys/kernel/osrelease") + "/modules.dep")
		module.Unavailable = !strings.Contains(known, "/"+name+".ko")
	}
	return module
}
