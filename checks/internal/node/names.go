package node

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

func HostName() check.Check {
	return check.Check{
		ID: checkid.HostHostname, Title: "The host name can be a node's name", Run: judgeHostname,
		Description: `A node's name must be a DNS name and unique in its cluster. With an underscore, say, it never registers.`,
		Method:      `The host name, or the override, against the API's rule for names.`,
		ManualFix:   `hostnamectl set-hostname NAME, or give kubeadm --node-name.`,
	}
}

func judgeHostname(v *check.View) []finding.Finding {
	switch name := v.Node.Name; {
	case name == "":
		return check.Single(check.Skip("", "The host name is not known"))
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return check.Single(check.Fail(name, "%q is not a valid name for a node", name).Evidencef("the host name", "may hold only letters, digits, dashes and dots").
			Advise("Rename the machine with hostnamectl, or give kubeadm --node-name."))
	case strings.HasPrefix(name, "localhost") && !v.Node.Initialized():
		return check.Single(check.Warn(name, "The node would be named %s, as other machines may be", name).Advise("Name the machine with hostnamectl before it joins."))
	}
	return check.Single(check.Pass(v.Node.Name, "The node's name is %s", v.Node.Name))
}

func HostLocalhost() check.Check {
	return check.Check{
		ID: checkid.HostLocalhost, Title: "localhost is this machine", Run: judgeLocalhost,
		Description: `Older kubeadm releases, etcd and many add-ons dial localhost. Without an entry that name goes to DNS, and fails or leads elsewhere.`,
		Method:      `The entries for localhost in /etc/hosts.`,
		ManualFix:   `Add the line "127.0.0.1 localhost" to /etc/hosts.`,
	}
}

func judgeLocalhost(v *check.View) []finding.Finding {
	hosts := v.Node.Resolver.Hosts
	if hosts.State == facts.Denied {
		return check.Single(check.UnknownFile("/etc/hosts", hosts.Outcome))
	} else if !v.Live() && !hosts.Exists() {
		return check.Single(check.Skip("/etc/hosts", "There is no /etc/hosts below the root"))
	} else if hosts.Exists() && !hosts.OK() {
		return check.Single(check.Warn("/etc/hosts", "/etc/hosts cannot be read").Evidencef("/etc/hosts", "%s", hosts.Error).Advise("Make it a file that holds \"127.0.0.1 localhost\"."))
	}
	for _, entry := range hosts.Value {
		if entry.Name == "localhost" && check.AddrOf(entry.Value).IsLoopback() {
			return check.Single(check.Pass("/etc/hosts", "localhost is %s", entry.Value))
		}
	}
	const kubeadmDialsAddress = 31 // it asked localhost for the kubelet's health until then
	broken := !v.Node.Initialized() && v.Minor() > 0 && v.Minor() < kubeadmDialsAddress && v.Node.Resolver.Owner != "systemd-resolved"
	if entry, ok := hosts.Value.Get("localhost"); ok {
		return check.Single(check.FailIf(broken, "/etc/hosts", "localhost leads to another machine").SettingEvidencef(entry, "%s localhost", entry.Value).Advise("Make it 127.0.0.1."))
	}
	return check.Single(check.FailIf(broken, "/etc/hosts", "/etc/hosts has no entry for localhost").Evidencef("/etc/hosts", "no line names localhost").
		Advise("Add \"127.0.0.1 localhost\".").WithFix(remedy.Repair("Add localhost to /etc/hosts", remedy.AddLocalhost{})))
}
