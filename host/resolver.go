package host

import (
	"bytes"
	"fmt"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// Resolver reads how the machine looks up names.
func (r Reader) Resolver() facts.Resolver {
	resolver := facts.Resolver{ResolvConf: rootfs.ResolvConf(r.FS, "/etc/resolv.conf"), Upstream: rootfs.ResolvConf(r.FS, "/run/systemd/resolve/resolv.conf")}
	data, hosts := r.FS.Read("/etc/hosts")
	const mostNames = 500_000 // lists that block advertising are this long
	if bytes.Count(data, []byte(" "))+bytes.Count(data, []byte("\t")) > mostNames {
		data, hosts.Outcome = nil, facts.Outcome{State: facts.Failed, Error: fmt.Sprintf("holds more than %d names", mostNames)}
	}
	resolver.Hosts = facts.Fact[facts.Settings]{Outcome: hosts.Outcome, Value: conf.Hosts(hosts.Path, data)}
	header, _, _ := strings.Cut(r.FS.Text(resolver.Path), "\n")
	switch marks := resolver.Link + " " + header; {
	case strings.Contains(resolver.Link, "systemd/resolve"):
		resolver.Owner = "systemd-resolved"
	case strings.Contains(marks, "NetworkManager"):
		resolver.Owner = "NetworkManager"
	case strings.Contains(marks, "resolvconf"):
		resolver.Owner = "resolvconf"
	}
	return resolver
}
