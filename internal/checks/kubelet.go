package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/checks/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
)

// noArguments is the subject of the finding about a kubelet without kubeadm's drop-in.
const noArguments = "kubeadm's drop-in"

func kubeletFlags() Check {
	return Check{
		ID: checkid.KubeletFlags, Title: "The kubelet knows its flags", run: judgeKubeletFlags,
		Means: `An unknown flag stops the kubelet at once. That happens when a newer kubelet meets flags that an older kubeadm or
			guide wrote. Without kubeadm's drop-in it runs with no flags, and ignores the cluster.`,
		Proof:  `The command line from the unit, its drop-ins and environment files, against the flags removed in each release and the kubelet's own last words.`,
		ByHand: `Remove the flag from the file named, run systemctl daemon-reload, and restart the kubelet.`,
	}
}

func judgeKubeletFlags(v *view) []finding.Finding {
	kubelet := v.Node.Kubelet
	if len(kubelet.UnitFiles) == 0 {
		return one(skip("", "The kubelet has no unit to read"))
	}
	for _, file := range kubelet.UnitFiles {
		if file.State == facts.Denied {
			return one(unread(file.Path, file.Outcome))
		} else if !file.OK() && !v.notCopied(file.Path) {
			return one(failIf(!v.kubeletWorks(), file.Path, "A file of the kubelet's unit %s", state(file)).With(problem(file)).Advise("Restore it."))
		}
	}
	if _, ok := kubelet.Flags.Get("kubeconfig"); !ok && !v.notCopied("/usr/lib/systemd") {
		_, running := kubelet.RunningFlags.Get("kubeconfig")
		return one(failIf(!running, noArguments, "The kubelet is started without kubeadm's flags").See(kubelet.UnitFiles[len(kubelet.UnitFiles)-1].Path, "passes no --kubeconfig").
			Advise("Restore kubelet.service.d/10-kubeadm.conf from the kubeadm package, then run systemctl daemon-reload and restart the kubelet."))
	}
	said := v.kubeletsLastWords()
	f, fix := failIf(!v.kubeletWorks(), "flags", ""), remedy.Repair("Drop the flags that the kubelet no longer has")
	var names []string
	for _, flag := range kubelet.Flags {
		switch removed := release.FlagRemovedIn(facts.KubeletUser, flag.Name); {
		case removed > 0 && (v.minor() >= removed || unknownFlag(said.Text) == flag.Name):
			f, fix.Actions = f.At(flag, "--%s was removed in 1.%d", flag.Name, removed), append(fix.Actions, remedy.RemoveKubeletFlag{Flag: flag})
		case unknownFlag(said.Text) == flag.Name:
			f, fix = f.At(flag, "--%s=%s", flag.Name, flag.Value), fix.ChoiceIf(true) // it may be a slip of the pen for one that matters
			fix.Actions = append(fix.Actions, remedy.RemoveKubeletFlag{Flag: flag})
		default:
			continue
		}
		names = append(names, "--"+flag.Name)
	}
	if len(names) == 0 {
		return one(pass("flags", "The kubelet is given %s", count(len(kubelet.Flags), "flag")))
	}
	f.Summary = "The kubelet does not know " + list(distinct(names))
	return one(f.With(quote(kubelet.FailedRun.Source, said)...).Advise("Remove or correct it, then restart the kubelet.").Mend(fix))
}

func kubeletConfig() Check {
	return Check{
		ID: checkid.KubeletConfig, Title: "The kubelet's configuration is valid", needs: joined, run: judgeKubeletConfig,
		Means:  `The kubelet stops at a file that is missing, does not parse or has a value that it refuses. A key that it does not know, also for its case, it ignores.`,
		Proof:  `--config and the files of --config-dir are decoded with the kubelet's own types. A refused value is found through its last words.`,
		ByHand: `Correct the line and restart the kubelet. kubeadm upgrade node phase kubelet-config writes the file anew.`,
	}
}

