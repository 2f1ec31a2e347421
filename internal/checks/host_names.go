package checks

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
)

func hostName() Check {
	return Check{
		ID: checkid.HostHostname, Title: "The host name can be a node's name", run: judgeHostname,
		Means:  `A node's name must be a DNS name and unique in its cluster. With an underscore, say, it never registers.`,
		Proof:  `The host name, or the override, against the API's rule for names.`,
		ByHand: `hostnamectl set-hostname NAME, or give kubeadm --node-name.`,
	}
}

func judgeHostname(v *view) []finding.Finding {
	switch name := v.Node.Name; {
	case name == "":
		return one(skip("", "The host name is not known"))
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return one(fail(name, "%q is not a valid name for a node", name).See("the host name", "may hold only letters, digits, dashes and dots").
			Advise("Rename the machine with hostnamectl, or give kubeadm --node-name."))
	case strings.HasPrefix(name, "localhost") && !v.Node.Initialized():
		return one(warn(name, "The node would be named %s, as other machines may be", name).Advise("Name the machine with hostnamectl before it joins."))
	}
	return one(pass(v.Node.Name, "The node's name is %s", v.Node.Name))
}

func hostLocalhost() Check {
	return Check{
		ID: checkid.HostLocalhost, Title: "localhost is this machine", run: judgeLocalhost,
		Means:  `Older kubeadm releases, etcd and many add-ons dial localhost. Without an entry that name goes to DNS, and fails or leads elsewhere.`,
		Proof:  `The entries for localhost in /etc/hosts.`,
		ByHand: `Add the line "127.0.0.1 localhost" to /etc/hosts.`,
	}
}

func judgeLocalhost(v *view) []finding.Finding {
	hosts := v.Node.Resolver.Hosts
	if hosts.State == facts.Denied {
		return one(unread("/etc/hosts", hosts.Outcome))
	} else if !v.Live() && !hosts.Exists() {
		return one(skip("/etc/hosts", "There is no /etc/hosts below the root"))
	} else if hosts.Exists() && !hosts.OK() {
		return one(warn("/etc/hosts", "/etc/hosts cannot be read").See("/etc/hosts", "%s", hosts.Error).Advise("Make it a file that holds \"127.0.0.1 localhost\"."))
	}
	for _, entry := range hosts.Value {
		if entry.Name == "localhost" && addrOf(entry.Value).IsLoopback() {
			return one(pass("/etc/hosts", "localhost is %s", entry.Value))
		}
	}
	const kubeadmDialsAddress = 31 // it asked localhost for the kubelet's health until then
	broken := !v.Node.Initialized() && v.minor() > 0 && v.minor() < kubeadmDialsAddress && v.Node.Resolver.Owner != "systemd-resolved"
	if entry, ok := hosts.Value.Get("localhost"); ok {
		return one(failIf(broken, "/etc/hosts", "localhost leads to another machine").At(entry, "%s localhost", entry.Value).Advise("Make it 127.0.0.1."))
	}
	return one(failIf(broken, "/etc/hosts", "/etc/hosts has no entry for localhost").See("/etc/hosts", "no line names localhost").
		Advise("Add \"127.0.0.1 localhost\".").Mend(remedy.Repair("Add localhost to /etc/hosts", remedy.AddLocalhost{})))
}
