package checks

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
)

// overKubeconfigs judges the kubeconfigs in effect that could be parsed, grouped by a key.
func (v *view) overKubeconfigs(key func(facts.Kubeconfig) string, judge func(string, []facts.Kubeconfig) finding.Finding) []finding.Finding {
	var findings []finding.Finding
	usable := only(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.OK() && k.Consumer != facts.LoginUser })
	var keys []string
	for _, k := range usable {
		keys = append(keys, key(k))
	}
	for _, each := range distinct(keys) {
		group := only(usable, func(k facts.Kubeconfig) bool { return key(k) == each })
		f := judge(each, group)
		broken := slices.ContainsFunc(group, func(k facts.Kubeconfig) bool { return !v.outlives(k.Consumer, k.File) && v.depends(k.Consumer) })
		if f.Status == finding.Fail && !broken {
			f.Status, f.Advice = finding.Warn, strings.TrimSpace(f.Advice+" Nothing fails on it yet.")
		}
		for _, k := range group {
			f = f.Concerning(k.Consumer, k.Path)
		}
		findings = append(findings, f)
	}
	if len(findings) == 0 {
		return v.withoutPKI()
	}
	return findings
}

// depends reports whether the cluster needs a consumer to work.
func (v *view) depends(consumer string) bool {
	if manifest := v.Node.Manifest(consumer); manifest != nil {
		return matters(*manifest)
	}
	return consumer == facts.KubeletUser || consumer == facts.Admin && v.Node.Role == facts.RoleControlPlane
}

// howFound is the evidence of why a consumer uses this file and no other.
func (v *view) howFound(consumer string) []finding.Evidence {
	component := v.Node.Component(consumer)
	if component == nil || component.Config == nil {
		return nil
	}
	f := finding.Finding{}.At(component.Config.Setting, "--config is set, so --kubeconfig is ignored")
	if component.Kubeconfig != nil {
		f = f.At(component.Kubeconfig.Setting, "clientConnection.kubeconfig: %s", component.Kubeconfig.Value)
	}
	return f.Evidence
}

func kubeconfigFile() Check {
	return Check{
		ID: checkid.KubeconfigFile, Title: "Each component has a kubeconfig that parses", needs: joined, run: judgeKubeconfigFiles,
		Means: `The kubeconfig in effect is not always the obvious one: with --config the scheduler ignores --kubeconfig. kubeadm
			mounts these files so that a missing one is created empty.`,
		Proof:  `Each component's flags and configuration are followed through its mounts to the host file, which is parsed as client-go does.`,
		ByHand: `Move the broken file away, and run kubeadm init phase kubeconfig NAME with the cluster's configuration.`,
	}
}

func judgeKubeconfigFiles(v *view) []finding.Finding {
	var findings []finding.Finding
	for _, component := range v.Node.Components {
		f := fail(component.Name, "%s is given no kubeconfig", opening(component.Name)).Because(finding.About(component.Name, checkid.ManifestDuplicate, checkid.ManifestParse))
		switch config := component.Config; {
		case config != nil && component.ConfigOutcome.Exists() && !component.ConfigOutcome.OK():
			file := config.Host
			file.Outcome = component.ConfigOutcome
			findings = append(findings, failIf(!v.outlives(component.Name, file), file.Path, "The scheduler's configuration %s", state(file)).With(problem(file)).
				At(config.Setting, "--config=%s", config.Value).Concerning(component.Name).Advise("Correct it, then restart the scheduler."))
		case component.Kubeconfig != nil || component.Name != facts.Scheduler && component.Name != facts.ControllerManager || v.Node.Flag(component.Name, "master") != "":
		case config == nil:
			findings = append(findings, f.See(v.Node.Manifest(component.Name).Path, "has no --kubeconfig").Advise("Add the flag."))
		case component.ConfigOutcome.OK():
			findings = append(findings, f.With(v.howFound(component.Name)...).See(config.Host.Path, "has no clientConnection.kubeconfig").
				Advise("Add clientConnection.kubeconfig: %s/scheduler.conf to that file, and restart the scheduler.", facts.KubernetesDir))
		}
	}
	for _, k := range v.Node.Kubeconfigs {
		switch {
		case k.OK() || k.Consumer == facts.LoginUser:
		case k.State == facts.Denied:
			findings = append(findings, unread(k.Path, k.Outcome))
		default:
			name := strings.TrimSuffix(filepath.Base(k.Path), ".conf")
			advice := "Correct it, or move it away and run: kubeadm init phase kubeconfig " + name + " --config YOUR-CONFIG"
			if v.Node.Role == facts.RoleWorker {
				advice = "Restore it. If kubeadm join never finished, run kubeadm reset on this worker and join again."
			} else if !slices.Contains([]string{"admin", "super-admin", "kubelet", "scheduler", "controller-manager"}, name) {
				advice = "Correct the path, or restore the file."
			}
			findings = append(findings, failIf(v.depends(k.Consumer) && !v.outlives(k.Consumer, k.File), k.Path, "%s %s", pick(strings.HasSuffix(k.Consumer, facts.Admin), k.Path, "The kubeconfig of "+called(k.Consumer)), state(k.File)).
				With(problem(k.File)).With(v.howFound(k.Consumer)...).Concerning(k.Consumer).Advise("%s", advice).
				Because(finding.About(k.Consumer, checkid.ManifestDuplicate), finding.About(halfWay, checkid.InitPhases)))
		}
	}
	return orElse(findings, pass("", "%s in effect", count(len(only(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.OK() })), "kubeconfig")))
}

