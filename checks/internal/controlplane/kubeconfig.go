package controlplane

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/release"
)

// overKubeconfigs judges the kubeconfigs in effect that could be parsed, grouped by a key.
func overKubeconfigs(v *check.View, key func(facts.Kubeconfig) string, judge func(string, []facts.Kubeconfig) finding.Finding) []finding.Finding {
	var findings []finding.Finding
	usable := check.Filter(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.OK() && k.Client != facts.LoginUser })
	var keys []string
	for _, k := range usable {
		keys = append(keys, key(k))
	}
	for _, each := range check.Distinct(keys) {
		group := check.Filter(usable, func(k facts.Kubeconfig) bool { return key(k) == each })
		f := judge(each, group)
		broken := slices.ContainsFunc(group, func(k facts.Kubeconfig) bool {
			return !startedBefore(v, k.Client, k.File) && isCriticalClient(v, k.Client)
		})
		if f.Status == finding.Fail && !broken {
			f.Status, f.Advice = finding.Warn, strings.TrimSpace(f.Advice+" Nothing fails on it yet.")
		}
		for _, k := range group {
			f = f.WithAliases(k.Client, k.Path)
		}
		findings = append(findings, f)
	}
	if len(findings) == 0 {
		return v.WithoutPKI()
	}
	return findings
}

// isCriticalClient reports whether the cluster needs a consumer to work.
func isCriticalClient(v *check.View, consumer string) bool {
	if manifest := v.Node.Manifest(consumer); manifest != nil {
		return isCritical(*manifest)
	}
	return consumer == facts.KubeletName || consumer == facts.Admin && v.Node.Role == facts.RoleControlPlane
}

// howFound is the evidence of why a consumer uses this file and no other.
func howFound(v *check.View, consumer string) []finding.Evidence {
	component := v.Node.Component(consumer)
	if component == nil || component.Config == nil {
		return nil
	}
	f := finding.Finding{}.SettingEvidencef(component.Config.Setting, "--config is set, so --kubeconfig is ignored")
	if component.Kubeconfig != nil {
		f = f.SettingEvidencef(component.Kubeconfig.Setting, "clientConnection.kubeconfig: %s", component.Kubeconfig.Value)
	}
	return f.Evidence
}

func KubeconfigFile() check.Check {
	return check.Check{
		ID: checkid.KubeconfigFile, Title: "Each component has a kubeconfig that parses", Needs: check.NeedsInitialized, Run: judgeKubeconfigFiles,
		Description: `The kubeconfig in effect is not always the obvious one: with --config the scheduler ignores --kubeconfig. kubeadm
			mounts these files so that a missing one is created empty.`,
		Method:    `Each component's flags and configuration are followed through its mounts to the host file, which is parsed as client-go does.`,
		ManualFix: `Move the broken file away, and run kubeadm init phase kubeconfig NAME with the cluster's configuration.`,
	}
}

