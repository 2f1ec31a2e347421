package host

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

const resolvConfPath = "/etc/resolv.conf"

// maxHostNames is above the length of the lists that block advertising through /etc/hosts.
const maxHostNames = 500_000

// resolver reads how the machine looks up names.
func (r reader) resolver() facts.Resolver {
	resolvConf := rootfs.ResolvConf(r.FS, resolvConfPath)
	owner := r.resolvConfOwner(resolvConf.File)
	return facts.Resolver{
		ResolvConf: resolvConf,
		Owner:      owner,
		Hosts:      r.hosts(),
		HostsOwner: r.hostsOwner(),
		Upstream:   r.upstream(resolvConf, owner),
	}
}

// upstream reads the servers behind a cache on a loopback address: systemd-resolved, or NetworkManager's dnsmasq.
func (r reader) upstream(resolvConf facts.ResolvConf, owner string) facts.ResolvConf {
	usesCache := slices.ContainsFunc(resolvConf.Nameservers, func(server facts.Setting) bool {
		addr, _ := netip.ParseAddr(server.Value)
		return addr.IsLoopback()
	})
	resolved := rootfs.ResolvConf(r.FS, "/run/systemd/resolve/resolv.conf")
	if owner == facts.NetworkManager && usesCache && len(resolved.Nameservers) == 0 {
		return rootfs.ResolvConf(r.FS, "/run/NetworkManager/no-stub-resolv.conf")
	}
	return resolved
}

func (r reader) hosts() facts.Fact[facts.Settings] {
	data, file := r.FS.Read("/etc/hosts")
	// Counting separators bounds the memory before anything is parsed.
	if bytes.Count(data, []byte(" "))+bytes.Count(data, []byte("\t")) > maxHostNames {
		problem := fmt.Sprintf("has more than %d names", maxHostNames)
		return facts.Missing[facts.Settings](facts.Outcome{State: facts.Failed, Error: problem})
	}
	return facts.Fact[facts.Settings]{Outcome: file.Outcome, Value: conf.Hosts(file.Path, data)}
}

// hostsOwner goes by the comment that cloud-init's template has, which names its setting.
func (r reader) hostsOwner() string {
	if strings.Contains(r.FS.Text("/etc/hosts"), "manage_etc_hosts") {
		return "cloud-init"
	}
	return ""
}

// resolvConfOwner names the daemon that would overwrite an edit. Each leaves its name in the link's
// target or in the first line.
func (r reader) resolvConfOwner(file facts.File) string {
	header, _, _ := strings.Cut(r.FS.Text(file.Path), "\n")
	marks := file.Link + " " + header
	switch {
	case strings.Contains(file.Link, "systemd/resolve"):
		return facts.Resolved
	case strings.Contains(marks, "NetworkManager"):
		return facts.NetworkManager
	case strings.Contains(marks, "resolvconf"):
		return "resolvconf"
	}
	return ""
}
