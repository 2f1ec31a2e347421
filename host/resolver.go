package host

import (
	"bytes"
	"fmt"
	"strings"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
)

// ResolvConf reads a resolver file.
func (r Reader) ResolvConf(path string) facts.ResolvConf {
	data, file := r.FS.Batch(1).Read(path)
	resolv := facts.ResolvConf{File: file}
	resolv.Nameservers, resolv.Malformed = conf.Nameservers(path, data)
	return resolv
}

// Resolver reads how the machine looks up names.
func (r Reader) Resolver() facts.Resolver {
	resolver := facts.Resolver{ResolvConf: r.ResolvConf("/etc/resolv.conf"), Upstream: r.ResolvConf("/run/systemd/resolve/resolv.conf")}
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