func judgeKubeconfigFiles(v *check.View) []finding.Finding {
	var findings []finding.Finding
	for _, component := range v.Node.Components {
		f := check.Fail(component.Name, "%s is given no kubeconfig", check.CapitalizedName(component.Name)).Because(finding.About(component.Name, checkid.ManifestDuplicate, checkid.ManifestParse))
		switch config := component.Config; {
		case config != nil && component.ConfigOutcome.Exists() && !component.ConfigOutcome.OK():
			file := config.Host
			file.Outcome = component.ConfigOutcome
			findings = append(findings, check.FailIf(!startedBefore(v, component.Name, file), file.Path, "The scheduler's configuration %s", check.DescribeFileError(file)).WithEvidence(check.FileEvidence(file)).
				SettingEvidencef(config.Setting, "--config=%s", config.Value).WithAliases(component.Name).Advise("Correct it, then restart the scheduler."))
		case component.Kubeconfig != nil || component.Name != facts.Scheduler && component.Name != facts.ControllerManager || v.Node.Flag(component.Name, "master") != "":
		case config == nil:
			findings = append(findings, f.Evidencef(v.Node.Manifest(component.Name).Path, "has no --kubeconfig").Advise("Add the flag."))
		case component.ConfigOutcome.OK():
			findings = append(findings, f.WithEvidence(howFound(v, component.Name)...).Evidencef(config.Host.Path, "has no clientConnection.kubeconfig").
				Advise("Add clientConnection.kubeconfig: %s/scheduler.conf to that file, and restart the scheduler.", facts.KubernetesDir))
		}
	}
	for _, k := range v.Node.Kubeconfigs {
		switch {
		case k.OK() || k.Client == facts.LoginUser:
		case k.State == facts.Denied:
			findings = append(findings, check.UnknownFile(k.Path, k.Outcome))
		default:
			name := strings.TrimSuffix(filepath.Base(k.Path), ".conf")
			advice := "Correct it, or move it away and run: kubeadm init phase kubeconfig " + name + " --config YOUR-CONFIG"
			if v.Node.Role == facts.RoleWorker {
				advice = "Restore it. If kubeadm join never finished, run kubeadm reset on this worker and join again."
			} else if !slices.Contains([]string{"admin", "super-admin", "kubelet", "scheduler", "controller-manager"}, name) {
				advice = "Correct the path, or restore the file."
			}
			findings = append(findings, check.FailIf(isCriticalClient(v, k.Client) && !startedBefore(v, k.Client, k.File), k.Path, "%s %s", check.Pick(strings.HasSuffix(k.Client, facts.Admin), k.Path, "The kubeconfig of "+check.DisplayName(k.Client)), check.DescribeFileError(k.File)).
				WithEvidence(check.FileEvidence(k.File)).WithEvidence(howFound(v, k.Client)...).WithAliases(k.Client).Advise("%s", advice).
				Because(finding.About(k.Client, checkid.ManifestDuplicate), finding.About(check.HalfWay, checkid.InitPhases)))
		}
	}
	return check.OrDefault(findings, check.Pass("", "%s in effect", check.CountOf(len(check.Filter(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.OK() })), "kubeconfig")))
}

func KubeconfigServer() check.Check {
	return check.Check{
		ID: checkid.KubeconfigServer, Title: "Each kubeconfig's server answers under that name", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeServers,
		Description: `Different servers on one node are normal, with a load balancer or a local proxy. One that does not answer, or whose certificate is for another name, is not.`,
		Method: `A TLS connection with the kubeconfig's own CA and credentials. One connection stands for all files with the same server and CA
			whose client certificates are valid and of one issuer. If it fails, the other servers that the node knows are tried with the same.`,
		ManualFix: `Correct the server line, then restart the container or the kubelet. kubeadm keeps an existing file, so running its phase again changes nothing.`,
	}
}

func usersOf(group []facts.Kubeconfig) string {
	var names []string
	for _, k := range group {
		names = append(names, check.DisplayName(k.Client))
	}
	return strings.Replace(check.JoinNames(names), "the ", check.Pick(strings.HasPrefix(names[0], "the "), "The ", "the "), 1)
}

func judgeServers(v *check.View) []finding.Finding {
	wrong := func(p facts.Probe) bool {
		return p.NoAnswer() || p.Result == facts.WrongName || p.Result == facts.CertificateExpired
	}
	findings := overKubeconfigs(v, func(k facts.Kubeconfig) string { return check.Pick(wrong(k.Probe), k.Server.Value, "") }, func(server string, group []facts.Kubeconfig) finding.Finding { return deadServer(v, server, group) })
	var servers []string
	for _, k := range v.Node.Kubeconfigs {
		servers = append(servers, check.Pick(k.Probe.Result == facts.NotProbed || wrong(k.Probe), "", k.Server.Value))
	}
	if servers = check.Distinct(servers); len(servers) == 0 {
		return check.OrDefault(findings, check.Skip("", "No server was tried"))
	}
	return check.OrDefault(findings, check.Pass("", "The API server answers at %s", check.JoinNames(servers)))
}