func judgeKubeletConfig(v *view) []finding.Finding {
	kubelet := v.Node.Kubelet
	for _, file := range kubelet.ConfigFiles {
		switch {
		case file.State == facts.Denied:
			return one(unread(file.Path, file.Outcome))
		case file.State == facts.Absent && v.notCopied(file.Path):
			return one(skip(file.Path, "The file is not below the root"))
		case !file.OK():
			return one(failIf(!v.kubeletWorks(), file.Path, "The kubelet's configuration %s", state(file)).With(problem(file)).Because(finding.About(halfWay, checkid.InitPhases)).
				Advise("%s", pick(file.Exists(), "Correct it, then restart the kubelet.", "Restore it. With a working API: kubeadm upgrade node phase kubelet-config")))
		}
	}
	path := kubelet.ConfigFiles[0].Path
	if said := v.kubeletsLastWords(); mentionsAny(said.Text, "invalid configuration", "failed to validate kubelet configuration") && !v.changedSince(said.Time, kubelet.ConfigFiles) {
		return one(fail(path, "The kubelet refuses a value in its configuration").With(blamed(said.Text, kubelet.Settings, "")...).
			With(quote(kubelet.FailedRun.Source, said)...).Advise("Correct it, then restart the kubelet."))
	}
	if len(kubelet.UnknownKeys) == 0 {
		return one(pass(path, "%s is valid", path))
	}
	f := warn(path, "The kubelet ignores %s in its configuration", count(len(kubelet.UnknownKeys), "key"))
	for _, key := range kubelet.UnknownKeys {
		f = f.At(key, "%s is not a key that it knows", key.Name)
	}
	return one(f.Advise("Check the spelling, the case and the indentation."))
}

func (v *view) changedSince(t time.Time, files []facts.File) bool {
	return slices.ContainsFunc(files, func(f facts.File) bool { return f.Changed.After(t) })
}

func kubeletVersion() Check {
	return Check{
		ID: checkid.KubeletVersion, Title: "The kubelet's version suits the cluster", needs: live, run: judgeKubeletVersion,
		Means:  `A kubelet may be up to three minor releases older than the API server (two before 1.28), and never newer. kubeadm refuses to set up a node otherwise.`,
		Proof:  `kubelet --version against the API server, the cluster to join, or kubeadm.`,
		ByHand: `Install the cluster's minor release, and hold the packages.`,
	}
}

func judgeKubeletVersion(v *view) []finding.Finding {
	own, other, name := v.Node.Kubelet.Program.Version, v.Cluster.Version, "the API server"
	if !v.Node.Initialized() {
		wanted, _ := v.intended("kubernetesVersion")
		other, name = pick(release.Major(wanted.Value) == 1 && release.Minor(wanted.Value) > 0, wanted.Value, v.Node.Kubeadm.Version), "the control plane to be"
		if v.Intent.Join != nil {
			other, name = v.Intent.Join.Version, "the cluster"
		}
	}
	mine, theirs := release.Minor(own), cmp.Or(release.Minor(other), v.minorOf(facts.APIServer))
	switch lag := theirs - mine; {
	case mine == 0 || theirs == 0:
		return one(skip("", "There is no version to compare"))
	case lag < 0 || lag > pick(theirs >= release.WiderKubeletSkew, 3, 2):
		return one(failIf(!v.Node.Initialized(), own, "The kubelet, %s, is %s than %s, 1.%d", own, pick(lag < 0, "newer", "much older"), name, theirs).
			See(v.Node.Kubelet.Program.Path, "is %s", own).Advise("That is not supported. Install kubelet 1.%d, and hold the package.", theirs))
	}
	return one(pass(own, "The kubelet is %s, and %s 1.%d", own, name, theirs))
}

func kubeletUnit() Check {
	return Check{
		ID: checkid.KubeletUnit, Title: "The kubelet runs, and starts at boot", needs: live, run: judgeKubeletUnit,
		Means:  `The kubelet starts every pod, the control plane's too. Before kubeadm init or join it ends every few seconds for lack of a configuration, which is normal.`,
		Proof:  `The unit's state over D-Bus and its health port. If it keeps ending, its last words, and the flag or key that they mention.`,
		ByHand: `systemctl enable --now kubelet, and read journalctl -u kubelet.`,
	}
}

