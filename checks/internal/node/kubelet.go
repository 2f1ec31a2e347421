package node

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/grace"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/release"
)

func KubeletFlags() check.Check {
	return check.Check{
		ID: checkid.KubeletFlags, Title: "The kubelet knows its flags", Run: judgeKubeletFlags,
		Description: `An unknown flag stops the kubelet at once. That happens when a newer kubelet meets flags that an older kubeadm or
			guide wrote. Without kubeadm's drop-in it runs with no flags, and ignores the cluster.`,
		Method:    `The command line from the unit, its drop-ins and environment files, against the flags removed in each release and the kubelet's own last words.`,
		ManualFix: `Remove the flag from the file named, run systemctl daemon-reload, and restart the kubelet.`,
	}
}

func judgeKubeletFlags(v *check.View) []finding.Finding {
	kubelet := v.Node.Kubelet
	if len(kubelet.UnitFiles) == 0 {
		return check.Single(check.Skip("", "The kubelet has no unit to read"))
	}
	for _, file := range kubelet.UnitFiles {
		if file.State == facts.Denied {
			return check.Single(check.UnknownFile(file.Path, file.Outcome))
		} else if !file.OK() && !v.OutsideRoot(file.Path) {
			return check.Single(check.FailIf(!v.KubeletWorks(), file.Path, "A file of the kubelet's unit %s", check.DescribeFileError(file)).WithEvidence(check.FileEvidence(file)).Advise("Restore it."))
		}
	}
	if _, ok := kubelet.Flags.Get("kubeconfig"); !ok && !v.OutsideRoot("/usr/lib/systemd") {
		_, running := kubelet.RunningFlags.Get("kubeconfig")
		return check.Single(check.FailIf(!running, check.NoArguments, "The kubelet is started without kubeadm's flags").Evidencef(kubelet.UnitFiles[len(kubelet.UnitFiles)-1].Path, "passes no --kubeconfig").
			Advise("Restore kubelet.service.d/10-kubeadm.conf from the kubeadm package, then run systemctl daemon-reload and restart the kubelet."))
	}
	said := v.KubeletFatalLogLine()
	f, fix := check.FailIf(!v.KubeletWorks(), "flags", ""), remedy.Repair("Drop the flags that the kubelet no longer has")
	var names []string
	for _, flag := range kubelet.Flags {
		switch removed := release.FlagRemovedIn(facts.KubeletName, flag.Name); {
		case removed > 0 && (v.Minor() >= removed || check.UnknownFlag(said.Text) == flag.Name):
			f, fix.Actions = f.SettingEvidencef(flag, "--%s was removed in 1.%d", flag.Name, removed), append(fix.Actions, remedy.RemoveKubeletFlag{Flag: flag})
		case check.UnknownFlag(said.Text) == flag.Name:
			f, fix = f.SettingEvidencef(flag, "--%s=%s", flag.Name, flag.Value), fix.OptInIf(true) // it may be a slip of the pen for one that matters
			fix.Actions = append(fix.Actions, remedy.RemoveKubeletFlag{Flag: flag})
		default:
			continue
		}
		names = append(names, "--"+flag.Name)
	}
	if len(names) == 0 {
		return check.Single(check.Pass("flags", "The kubelet is given %s", check.CountOf(len(kubelet.Flags), "flag")))
	}
	f.Summary = "The kubelet does not know " + check.JoinNames(check.Distinct(names))
	return check.Single(f.WithEvidence(check.LogEvidence(kubelet.FailedRun.Source, said)...).Advise("Remove or correct it, then restart the kubelet.").WithFix(fix))
}

func KubeletConfig() check.Check {
	return check.Check{
		ID: checkid.KubeletConfig, Title: "The kubelet's configuration is valid", Needs: check.NeedsInitialized, Run: judgeKubeletConfig,
		Description: `The kubelet stops at a file that is missing, does not parse or has a value that it refuses. A key that it does not know, also for its case, it ignores.`,
		Method:      `--config and the files of --config-dir are decoded with the kubelet's own types. A refused value is found through its last words.`,
		ManualFix:   `Correct the line and restart the kubelet. kubeadm upgrade node phase kubelet-config writes the file anew.`,
	}
}