func deadServer(v *check.View, server string, group []facts.Kubeconfig) finding.Finding {
	first := group[0]
	f := check.Fail(server, "The API server does not answer at %s", server).Advise("Check that machine, and the way to it. Run `sudo kdoctor check` there.")
	for i, k := range group {
		f = f.SettingEvidencef(k.Server, "%s: %s%s", check.Pick(k.Server.Name == "master", "--master", "server"), server, check.Pick(i == 0, " ("+k.Probe.Detail+")", "")).WithEvidence(howFound(v, k.Client)...)
	}
	host, port := check.HostOf(server), cmp.Or(check.ParseURL(server).Port(), "443")
	f = f.Because(finding.About(host, checkid.NetworkAddress, checkid.PKISANs), finding.About(server, checkid.APIEndpoint), finding.About(first.Client, checkid.ManifestDuplicate),
		finding.About(otherPort, checkid.ManifestFlags))
	if first.Probe.Result == facts.CertificateExpired {
		f.Summary = "The certificate of the API server at " + server + " is out of date"
		return f.Because(finding.Any(checkid.HostClock), finding.About(facts.APIServer, checkid.PKIExpiry, checkid.ComponentStale)).WithAliases(Elsewhere)
	}
	if entry, listed := v.Node.Resolver.Hosts.Value.Get(host); listed {
		f = f.SettingEvidencef(entry, "%s is %s", host, entry.Value)
	} else if first.Probe.Result == facts.NoSuchHost {
		f = f.Advise("Make %s resolve on this machine, through DNS or /etc/hosts.", host)
	}
	local := v.Node.LocalAPIServer()
	isOwn := server == local || local == "" && v.Node.Role == facts.RoleControlPlane ||
		local != "" && first.Probe.NoAnswer() && !slices.Contains(first.Alternatives, local) && check.ParseURL(local).Port() == port && v.Node.Network.Value.Has(check.AddrOf(server))
	if len(first.Alternatives) > 0 && !isOwn {
		f.Summary = usersOf(group) + check.Pick(len(group) == 1, " talks", " talk") + " to the wrong API server"
		fix := remedy.Repair("Point " + strings.Replace(usersOf(group), "The ", "the ", 1) + " at the server that answers")
		for _, k := range group {
			fix.Actions = append(fix.Actions, remedy.SetServer{Consumer: k.Client, Server: bestServer(v, k)})
		}
		// With a shared endpoint, which server is right for a kubelet or an administrator is policy.
		shared := controlPlaneEndpoint(v) != "" && check.HostOf(controlPlaneEndpoint(v)) == host || v.Node.Role == facts.RoleWorker && len(first.Alternatives) > 1
		return f.Evidencef(bestServer(v, first), "the API server answers here").Advise("Correct the server, then restart what uses the file.").WithFix(fix.OptInIf(shared))
	}
	if admin := v.Node.Kubeconfig(facts.Admin); isOwn || local != "" && (check.ParseURL(local).Port() == port || admin != nil && admin.Server.Value == server) {
		// An API server that was up a moment ago, or is up by now, is starting.
		return f.Because(check.NotRunning(facts.APIServer)).StartingIf(v.RecentByNodeClock(grace.APIServerListen, v.StartedAt(facts.APIServer)) && first.Probe.Result == facts.Refused)
	}
	if check.AddrOf(server).IsLoopback() {
		f = f.Because(finding.Any(checkid.ComponentRunning)).Advise("Nothing listens there. Start the local proxy that should, or name a control plane.")
	}
	fix := remedy.Repair("Point " + strings.Replace(usersOf(group), "The ", "the ", 1) + " at another API server")
	for _, k := range group {
		fix.Actions = append(fix.Actions, remedy.SetServer{Consumer: k.Client})
	}
	return f.WithAliases(Elsewhere).WithFix(fix.WithRequiredFlag("--server https://HOST:PORT"))
}

// Elsewhere is the alias of a finding whose cause may be on a control plane that was not examined.
const Elsewhere = "another machine's API server"