func judgeKubeletUnit(v *view) []finding.Finding {
	kubelet := v.Node.Kubelet
	unit, said := kubelet.Unit.Value, v.kubeletsLastWords()
	if v.Node.Stage == facts.StageNotANode || !v.Node.Initialized() && kubelet.Program.Path == "" {
		return one(skip("", "The kubelet is not installed"))
	}
	f, crashed := v.judgeUnit("The kubelet", kubelet.Unit, v.Node.Initialized())
	switch looping := unit.Running() && said.Text != "" && v.within(grace.KubeletCrashLoop, said.Time); {
	case !v.Node.Initialized() || v.kubeletWorks() && (unit.Running() || !kubelet.Unit.OK()):
		return one(f)
	case looping:
		f = fail(unit.Name, "The kubelet keeps ending").See(unit.Name, "restarted %s", count(unit.Restarts, "time"))
	case !crashed && f.Status != finding.Fail && kubelet.Health.Failed():
		f = fail("kubelet.service", "The kubelet does not answer").See(kubelet.Health.Target, "%s", kubelet.Health.Detail).
			With(quote(kubelet.Log.Source, lastWords(kubelet.Log, time.Time{}))...).StartingIf(v.within(grace.KubeletHealth, unit.Started))
	case !crashed:
		return one(f)
	}
	if kubelet.Program.Path == "" {
		return one(f.See(unit.Name, "the program that it starts does not exist").Advise("Install the kubelet, or correct ExecStart."))
	}
	f = f.With(quote(kubelet.FailedRun.Source, said)...).With(blamed(said.Text, kubelet.Settings, "")...).Advise("Correct what it complains of; systemd starts it again by itself.").
		Because(finding.Any(checkid.KubeletFlags, checkid.KubeletConfig, checkid.HostSwap, checkid.HostCgroups, checkid.SysctlKernelDefaults, checkid.RuntimeCRI),
			finding.About(facts.KubeletUser, checkid.KubeconfigFile, checkid.PKIFiles, checkid.PKIKey, checkid.PKIExpiry, checkid.NetworkPorts, checkid.HostClock, checkid.KubeletNodeIP))
	if mentionsAny(said.Text, "cgroup") {
		f = f.Because(finding.Any(checkid.RuntimeCgroupDriver))
	}
	if mentionsAny(said.Text+lastWords(kubelet.Log, time.Time{}).Text, "bootstrap", "certificate signing request") {
		f = f.Because(cutOff(facts.KubeletUser))
	}
	// Its next try is seconds away, and what it last complained of may be mended.
	mended := mentionsAny(said.Text, "runtime") && v.Node.Runtime.CRI.OK() && v.within(grace.KubeletReconnect, v.Node.Runtime.Unit.Value.Started)
	return one(f.StartingIf(f.Starting || mended))
}

func kubeletServingCert() Check {
	return Check{
		ID: checkid.KubeletServingCert, Title: "The kubelet has a serving certificate", needs: joined | theAPI, run: judgeServingCert,
		Means:  `With serverTLSBootstrap the kubelet waits for somebody to approve its request. Until then kubectl logs and exec fail with "tls: internal error".`,
		Proof:  `This node's latest request for a serving certificate is neither approved nor denied.`,
		ByHand: `Check the requester and the names with kubectl describe csr, then approve that one request. Never approve all.`,
	}
}

func judgeServingCert(v *view) []finding.Finding {
	setting, requests := v.kubelet("serverTLSBootstrap"), v.Cluster.ServingRequests
	switch {
	case setting.Value != "true":
		return one(skip("", "The kubelet does not ask the cluster for one"))
	case !requests.OK():
		return v.unlisted("certificate signing requests", requests.Outcome)
	case len(requests.Value) == 0:
		return nil
	}
	name, said := requests.Value[len(requests.Value)-1], logged(v.Node.Kubelet.Log, time.Time{}, "no serving certificate available")
	serving := slices.ContainsFunc(v.Node.PKI, func(pair facts.KeyPair) bool {
		return strings.Contains(pair.Path, "kubelet-server-") && v.Taken.Before(pair.Certificate.NotAfter)
	})
	return one(failIf(!serving, name, "The kubelet's request for a serving certificate is not approved").At(setting, "serverTLSBootstrap: true").
		See("CertificateSigningRequest/"+name, "is Pending").With(quote(v.Node.Kubelet.Log.Source, said)...).
		Advise("Check its names with `kubectl describe csr %s`, then run: kubectl certificate approve %s", name, name))
}