func judgeKubeletConfig(v *check.View) []finding.Finding {
	kubelet := v.Node.Kubelet
	for _, file := range kubelet.ConfigFiles {
		switch {
		case file.State == facts.Denied:
			return check.Single(check.UnknownFile(file.Path, file.Outcome))
		case file.State == facts.Absent && v.OutsideRoot(file.Path):
			return check.Single(check.Skip(file.Path, "The file is not below the root"))
		case !file.OK():
			return check.Single(check.FailIf(!v.KubeletWorks(), file.Path, "The kubelet's configuration %s", check.DescribeFileError(file)).WithEvidence(check.FileEvidence(file)).Because(finding.About(check.HalfWay, checkid.InitPhases)).
				Advise("%s", check.Pick(file.Exists(), "Correct it, then restart the kubelet.", "Restore it. With a working API: kubeadm upgrade node phase kubelet-config")))
		}
	}
	path := kubelet.ConfigFiles[0].Path
	if said := v.KubeletFatalLogLine(); check.MentionsAny(said.Text, "invalid configuration", "failed to validate kubelet configuration") && !changedSince(v, said.Time, kubelet.ConfigFiles) {
		return check.Single(check.Fail(path, "The kubelet refuses a value in its configuration").WithEvidence(check.SettingsMentionedIn(said.Text, kubelet.Settings, "")...).
			WithEvidence(check.LogEvidence(kubelet.FailedRun.Source, said)...).Advise("Correct it, then restart the kubelet."))
	}
	if len(kubelet.UnknownKeys) == 0 {
		return check.Single(check.Pass(path, "%s is valid", path))
	}
	f := check.Warn(path, "The kubelet ignores %s in its configuration", check.CountOf(len(kubelet.UnknownKeys), "key"))
	for _, key := range kubelet.UnknownKeys {
		f = f.SettingEvidencef(key, "%s is not a key that it knows", key.Name)
	}
	return check.Single(f.Advise("Check the spelling, the case and the indentation."))
}

func changedSince(v *check.View, t time.Time, files []facts.File) bool {
	return slices.ContainsFunc(files, func(f facts.File) bool { return f.Changed.After(t) })
}

func KubeletVersion() check.Check {
	return check.Check{
		ID: checkid.KubeletVersion, Title: "The kubelet's version suits the cluster", Needs: check.NeedsLive, Run: judgeKubeletVersion,
		Description: `A kubelet may be up to three minor releases older than the API server (two before 1.28), and never newer. kubeadm refuses to set up a node otherwise.`,
		Method:      `kubelet --version against the API server, the cluster to join, or kubeadm.`,
		ManualFix:   `Install the cluster's minor release, and hold the packages.`,
	}
}

func judgeKubeletVersion(v *check.View) []finding.Finding {
	own, other, name := v.Node.Kubelet.Program.Version, v.Cluster.Version, "the API server"
	if !v.Node.Initialized() {
		wanted, _ := v.IntendedSetting("kubernetesVersion")
		other, name = check.Pick(release.Major(wanted.Value) == 1 && release.Minor(wanted.Value) > 0, wanted.Value, v.Node.Kubeadm.Version), "the control plane to be"
		if v.Intent.Join != nil {
			other, name = v.Intent.Join.Version, "the cluster"
		}
	}
	mine, theirs := release.Minor(own), cmp.Or(release.Minor(other), v.MinorOf(facts.APIServer))
	switch lag := theirs - mine; {
	case mine == 0 || theirs == 0:
		return check.Single(check.Skip("", "There is no version to compare"))
	case lag < 0 || lag > check.Pick(theirs >= release.WiderKubeletSkew, 3, 2):
		return check.Single(check.FailIf(!v.Node.Initialized(), own, "The kubelet, %s, is %s than %s, 1.%d", own, check.Pick(lag < 0, "newer", "much older"), name, theirs).
			Evidencef(v.Node.Kubelet.Program.Path, "is %s", own).Advise("That is not supported. Install kubelet 1.%d, and hold the package.", theirs))
	}
	return check.Single(check.Pass(own, "The kubelet is %s, and %s 1.%d", own, name, theirs))
}

func KubeletUnit() check.Check {
	return check.Check{
		ID: checkid.KubeletUnit, Title: "The kubelet runs, and starts at boot", Needs: check.NeedsLive, Run: judgeKubeletUnit,
		Description: `The kubelet starts every pod, the control plane's too. Before kubeadm init or join it ends every few seconds for lack of a configuration, which is normal.`,
		Method:      `The unit's state over D-Bus and its health port. If it keeps ending, its last words, and the flag or key that they mention.`,
		ManualFix:   `systemctl enable --now kubelet, and read journalctl -u kubelet.`,
	}
}

