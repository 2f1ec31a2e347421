package remediate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/safefile"
)

const procpsFile = "/etc/sysctl.conf"

func appending(lines ...string) func([]byte) ([]byte, error) {
	return func(data []byte) ([]byte, error) {
		for _, line := range lines {
			if !slices.Contains(strings.Split(strings.ReplaceAll(string(data), "\r", ""), "\n"), line) {
				data = conf.AppendLines(data, line)
			}
		}
		return data, nil
	}
}

// winningSysctlFile names a file of kdoctor's own that sorts after every other.
func winningSysctlFile(files []string) string {
	const suffix = "-kdoctor.conf"
	name := "99-zz" + suffix
	for _, path := range files {
		other := filepath.Base(path)
		for prefix := "zz"; other > name; prefix += "z" {
			if name = prefix + suffix; len(prefix) > len(other) { // it has a character beyond z
				name = other + suffix
			}
		}
	}
	return "/etc/sysctl.d/" + name
}

func (p *planner) setSysctl(key, value string) error {
	sysctl := p.node.Kernel.Sysctls[key]
	if sysctl.Live.Value != value {
		p.add(editing, &sysctlWrite{Key: key, Before: sysctl.Live.Value, After: value})
	}
	// sysctl --system applies /etc/sysctl.conf last, so nothing can override its lines.
	for _, line := range sysctl.Reload {
		if line.Source == procpsFile && line.Value != value {
			if err := p.edit(procpsFile, func(data []byte) ([]byte, error) { return conf.SetSysctlLine(data, line.Line, value), nil }); err != nil {
				return err
			}
		}
	}
	own := winningSysctlFile(p.node.Kernel.SysctlFiles)
	if len(sysctl.Boot) > 0 {
		last := sysctl.Boot[len(sysctl.Boot)-1]
		if last.Value == value || last.Source == procpsFile {
			return nil
		} else if last.Source != own {
			p.note("%s overrides %s:%d, which is left as it is.", own, last.Source, last.Line)
		}
	}
	return p.edit(own, func(data []byte) ([]byte, error) {
		if line, ok := conf.Sysctls(own, data).Get(key); ok {
			return conf.SetSysctlLine(data, line.Line, value), nil
		}
		return appending("# Kubernetes needs these. Written by kdoctor.", key+" = "+value)(data)
	})
}

func (p *planner) loadModule(name string) error {
	module := p.node.Kernel.Netfilter
	if !module.Present.Value {
		p.add(preparing, &command{Do: []string{"modprobe", name}, Undo: []string{"modprobe", "-r", name}, Loose: true})
	}
	if module.LoadedBy != nil {
		return nil
	}
	return p.edit("/etc/modules-load.d/kdoctor.conf", appending("# Kubernetes needs this. Written by kdoctor.", name))
}