// bestServer follows kubeadm: components use their own node's server, administrators the shared one.
func bestServer(v *check.View, k facts.Kubeconfig) string {
	shared := check.Filter(k.Alternatives, func(server string) bool { return server != v.Node.LocalAPIServer() })
	if strings.HasSuffix(k.Client, facts.Admin) && len(shared) > 0 {
		return shared[0]
	}
	return cmp.Or(k.Alternatives...)
}

func KubeconfigCA() check.Check {
	return check.Check{
		ID: checkid.KubeconfigCA, Title: "Each kubeconfig trusts the cluster's CA", Needs: check.NeedsInitialized, Run: judgeKubeconfigCA,
		Description: `A kubeconfig from an earlier or another cluster gives "certificate signed by unknown authority" or "crypto/rsa: verification error".`,
		Method:      `The server's certificate is verified against the file's CA. With no server to ask, that CA is compared with the node's.`,
		ManualFix:   `Move the file away and run kubeadm init phase kubeconfig NAME; a worker must join again. Never set insecure-skip-tls-verify.`,
	}
}

func judgeKubeconfigCA(v *check.View) []finding.Finding {
	return overKubeconfigs(v, func(k facts.Kubeconfig) string {
		foreign := k.CA.OK() && len(v.Node.ClusterCA) > 0 && !facts.ShareKey(k.CA.Value, v.Node.ClusterCA) && (k.Probe.NoAnswer() || !v.Live()) && v.Node.Role == facts.RoleControlPlane
		switch {
		case k.CA.Exists() && !k.CA.OK() || k.CA.State == facts.Absent && v.Live():
			return k.Path
		case k.Probe.Result == facts.UnknownCA || foreign:
			return k.Server.Value
		}
		return ""
	}, func(subject string, group []facts.Kubeconfig) finding.Finding {
		f := check.Fail(subject, "%s %s not trust the CA of the API server", usersOf(group), check.Pick(len(group) == 1, "does", "do"))
		for _, k := range group {
			f = f.Evidencef(k.Path, "%s", cmp.Or(k.CA.Error, check.Pick(k.Probe.Result == facts.UnknownCA, k.Probe.Detail, "has another CA than "+v.Node.ClusterCAPath())))
		}
		return f.Advise("%s", check.Pick(v.Node.Role == facts.RoleWorker, "If the cluster was set up anew, this node must be reset and join it again.",
			"The file is from another cluster. Move it away and issue it again with kubeadm init phase kubeconfig.")).
			Because(finding.About(v.Node.FlagPath(facts.APIServer, "tls-cert-file"), checkid.PKIChain), finding.About(v.Node.ClusterCAPath(), checkid.PKIKey),
				finding.About(group[0].Client, checkid.PKIChain), finding.About(facts.APIServer, checkid.ComponentStale, checkid.NetworkPorts))
	})
}

func KubeconfigCredentials() check.Check {
	return check.Check{
		ID: checkid.KubeconfigCredentials, Title: "The API server accepts each kubeconfig's credentials", Needs: check.NeedsLive | check.NeedsInitialized, Run: judgeCredentials,
		Description: `With a certificate that has expired or is another CA's, or a join token that has run out, every request gets 401. With another component's, it gets 403.`,
		Method: `One request that any user may make and that changes nothing, sent with those credentials. A valid client certificate
			needs none if the same server has just accepted another of the same issuer.`,
		ManualFix: `Issue the kubeconfig again with kubeadm. For a join that never finished, make a new token and join again.`,
	}
}

