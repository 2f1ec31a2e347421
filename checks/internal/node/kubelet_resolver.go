package node

import (
	"slices"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/pods"
)

func KubeletResolvConf() check.Check {
	return check.Check{
		ID: checkid.KubeletResolvConf, Title: "Pods are given a usable resolver", Needs: check.NeedsInitialized, Run: judgePodResolver,
		Description: `The kubelet builds each pod's resolv.conf from the file that resolvConf names. If that is missing, no pod starts. If it
			names a loopback server, CoreDNS asks itself and stops; if it names none, CoreDNS stops too.`,
		Method:    `That file, CoreDNS's forward line, and CoreDNS's last words. 127.0.0.53 in /etc/resolv.conf is fine as long as the kubelet uses another file.`,
		ManualFix: `Point resolvConf at a file with real servers, restart the kubelet and delete the CoreDNS pods. Do not remove CoreDNS's loop plugin: that only hides the loop.`,
	}
}

func realServers(file facts.ResolvConf) bool {
	return file.OK() && len(file.Nameservers) > 0 && !slices.ContainsFunc(file.Nameservers, func(s facts.Setting) bool { return check.AddrOf(s.Value).IsLoopback() })
}

func judgePodResolver(v *check.View) []finding.Finding {
	setting, file := v.KubeletSetting("resolvConf"), v.Node.Kubelet.PodResolver
	forward := v.Cluster.Setting(facts.CoreDNSConfig, "forward")
	crashing := slices.ContainsFunc(v.Diagnoses, func(c pods.Diagnosis) bool {
		return facts.IsCoreDNS(c.Pod) && slices.Contains(c.Nodes, v.Node.Name) && c.Reason == pods.Crash && (len(c.Evidence) < 2 || check.MentionsAny(check.DiagnosisMessage(c), "loop", "nameserver"))
	})
	var f finding.Finding
	switch {
	case !v.KnowsKubeletConfig() || setting.Value == "":
		return check.Single(check.Skip("", "The kubelet names no resolver file"))
	case file.State == facts.Denied:
		return check.Single(check.UnknownFile(file.Path, file.Outcome))
	case file.State == facts.Absent && (v.OutsideRoot(file.Path) || !v.Live() && file.Path == v.Node.Resolver.Path):
		return check.Single(check.Skip(file.Path, "The file is not below the root"))
	case !file.OK():
		f = check.Fail(file.Path, "The resolver file that the kubelet gives to pods %s", check.DescribeFileError(file.File)).WithEvidence(check.FileEvidence(file.File)).WithAliases(check.NoResolverFile)
	case realServers(file) || forward != "" && forward != "/etc/resolv.conf" && !crashing:
		return check.Single(check.Pass(file.Path, "Pods get the nameservers in %s", file.Path))
	case len(file.Nameservers) == 0 && file.Path == v.Node.Resolver.Path && !crashing:
		return check.Single(check.Skip(file.Path, "The machine's own resolver file names no nameserver"))
	case len(file.Nameservers) == 0:
		f = check.FailIf(crashing, file.Path, "Pods are given no nameserver, so CoreDNS cannot start here").WithEvidence(check.NoNameserver(file)...)
	default:
		loop := file.Nameservers[slices.IndexFunc(file.Nameservers, func(s facts.Setting) bool { return check.AddrOf(s.Value).IsLoopback() })]
		f = check.FailIf(crashing, file.Path, "Pods are given a loopback nameserver, so CoreDNS asks itself").SettingEvidencef(loop, "nameserver %s", loop.Value)
	}
	f = f.SettingEvidencef(setting, "resolvConf: %s", setting.Value).WithEvidence(v.Misspelled("resolvConf")...)
	for _, other := range []facts.ResolvConf{v.Node.Resolver.Upstream, v.Node.Resolver.ResolvConf} {
		if realServers(other) && other.Path != file.Path {
			fix := remedy.Repair("Give pods the nameservers in "+other.Path, remedy.SetKubelet{Key: "resolvConf", Flag: "resolv-conf", Value: other.Path})
			if crashing {
				fix.Actions = append(fix.Actions, remedy.RecreatePods{App: "kube-dns"})
			}
			return check.Single(f.Advise("Set resolvConf: %s, and restart the kubelet.", other.Path).WithFix(fix))
		}
	}
	if file.Path == v.Node.Resolver.Path {
		f = f.Because(finding.Any(checkid.DNSResolver))
	}
	return check.Single(f.Advise("Name a nameserver of your network.").WithFix(check.SetNameserver()))
}
