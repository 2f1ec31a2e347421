package checks

import (
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/remedy"
	"kdoctor/internal/stuck"
)

// noResolverFile is the alias of the finding with which no pod can start at all.
const noResolverFile = "no resolver file"

func kubeletResolvConf() Check {
	return Check{
		ID: checkid.KubeletResolvConf, Title: "Pods are given a usable resolver", needs: joined, run: judgePodResolver,
		Means: `The kubelet builds each pod's resolv.conf from the file that resolvConf names. If that is missing, no pod starts. If it
			names a loopback server, CoreDNS asks itself and stops; if it names none, CoreDNS stops too.`,
		Proof:  `That file, CoreDNS's forward line, and CoreDNS's last words. 127.0.0.53 in /etc/resolv.conf is fine as long as the kubelet uses another file.`,
		ByHand: `Point resolvConf at a file with real servers, restart the kubelet and delete the CoreDNS pods. Do not remove CoreDNS's loop plugin: that only hides the loop.`,
	}
}

func realServers(file facts.ResolvConf) bool {
	return file.OK() && len(file.Nameservers) > 0 && !slices.ContainsFunc(file.Nameservers, func(s facts.Setting) bool { return addrOf(s.Value).IsLoopback() })
}

func judgePodResolver(v *view) []finding.Finding {
	setting, file := v.kubelet("resolvConf"), v.Node.Kubelet.PodResolver
	forward := v.Cluster.Setting(facts.CoreDNSConfig, "forward")
	crashing := slices.ContainsFunc(v.cases, func(c stuck.Case) bool {
		return facts.IsCoreDNS(c.Pod) && slices.Contains(c.Nodes, v.Node.Name) && c.Reason == stuck.Crash && (len(c.Evidence) < 2 || mentionsAny(said(c), "loop", "nameserver"))
	})
	var f finding.Finding
	switch {
	case !v.knowsKubeletConfig() || setting.Value == "":
		return one(skip("", "The kubelet names no resolver file"))
	case file.State == facts.Denied:
		return one(unread(file.Path, file.Outcome))
	case file.State == facts.Absent && (v.notCopied(file.Path) || !v.Live() && file.Path == v.Node.Resolver.Path):
		return one(skip(file.Path, "The file is not below the root"))
	case !file.OK():
		f = fail(file.Path, "The resolver file that the kubelet gives to pods %s", state(file.File)).With(problem(file.File)).Concerning(noResolverFile)
	case realServers(file) || forward != "" && forward != "/etc/resolv.conf" && !crashing:
		return one(pass(file.Path, "Pods get the nameservers in %s", file.Path))
	case len(file.Nameservers) == 0 && file.Path == v.Node.Resolver.Path && !crashing:
		return one(skip(file.Path, "The machine's own resolver file names no nameserver"))
	case len(file.Nameservers) == 0:
		f = failIf(crashing, file.Path, "Pods are given no nameserver, so CoreDNS cannot start here").With(noNameserver(file)...)
	default:
		loop := file.Nameservers[slices.IndexFunc(file.Nameservers, func(s facts.Setting) bool { return addrOf(s.Value).IsLoopback() })]
		f = failIf(crashing, file.Path, "Pods are given a loopback nameserver, so CoreDNS asks itself").At(loop, "nameserver %s", loop.Value)
	}
	f = f.At(setting, "resolvConf: %s", setting.Value).With(v.misspelt("resolvConf")...)
	for _, other := range []facts.ResolvConf{v.Node.Resolver.Upstream, v.Node.Resolver.ResolvConf} {
		if realServers(other) && other.Path != file.Path {
			fix := remedy.Repair("Give pods the nameservers in "+other.Path, remedy.SetKubelet{Key: "resolvConf", Flag: "resolv-conf", Value: other.Path})
			if crashing {
				fix.Actions = append(fix.Actions, remedy.RecreatePods{App: "kube-dns"})
			}
			return one(f.Advise("Set resolvConf: %s, and restart the kubelet.", other.Path).Mend(fix))
		}
	}
	if file.Path == v.Node.Resolver.Path {
		f = f.Because(finding.Any(checkid.DNSResolver))
	}
	return one(f.Advise("Name a nameserver of your network.").Mend(setNameserver()))
}