func kubeconfigServer() Check {
	return Check{
		ID: checkid.KubeconfigServer, Title: "Each kubeconfig's server answers under that name", needs: live | joined, run: judgeServers,
		Means: `Different servers on one node are normal, with a load balancer or a local proxy. One that does not answer, or whose certificate is for another name, is not.`,
		Proof: `A TLS connection with the kubeconfig's own CA and credentials. One connection stands for all files with the same server and CA
			whose client certificates are valid and of one issuer. If it fails, the other servers that the node knows are tried with the same.`,
		ByHand: `Correct the server line, then restart the container or the kubelet. kubeadm keeps an existing file, so running its phase again changes nothing.`,
	}
}

func usersOf(group []facts.Kubeconfig) string {
	var names []string
	for _, k := range group {
		names = append(names, called(k.Consumer))
	}
	return strings.Replace(list(names), "the ", pick(strings.HasPrefix(names[0], "the "), "The ", "the "), 1)
}

func judgeServers(v *view) []finding.Finding {
	wrong := func(p facts.Probe) bool {
		return p.NoAnswer() || p.Result == facts.WrongName || p.Result == facts.OutOfDate
	}
	findings := v.overKubeconfigs(func(k facts.Kubeconfig) string { return pick(wrong(k.Probe), k.Server.Value, "") }, v.deadServer)
	var servers []string
	for _, k := range v.Node.Kubeconfigs {
		servers = append(servers, pick(k.Probe.Result == facts.NotProbed || wrong(k.Probe), "", k.Server.Value))
	}
	if servers = distinct(servers); len(servers) == 0 {
		return orElse(findings, skip("", "No server was tried"))
	}
	return orElse(findings, pass("", "The API server answers at %s", list(servers)))
}

func (v *view) deadServer(server string, group []facts.Kubeconfig) finding.Finding {
	first := group[0]
	f := fail(server, "The API server does not answer at %s", server).Advise("Check that machine, and the way to it. Run `sudo kdoctor check` there.")
	for i, k := range group {
		f = f.At(k.Server, "%s: %s%s", pick(k.Server.Name == "master", "--master", "server"), server, pick(i == 0, " ("+k.Probe.Detail+")", "")).With(v.howFound(k.Consumer)...)
	}
	host, port := hostOf(server), cmp.Or(parseURL(server).Port(), "443")
	f = f.Because(finding.About(host, checkid.NetworkAddress, checkid.PKISANs), finding.About(server, checkid.APIEndpoint), finding.About(first.Consumer, checkid.ManifestDuplicate),
		finding.About(otherPort, checkid.ManifestFlags))
	if first.Probe.Result == facts.OutOfDate {
		f.Summary = "The certificate of the API server at " + server + " is out of date"
		return f.Because(finding.Any(checkid.HostClock), finding.About(facts.APIServer, checkid.PKIExpiry, checkid.ComponentStale)).Concerning(elsewhere)
	}
	if entry, listed := v.Node.Resolver.Hosts.Value.Get(host); listed {
		f = f.At(entry, "%s is %s", host, entry.Value)
	} else if first.Probe.Result == facts.NoSuchHost {
		f = f.Advise("Make %s resolve on this machine, through DNS or /etc/hosts.", host)
	}
	local := v.Node.LocalAPIServer()
	isOwn := server == local || local == "" && v.Node.Role == facts.RoleControlPlane ||
		local != "" && first.Probe.NoAnswer() && !slices.Contains(first.Alternatives, local) && parseURL(local).Port() == port && v.Node.Network.Value.Has(addrOf(server))
	if len(first.Alternatives) > 0 && !isOwn {
		f.Summary = usersOf(group) + pick(len(group) == 1, " talks", " talk") + " to the wrong API server"
		fix := remedy.Repair("Point " + strings.Replace(usersOf(group), "The ", "the ", 1) + " at the server that answers")
		for _, k := range group {
			fix.Actions = append(fix.Actions, remedy.SetServer{Consumer: k.Consumer, Server: v.bestServer(k)})
		}
		// With a shared endpoint, which server is right for a kubelet or an administrator is policy.
		shared := v.controlPlaneEndpoint() != "" && hostOf(v.controlPlaneEndpoint()) == host || v.Node.Role == facts.RoleWorker && len(first.Alternatives) > 1
		return f.See(v.bestServer(first), "the API server answers here").Advise("Correct the server, then restart what uses the file.").Mend(fix.ChoiceIf(shared))
	}
	if admin := v.Node.Kubeconfig(facts.Admin); isOwn || local != "" && (parseURL(local).Port() == port || admin != nil && admin.Server.Value == server) {
		// An API server that was up a moment ago, or is up by now, is starting.
		return f.Because(troubleWith(facts.APIServer)).StartingIf(v.within(grace.APIServerListen, v.startedAt(facts.APIServer)) && first.Probe.Result == facts.Refused)
	}
	if addrOf(server).IsLoopback() {
		f = f.Because(finding.Any(checkid.ComponentRunning)).Advise("Nothing listens there. Start the local proxy that should, or name a control plane.")
	}
	fix := remedy.Repair("Point " + strings.Replace(usersOf(group), "The ", "the ", 1) + " at another API server")
	for _, k := range group {
		fix.Actions = append(fix.Actions, remedy.SetServer{Consumer: k.Consumer})
	}
	return f.Concerning(elsewhere).Mend(fix.Needing("--server https://HOST:PORT"))
}