func judgeCredentials(v *check.View) []finding.Finding {
	impostor := func(k facts.Kubeconfig) bool {
		return (k.Client == facts.Scheduler || k.Client == facts.ControllerManager) && k.ClientCert != nil && k.Probe.OK() && !k.ClusterAdmin.Value &&
			k.ClientCert.Certificate.CommonName != release.User(k.Client) && check.MentionsAny(lastAPIError(v, k.Client).Text+v.FatalLogLineOf(k.Client).Text, "forbidden")
	}
	return overKubeconfigs(v, func(k facts.Kubeconfig) string {
		return check.Pick(k.Probe.Result == facts.Unauthorized || impostor(k), k.Path, "")
	},
		func(path string, group []facts.Kubeconfig) finding.Finding {
			k := group[0]
			if impostor(k) {
				return check.Fail(path, "%s logs in as %s", check.CapitalizedName(k.Client), k.ClientCert.Certificate.CommonName).Evidencef(path, "should hold a certificate for %s", release.User(k.Client)).
					WithEvidence(check.LogEvidence("its log", lastAPIError(v, k.Client))...).WithEvidence(howFound(v, k.Client)...).Advise("Give it its own kubeconfig, and restart it.")
			}
			f := check.Fail(path, "The API server does not accept the credentials in %s", filepath.Base(path)).Evidencef(k.Server.Value, "%s", k.Probe.Detail).
				Advise("Move the file away and issue it again with kubeadm.").
				Because(finding.About(k.Client, checkid.PKIExpiry, checkid.PKIChain, checkid.PKIKey, checkid.PKIFiles), finding.Any(checkid.HostClock), finding.About(v.Node.ClusterCAPath(), checkid.PKIChain))
			if k.Credentials == "" {
				return f.Evidencef(path, "its context names no user with a certificate or a token")
			} else if k.Path == v.Node.Kubelet.Bootstrap.Path {
				return f.Evidencef(path, "kubeadm join never finished, and its token is no longer valid").Advise("Make a new token on a control plane, reset this node and join again.")
			}
			return f
		})
}

func KubeconfigUser() check.Check {
	return check.Check{
		ID: checkid.KubeconfigUser, Title: "The login user's kubectl reaches this cluster", Needs: check.NeedsLive | check.NeedsControlPlane, Run: judgeUserKubeconfig,
		Description: `Without a kubeconfig, kubectl tries localhost:8080 and is refused. One that has outlived a kubeadm reset fails on the old CA or address.`,
		Method:      `~/.kube/config of the user who ran sudo, against admin.conf. A file that points at another cluster is left alone, and not dialled.`,
		ManualFix:   `Copy /etc/kubernetes/admin.conf to ~/.kube/config, owned by the user, mode 0600. That makes the user a cluster administrator. Never copy it to workers.`,
	}
}

func judgeUserKubeconfig(v *check.View) []finding.Finding {
	k, admin := v.Node.Kubeconfig(facts.LoginUser), v.Node.Kubeconfig(facts.Admin)
	if k == nil || admin == nil || admin.State != facts.Denied && !admin.Probe.OK() {
		return check.Single(check.Skip("", "admin.conf itself does not work"))
	}
	give := remedy.OptIn("Give "+k.Owner+" admin.conf's credentials", remedy.GiveKubeconfig{}).WithNote("They make " + k.Owner + " an administrator of the cluster.")
	f := check.Warn(k.Path, "%s's kubeconfig for this cluster no longer works", k.Owner).Advise("Replace its entries with those of admin.conf.").WithFix(give)
	switch {
	case k.State == facts.Absent && k.Owner == "root":
		return check.Single(check.Skip(k.Path, "root has no kubeconfig of its own; kubectl needs KUBECONFIG=%s", admin.Path).WithFix(give))
	case k.State == facts.Absent:
		return check.Single(check.Warn(k.Path, "%s has no kubeconfig, so kubectl tries localhost:8080", k.Owner).WithEvidence(check.FileEvidence(k.File)).Advise("Copy admin.conf there.").WithFix(give))
	case !k.OK():
		return check.Single(f.WithEvidence(check.FileEvidence(k.File)))
	case k.Probe.Failed() && admin.OK():
		return check.Single(f.SettingEvidencef(k.Server, "server: %s (%s)", k.Server.Value, k.Probe.Detail))
	case k.Probe.OK():
		return check.Single(check.Pass(k.Path, "%s's kubeconfig works", k.Owner))
	}
	return check.Single(check.Skip(k.Path, "%s's kubeconfig is for another cluster, or was not tried", k.Owner))
}