func (p *planner) disableSwap() error {
	for _, area := range p.node.Machine.Swap.Value {
		p.add(editing, &command{Do: []string{"swapoff", area.Device}, Undo: []string{"swapon", area.Device},
			Check: []string{"sh", "-c", `! swapon --show=NAME --noheadings | grep -qxF "$0"`, area.Device}})
		if len(p.node.Machine.SwapAtBoot) == 0 && strings.HasPrefix(area.Device, "/dev/") && !strings.Contains(area.Device, "zram") {
			// Nothing names it, so systemd may have found it by its partition type.
			if err := p.edit("/etc/fstab", func(data []byte) ([]byte, error) {
				if strings.Contains(string(data), area.Device) {
					return data, nil
				}
				return conf.AppendLines(data, area.Device+" none swap noauto 0 0"), nil
			}); err != nil {
				return err
			}
		}
	}
	for _, source := range p.node.Machine.SwapAtBoot {
		var err error
		switch source.Kind {
		case facts.SwapFstab:
			err = p.edit(source.Source, func(data []byte) ([]byte, error) { return conf.DisableFstabSwap(data), nil })
		case facts.SwapUnit: // the link that enables it
			err = p.replace(source.Source, "", nil)
		default:
			err = p.replace("/etc/systemd/system/"+source.Value, "", &safefile.Content{Link: os.DevNull})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) addLocalhost() error { return p.edit("/etc/hosts", appending("127.0.0.1 localhost")) }

func (p *planner) setNameserver(ctx context.Context) error {
	server, resolver := p.request.Nameserver, p.node.Resolver
	name := "localhost"
	if len(p.node.Registries) > 0 {
		name, _, _ = strings.Cut(p.node.Registries[0].Host, ":")
	}
	brief, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	if answer, _ := p.options.Dialer().DNS(brief, server, name); answer.NoAnswer() && answer.Result != facts.NoSuchHost && !p.request.Force {
		return fmt.Errorf("nameserver %s does not answer (%s); --force sets it anyway", server, answer.Detail)
	}
	switch resolver.Owner {
	case "systemd-resolved":
		p.note("systemd-resolved owns %s, so the server goes into its configuration.", resolver.Path)
		p.add(restartingRuntime, &unitRestart{Unit: "systemd-resolved.service"})
		return p.edit("/etc/systemd/resolved.conf.d/kdoctor.conf", func([]byte) ([]byte, error) { return []byte("[Resolve]\nDNS=" + server + "\n"), nil })
	case "NetworkManager":
		p.note("NetworkManager owns %s, so the server goes into its configuration, where it overrides those of each connection.", resolver.Path)
		reload := []string{"systemctl", "reload", "NetworkManager.service"}
		p.add(restartingRuntime, &command{Do: reload, Undo: reload})
		return p.edit("/etc/NetworkManager/conf.d/kdoctor-dns.conf", func([]byte) ([]byte, error) { return []byte("[global-dns-domain-*]\nservers=" + server + "\n"), nil })
	case "resolvconf":
		return errors.New("resolvconf writes " + resolver.Path + ", so an edit would not last: add dns-nameservers to the interface's configuration")
	}
	if len(resolver.Nameservers) > 0 && resolver.Nameservers[0].Value == server {
		return nil
	}
	return p.edit(resolver.Path, func(data []byte) ([]byte, error) {
		// The kubelet refuses a nameserver line without an address.
		for _, line := range slices.Concat(resolver.Malformed, resolver.Nameservers) {
			if addr, _ := netip.ParseAddr(line.Value); line.Value == "" || line.Value == server || addr.IsLoopback() && p.isDead(line.Value) {
				data = conf.EditLine(data, line.Line, func(text string) string { return "# " + text })
			}
		}
		if len(resolver.Nameservers) == 0 {
			return conf.AppendLines(data, "nameserver "+server), nil
		}
		return conf.InsertLines(data, resolver.Nameservers[0].Line-1, "nameserver "+server), nil
	})
}

func (p *planner) isDead(server string) bool {
	return !slices.ContainsFunc(p.node.Resolver.Answers, func(a facts.DNSAnswer) bool { return a.Target == server && !a.Failed() })
}

func (p *planner) allow(a remedy.Allow) error {
	port := strconv.Itoa(a.Port)
	manager := p.node.Firewall.Value.Manager
	switch {
	case manager == "firewalld" && (a.Chain.Table == "firewalld" || a.Chain.Backend == "iptables"):
		zone, what := []string{}, "port="+port+"/"+a.Protocol
		if a.Port == 0 {
			zone, what = []string{"--zone=trusted"}, "source="+a.Source
		}
		for _, start := range [][]string{{"firewall-cmd"}, {"firewall-cmd", "--permanent"}} {
			with := func(verb string) []string { return slices.Concat(start, zone, []string{verb + what}) }
			p.add(editing, &command{Do: with("--add-"), Undo: with("--remove-"), Check: with("--query-")})
		}
	case manager == "ufw" && a.Chain.Backend == "iptables" && a.Port > 0:
		p.add(editing, &command{Do: []string{"ufw", "allow", port + "/" + a.Protocol}, Undo: []string{"ufw", "delete", "allow", port + "/" + a.Protocol}})
	case manager == "ufw" && a.Chain.Backend == "iptables":
		for _, way := range []string{"from", "to"} {
			p.add(editing, &command{Do: []string{"ufw", "route", "allow", way, a.Source}, Undo: []string{"ufw", "route", "delete", "allow", way, a.Source}})
		}
	default:
		p.allowByRule(a, port)
	}
	if a.Port > 0 {
		p.note("The ports are opened to every source. Narrow that if this machine faces the internet.")
	}
	return nil
}

func (p *planner) allowByRule(a remedy.Allow, port string) {
	p.note("These rules are lost at the next boot. Add them to the file that your firewall is loaded from.")
	nft, iptables := []string{a.Protocol + " dport " + port}, [][]string{{"-p", a.Protocol, "--dport", port}}
	if a.Port == 0 {
		nft, iptables = []string{"ip saddr " + a.Source, "ip daddr " + a.Source}, [][]string{{"-s", a.Source}, {"-d", a.Source}}
	}
	for i := range nft {
		if a.Chain.Backend == "nft" {
			p.add(editing, &nftRule{Chain: []string{a.Chain.Family, a.Chain.Table, a.Chain.Name}, Rule: nft[i] + " accept"})
			continue
		}
		with := func(verb string) []string {
			return slices.Concat([]string{"iptables", "-w", verb, a.Chain.Name}, iptables[i], []string{"-m", "comment", "--comment", "kdoctor", "-j", "ACCEPT"})
		}
		p.add(editing, &command{Do: with("-I"), Undo: with("-D"), Check: with("-C")})
	}
}

func (p *planner) enableUnit(unit facts.Unit) error {
	if unit.Masked() || unit.Enabled == "disabled" || unit.Enabled == "enabled-runtime" {
		p.add(enabling, &unitEnabling{Unit: unit.Name, Before: cmp.Or(unit.Enabled, "masked")})
	}
	return nil
}

func (p *planner) restartUnit(name string) error {
	unit, when := p.node.Runtime.Unit, restartingRuntime
	if name == "kubelet.service" {
		unit, when = p.node.Kubelet.Unit, restartingKubelet
	}
	if !unit.OK() {
		return fmt.Errorf("%s cannot be restarted: %s", name, cmp.Or(unit.Error, "systemd did not answer"))
	}
	p.add(when, &unitRestart{Unit: name, WasStopped: unit.Value.Active == "inactive"})
	return nil
}

// reload restarts a unit for a change to its files. One that somebody has stopped stays so.
func (p *planner) reload(unit facts.Fact[facts.Unit], name string) error {
	if unit.OK() && (unit.Value.Active == "inactive" || unit.Value.Masked()) {
		return nil
	}
	return p.restartUnit(name)
}

func (p *planner) moveAside(path string) error {
	pod := ""
	for _, manifest := range p.node.Manifests {
		if manifest.Path == path && !manifest.Shadowed {
			pod = manifest.Component
			p.note("The kubelet then starts %s from the remaining file, which may hold edits that have never run.", pod)
		}
	}
	return p.replace(path, pod, nil)
}