func judgeKubeletUnit(v *check.View) []finding.Finding {
	kubelet := v.Node.Kubelet
	unit, said := kubelet.Unit.Value, v.KubeletFatalLogLine()
	if v.Node.Stage == facts.StageNotANode || !v.Node.Initialized() && kubelet.Program.Path == "" {
		return check.Single(check.Skip("", "The kubelet is not installed"))
	}
	f, crashed := v.CheckUnit("The kubelet", kubelet.Unit, v.Node.Initialized())
	switch looping := unit.Running() && said.Text != "" && v.RecentByNodeClock(grace.KubeletCrashLoop, said.Time); {
	case !v.Node.Initialized() || v.KubeletWorks() && (unit.Running() || !kubelet.Unit.OK()):
		return check.Single(f)
	case looping:
		f = check.Fail(unit.Name, "The kubelet keeps ending").Evidencef(unit.Name, "restarted %s", check.CountOf(unit.Restarts, "time"))
	case !crashed && f.Status != finding.Fail && kubelet.Health.Failed():
		f = check.Fail("kubelet.service", "The kubelet does not answer").Evidencef(kubelet.Health.Target, "%s", kubelet.Health.Detail).
			WithEvidence(check.LogEvidence(kubelet.Log.Source, check.FatalLogLine(kubelet.Log, time.Time{}))...).StartingIf(v.RecentByNodeClock(grace.KubeletHealth, unit.Started))
	case !crashed:
		return check.Single(f)
	}
	if kubelet.Program.Path == "" {
		return check.Single(f.Evidencef(unit.Name, "the program that it starts does not exist").Advise("Install the kubelet, or correct ExecStart."))
	}
	f = f.WithEvidence(check.LogEvidence(kubelet.FailedRun.Source, said)...).WithEvidence(check.SettingsMentionedIn(said.Text, kubelet.Settings, "")...).Advise("Correct what it complains of; systemd starts it again by itself.").
		Because(finding.Any(checkid.KubeletFlags, checkid.KubeletConfig, checkid.HostSwap, checkid.HostCgroups, checkid.SysctlKernelDefaults, checkid.RuntimeCRI),
			finding.About(facts.KubeletName, checkid.KubeconfigFile, checkid.PKIFiles, checkid.PKIKey, checkid.PKIExpiry, checkid.NetworkPorts, checkid.HostClock, checkid.KubeletNodeIP))
	if check.MentionsAny(said.Text, "cgroup") {
		f = f.Because(finding.Any(checkid.RuntimeCgroupDriver))
	}
	if check.MentionsAny(said.Text+check.FatalLogLine(kubelet.Log, time.Time{}).Text, "bootstrap", "certificate signing request") {
		f = f.Because(check.NoAPIAccess(facts.KubeletName))
	}
	// Its next try is seconds away, and what it last complained of may be mended.
	mended := check.MentionsAny(said.Text, "runtime") && v.Node.Runtime.CRI.OK() && v.RecentByNodeClock(grace.KubeletReconnect, v.Node.Runtime.Unit.Value.Started)
	return check.Single(f.StartingIf(f.Starting || mended))
}

func KubeletServingCert() check.Check {
	return check.Check{
		ID: checkid.KubeletServingCert, Title: "The kubelet has a serving certificate", Needs: check.NeedsInitialized | check.NeedsAPI, Run: judgeServingCert,
		Description: `With serverTLSBootstrap the kubelet waits for somebody to approve its request. Until then kubectl logs and exec fail with "tls: internal error".`,
		Method:      `This node's latest request for a serving certificate is neither approved nor denied.`,
		ManualFix:   `Check the requester and the names with kubectl describe csr, then approve that one request. Never approve all.`,
	}
}

func judgeServingCert(v *check.View) []finding.Finding {
	setting, requests := v.KubeletSetting("serverTLSBootstrap"), v.Cluster.ServingRequests
	switch {
	case setting.Value != "true":
		return check.Single(check.Skip("", "The kubelet does not ask the cluster for one"))
	case !requests.OK():
		return v.UnknownResource("certificate signing requests", requests.Outcome)
	case len(requests.Value) == 0:
		return nil
	}
	name, said := requests.Value[len(requests.Value)-1], check.FindLogLine(v.Node.Kubelet.Log, time.Time{}, "no serving certificate available")
	serving := slices.ContainsFunc(v.Node.PKI, func(pair facts.KeyPair) bool {
		return strings.Contains(pair.Path, "kubelet-server-") && v.Taken.Before(pair.Certificate.NotAfter)
	})
	return check.Single(check.FailIf(!serving, name, "The kubelet's request for a serving certificate is not approved").SettingEvidencef(setting, "serverTLSBootstrap: true").
		Evidencef("CertificateSigningRequest/"+name, "is Pending").WithEvidence(check.LogEvidence(v.Node.Kubelet.Log.Source, said)...).
		Advise("Check its names with `kubectl describe csr %s`, then run: kubectl certificate approve %s", name, name))
}