// elsewhere is the alias of a finding whose cause may be on a control plane that was not examined.
const elsewhere = "another machine's API server"

// bestServer follows kubeadm: components use their own node's server, administrators the shared one.
func (v *view) bestServer(k facts.Kubeconfig) string {
	shared := only(k.Alternatives, func(server string) bool { return server != v.Node.LocalAPIServer() })
	if strings.HasSuffix(k.Consumer, facts.Admin) && len(shared) > 0 {
		return shared[0]
	}
	return cmp.Or(k.Alternatives...)
}

func kubeconfigCA() Check {
	return Check{
		ID: checkid.KubeconfigCA, Title: "Each kubeconfig trusts the cluster's CA", needs: joined, run: judgeKubeconfigCA,
		Means:  `A kubeconfig from an earlier or another cluster gives "certificate signed by unknown authority" or "crypto/rsa: verification error".`,
		Proof:  `The server's certificate is verified against the file's CA. With no server to ask, that CA is compared with the node's.`,
		ByHand: `Move the file away and run kubeadm init phase kubeconfig NAME; a worker must join again. Never set insecure-skip-tls-verify.`,
	}
}

func judgeKubeconfigCA(v *view) []finding.Finding {
	return v.overKubeconfigs(func(k facts.Kubeconfig) string {
		foreign := k.CA.OK() && len(v.Node.ClusterCA) > 0 && !facts.ShareKey(k.CA.Value, v.Node.ClusterCA) && (k.Probe.NoAnswer() || !v.Live()) && v.Node.Role == facts.RoleControlPlane
		switch {
		case k.CA.Exists() && !k.CA.OK() || k.CA.State == facts.Absent && v.Live():
			return k.Path
		case k.Probe.Result == facts.UnknownCA || foreign:
			return k.Server.Value
		}
		return ""
	}, func(subject string, group []facts.Kubeconfig) finding.Finding {
		f := fail(subject, "%s %s not trust the CA of the API server", usersOf(group), pick(len(group) == 1, "does", "do"))
		for _, k := range group {
			f = f.See(k.Path, "%s", cmp.Or(k.CA.Error, pick(k.Probe.Result == facts.UnknownCA, k.Probe.Detail, "has another CA than "+v.Node.ClusterCAPath())))
		}
		return f.Advise("%s", pick(v.Node.Role == facts.RoleWorker, "If the cluster was set up anew, this node must be reset and join it again.",
			"The file is from another cluster. Move it away and issue it again with kubeadm init phase kubeconfig.")).
			Because(finding.About(v.Node.FlagPath(facts.APIServer, "tls-cert-file"), checkid.PKIChain), finding.About(v.Node.ClusterCAPath(), checkid.PKIKey),
				finding.About(group[0].Consumer, checkid.PKIChain), finding.About(facts.APIServer, checkid.ComponentStale, checkid.NetworkPorts))
	})
}

