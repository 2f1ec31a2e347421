package host

import (
	"bytes"
	"fmt"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// maxHostNames is above the length of the lists that block advertising through /etc/hosts.
const maxHostNames = 500_000

// resolver reads how the machine looks up names.
func (r reader) resolver() facts.Resolver {
	resolvConf := rootfs.ResolvConf(r.FS, "/etc/resolv.conf")
	return facts.Resolver{
		ResolvConf: resolvConf,
		Owner:      r.resolvConfOwner(resolvConf.File),
		Hosts:      r.hosts(),
		HostsOwner: r.hostsOwner(),
		Upstream:   rootfs.ResolvConf(r.FS, "/run/systemd/resolve/resolv.conf"),
	}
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
		return "systemd-resolved"
	case strings.Contains(marks, "NetworkManager"):
		return "NetworkManager"
	case strings.Contains(marks, "resolvconf"):
		return "resolvconf"
	}
	return ""
}