func kubeconfigCredentials() Check {
	return Check{
		ID: checkid.KubeconfigCredentials, Title: "The API server accepts each kubeconfig's credentials", needs: live | joined, run: judgeCredentials,
		Means: `With a certificate that has expired or is another CA's, or a join token that has run out, every request gets 401. With another component's, it gets 403.`,
		Proof: `One request that any user may make and that changes nothing, sent with those credentials. A valid client certificate
			needs none if the same server has just accepted another of the same issuer.`,
		ByHand: `Issue the kubeconfig again with kubeadm. For a join that never finished, make a new token and join again.`,
	}
}

func judgeCredentials(v *view) []finding.Finding {
	impostor := func(k facts.Kubeconfig) bool {
		return (k.Consumer == facts.Scheduler || k.Consumer == facts.ControllerManager) && k.Client != nil && k.Probe.OK() && !k.ClusterAdmin.Value &&
			k.Client.Certificate.CommonName != release.User(k.Consumer) && mentionsAny(v.complaint(k.Consumer).Text+v.lastWordsOf(k.Consumer).Text, "forbidden")
	}
	return v.overKubeconfigs(func(k facts.Kubeconfig) string {
		return pick(k.Probe.Result == facts.Unauthorized || impostor(k), k.Path, "")
	},
		func(path string, group []facts.Kubeconfig) finding.Finding {
			k := group[0]
			if impostor(k) {
				return fail(path, "%s logs in as %s", opening(k.Consumer), k.Client.Certificate.CommonName).See(path, "should hold a certificate for %s", release.User(k.Consumer)).
					With(quote("its log", v.complaint(k.Consumer))...).With(v.howFound(k.Consumer)...).Advise("Give it its own kubeconfig, and restart it.")
			}
			f := fail(path, "The API server does not accept the credentials in %s", filepath.Base(path)).See(k.Server.Value, "%s", k.Probe.Detail).
				Advise("Move the file away and issue it again with kubeadm.").
				Because(finding.About(k.Consumer, checkid.PKIExpiry, checkid.PKIChain, checkid.PKIKey, checkid.PKIFiles), finding.Any(checkid.HostClock), finding.About(v.Node.ClusterCAPath(), checkid.PKIChain))
			if k.Credentials == "" {
				return f.See(path, "its context names no user with a certificate or a token")
			} else if k.Path == v.Node.Kubelet.Bootstrap.Path {
				return f.See(path, "kubeadm join never finished, and its token is no longer valid").Advise("Make a new token on a control plane, reset this node and join again.")
			}
			return f
		})
}

func kubeconfigUser() Check {
	return Check{
		ID: checkid.KubeconfigUser, Title: "The login user's kubectl reaches this cluster", needs: live | controlPlane, run: judgeUserKubeconfig,
		Means:  `Without a kubeconfig, kubectl tries localhost:8080 and is refused. One that has outlived a kubeadm reset fails on the old CA or address.`,
		Proof:  `~/.kube/config of the user who ran sudo, against admin.conf. A file that points at another cluster is left alone, and not dialled.`,
		ByHand: `Copy /etc/kubernetes/admin.conf to ~/.kube/config, owned by the user, mode 0600. That makes the user a cluster administrator. Never copy it to workers.`,
	}
}

func judgeUserKubeconfig(v *view) []finding.Finding {
	k, admin := v.Node.Kubeconfig(facts.LoginUser), v.Node.Kubeconfig(facts.Admin)
	if k == nil || admin == nil || admin.State != facts.Denied && !admin.Probe.OK() {
		return one(skip("", "admin.conf itself does not work"))
	}
	give := remedy.Choice("Give "+k.Owner+" admin.conf's credentials", remedy.GiveKubeconfig{}).Noting("They make " + k.Owner + " an administrator of the cluster.")
	f := warn(k.Path, "%s's kubeconfig for this cluster no longer works", k.Owner).Advise("Replace its entries with those of admin.conf.").Mend(give)
	switch {
	case k.State == facts.Absent && k.Owner == "root":
		return one(skip(k.Path, "root has no kubeconfig of its own; kubectl needs KUBECONFIG=%s", admin.Path).Mend(give))
	case k.State == facts.Absent:
		return one(warn(k.Path, "%s has no kubeconfig, so kubectl tries localhost:8080", k.Owner).With(problem(k.File)).Advise("Copy admin.conf there.").Mend(give))
	case !k.OK():
		return one(f.With(problem(k.File)))
	case k.Probe.Failed() && admin.OK():
		return one(f.At(k.Server, "server: %s (%s)", k.Server.Value, k.Probe.Detail))
	case k.Probe.OK():
		return one(pass(k.Path, "%s's kubeconfig works", k.Owner))
	}
	return one(skip(k.Path, "%s's kubeconfig is for another cluster, or was not tried", k.Owner))
}
