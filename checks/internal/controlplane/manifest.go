package controlplane

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/release"
)

// overManifests judges each manifest that the kubelet uses.
func overManifests(v *check.View, judge func(facts.Manifest) []finding.Finding) []finding.Finding {
	var findings []finding.Finding
	for _, manifest := range v.Node.Manifests {
		if manifest.State == facts.Denied {
			return check.Single(check.UnknownFile(manifest.Path, manifest.Outcome))
		} else if manifest.OK() && !manifest.Shadowed {
			findings = append(findings, judge(manifest)...)
		}
	}
	if v.Node.ManifestDir.State == facts.Denied {
		return check.Single(check.UnknownFile(v.Node.ManifestDir.Path, v.Node.ManifestDir.Outcome))
	} else if len(v.Node.Manifests) == 0 {
		return check.Single(check.Skip("", "This node has no static pods"))
	}
	return findings
}

// isCritical reports whether the cluster depends on a static pod, rather than only a user's workload.
func isCritical(manifest facts.Manifest) bool {
	return facts.IsControlPlane(manifest.Component) || manifest.Namespace == "kube-system"
}

func ManifestFolder() check.Check {
	return check.Check{
		ID: checkid.ManifestFolder, Title: "The kubelet reads the folder that holds the control plane", Needs: check.NeedsInitialized, Run: judgeFolder,
		Description: `The kubelet starts static pods only from staticPodPath. If that is unset or leads elsewhere, the control plane never starts and nothing is logged.`,
		Method:      `staticPodPath against the place where the control plane's manifests are.`,
		ManualFix:   `Set staticPodPath: /etc/kubernetes/manifests in the kubelet's configuration, and restart it.`,
	}
}

func judgeFolder(v *check.View) []finding.Finding {
	dir, setting := v.Node.ManifestDir, v.KubeletSetting("staticPodPath")
	switch {
	case dir.State == facts.Denied:
		return check.Single(check.UnknownFile(dir.Path, dir.Outcome))
	case !dir.OK() && dir.Exists():
		return check.Single(check.FailIf(v.Node.Role == facts.RoleControlPlane, dir.Path, "The static pod folder %s", check.DescribeFileError(dir)).WithEvidence(check.FileEvidence(dir)).Advise("It should be a folder with nothing but manifests."))
	case len(v.Node.Manifests) == 0 || !v.KnowsKubeletConfig():
		return check.Single(check.Skip(dir.Path, "There are no static pods, or the kubelet's configuration is not known"))
	case setting.Value == "" || filepath.Clean(setting.Value) != dir.Path:
		f := check.Fail(dir.Path, "The kubelet does not look for static pods in %s", dir.Path).SettingEvidencef(setting, "staticPodPath: %q", setting.Value).WithEvidence(v.Misspelled("staticPodPath")...)
		return check.Single(f.Evidencef(dir.Path, "holds %s", check.CountOf(len(v.Node.Manifests), "manifest")).Advise("Set staticPodPath: %s, and restart the kubelet.", dir.Path).
			Because(finding.About(check.NoArguments, checkid.KubeletFlags)).
			WithFix(remedy.OptIn("Point the kubelet at "+dir.Path, remedy.SetKubelet{Key: "staticPodPath", Flag: "pod-manifest-path", Value: dir.Path})))
	}
	return check.Single(check.Pass(dir.Path, "%s holds %s", dir.Path, check.CountOf(len(v.Node.Manifests), "manifest")))
}

func ManifestParse() check.Check {
	return check.Check{
		ID: checkid.ManifestParse, Title: "Every file in the static pod folder is a valid pod", Needs: check.NeedsInitialized, Run: judgeParse,
		Description: `The kubelet skips a file that it cannot parse, and stops its pod within 20 seconds. A key that it does not know, also for its case, it drops without a word.`,
		Method:      `Each file that the kubelet would load, whatever its name, is decoded as the kubelet decodes it.`,
		ManualFix:   `Correct the line. Edit a copy outside the folder and move it in.`,
	}
}

func judgeParse(v *check.View) []finding.Finding {
	var findings []finding.Finding
	for _, manifest := range v.Node.Manifests {
		name, log := filepath.Base(manifest.Path), v.Node.Kubelet.Log
		refusals := facts.Log{Lines: check.Filter(log.Lines, func(l facts.LogLine) bool { return strings.Contains(l.Text, "Could not process manifest file") })}
		switch refusal := check.FindLogLine(refusals, manifest.Changed, `path="`+manifest.Path+`"`); {
		case manifest.State == facts.Denied || manifest.Shadowed:
		case !manifest.OK():
			lost := manifest.Component != "" && v.Node.Manifest(manifest.Component) == nil
			findings = append(findings, check.FailIf(lost, manifest.Path, "The kubelet cannot load %s", name).WithEvidence(check.FileEvidence(manifest.File)).WithAliases(manifest.Component).
				Advise("%s", check.Pick(lost, "Correct it; the kubelet picks it up by itself.", "Correct it, or move it out of the folder.")))
		case len(manifest.References) > 0 && v.Minor() >= release.NoStaticPodRefs:
			findings = append(findings, check.FailIf(isCritical(manifest), manifest.Path, "The kubelet refuses %s", name).WithAliases(manifest.Component).
				Evidencef(manifest.Path, "refers to a %s, which a static pod may not", check.JoinNames(manifest.References)).Advise("Use a hostPath volume instead."))
		case refusal.Text != "" && v.RecentByNodeClock(time.Minute, refusal.Time): // it says so every 20 seconds
			findings = append(findings, check.FailIf(isCritical(manifest), manifest.Path, "The kubelet refuses %s", name).WithAliases(manifest.Component).
				WithEvidence(check.LogEvidence(log.Source, refusal)...).Advise("Correct it; the kubelet picks it up by itself."))
		case len(manifest.UnknownKeys) > 0:
			unmounted := slices.ContainsFunc(manifest.Paths, func(p facts.PathFlag) bool { return !p.Mounted })
			decisive := slices.ContainsFunc(manifest.UnknownKeys, func(key facts.Setting) bool {
				return check.MentionsAny(key.Name[strings.LastIndexByte(key.Name, '.')+1:], "volume", "mount", "host", "command", "args", "path")
			})
			f := check.FailIf(isCritical(manifest) && decisive && (unmounted || v.Live() && !v.ComponentWorks(manifest.Component)), manifest.Path,
				"The kubelet ignores %s in %s", check.CountOf(len(manifest.UnknownKeys), "key"), name).WithAliases(manifest.Component)
			for _, key := range manifest.UnknownKeys {
				f = f.SettingEvidencef(key, "%s is not a key of a pod", key.Name)
			}
			findings = append(findings, f.Advise("Check the spelling, the case and the indentation."))
		}
	}
	return append(findings, check.Filter(overManifests(v, func(facts.Manifest) []finding.Finding { return nil }), func(f finding.Finding) bool {
		return f.Status == finding.Unknown || len(findings) == 0
	})...)
}

func ManifestDuplicate() check.Check {
	return check.Check{
		ID: checkid.ManifestDuplicate, Title: "Each static pod is defined once", Needs: check.NeedsInitialized, Run: judgeDuplicates,
		Description: `The kubelet reads every name that does not start with a dot, backups too. Of two files for one pod the one that sorts last wins, silently, so edits and upgrades have no effect.`,
		Method:      `Two files with the same namespace and name, and the flags in which they differ.`,
		ManualFix:   `Move the copy out of the folder.`,
	}
}

func judgeDuplicates(v *check.View) []finding.Finding {
	return overManifests(v, func(winner facts.Manifest) []finding.Finding {
		copies := check.Filter(v.Node.Manifests, func(m facts.Manifest) bool { return m.OK() && m.Name == winner.Name && m.Namespace == winner.Namespace })
		if len(copies) < 2 {
			return nil
		}
		i := slices.IndexFunc(copies, func(m facts.Manifest) bool {
			return slices.Contains([]string{m.Name + ".yaml", m.Name + ".yml", m.Name + ".json", m.Name + ".manifest"}, filepath.Base(m.Path))
		})
		main := copies[max(i, 0)]
		hidden := main.Path != winner.Path && main.Digest != winner.Digest
		f := check.FailIf(hidden && isCritical(winner), main.Path, "%s is defined %d times in the static pod folder", winner.Name, len(copies))
		if hidden {
			f.Summary = "The kubelet runs " + filepath.Base(winner.Path) + " instead of " + filepath.Base(main.Path)
		}
		fix := remedy.Repair("Move the copies of " + filepath.Base(main.Path) + " out of the static pod folder").OptInIf(i < 0)
		for _, other := range copies {
			if other.Path != main.Path {
				f = f.Evidencef(other.Path, "defines the same pod%s", check.Pick(other.Path == winner.Path, ", and wins because it sorts last", ""))
				fix.Actions = append(fix.Actions, remedy.MoveAside{Path: other.Path})
			}
		}
		for _, pair := range [][2]facts.Manifest{{main, winner}, {winner, main}} {
			differing := check.Filter(pair[0].Flags, func(flag facts.Setting) bool { return pair[1].Flags.Value(flag.Name) != pair[0].Flags.Value(flag.Name) })
			for _, flag := range differing[:min(2, len(differing))] {
				f = f.SettingEvidencef(flag, "--%s=%s is %s", flag.Name, flag.Value, check.Pick(pair[0].Path == main.Path, "not in effect", "in effect"))
			}
		}
		return check.Single(f.WithAliases(winner.Component).Advise("Keep backups outside %s.", v.Node.ManifestDir.Path).WithFix(fix))
	})
}

func ManifestMissing() check.Check {
	return check.Check{
		ID: checkid.ManifestMissing, Title: "Every part of the control plane has a manifest", Needs: check.NeedsControlPlane, Run: judgeMissing,
		Description: `A manifest that was moved out to restart its pod, and never moved back, leaves that component down without any error.`,
		Method:      `The folder holds the API server, the scheduler, the controller-manager, and etcd unless the API server names another machine's.`,
		ManualFix:   `Move it back, or write it anew with kubeadm init phase control-plane or etcd local, given the cluster's configuration.`,
	}
}

func judgeMissing(v *check.View) []finding.Finding {
	if dir := v.Node.ManifestDir; dir.State == facts.Denied {
		return check.Single(check.UnknownFile(dir.Path, dir.Outcome))
	}
	missing := check.Filter(facts.ControlPlane(), func(component string) bool {
		return !slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return m.Component == component }) && (component != facts.EtcdServer || wantsLocalEtcd(v))
	})
	if len(missing) == 0 {
		return nil
	}
	var names []string
	for _, component := range missing {
		names = append(names, check.DisplayName(component))
	}
	phase := map[string]string{facts.EtcdServer: "etcd local", facts.APIServer: "control-plane apiserver"}[missing[0]]
	phase = check.Pick(len(missing) > 1, "control-plane all", check.Pick(phase == "", "control-plane "+strings.TrimPrefix(missing[0], "kube-"), phase))
	return check.Single(check.Fail(strings.Join(missing, ","), "There is no manifest for %s", check.JoinNames(names)).WithAliases(missing...).
		Evidencef(v.Node.ManifestDir.Path, "has no file that defines %s", check.JoinNames(missing)).Because(finding.About(check.HalfWay, checkid.InitPhases), finding.Any(checkid.ManifestFolder)).
		Advise("If it was moved, move it back. Otherwise: kubeadm init phase %s --config YOUR-CONFIG", phase))
}

// wantsLocalEtcd reports whether the API server counts on an etcd that a manifest should start.
func wantsLocalEtcd(v *check.View) bool {
	servers := check.SplitList(v.Node.Flag(facts.APIServer, "etcd-servers"))
	answers := slices.ContainsFunc(v.Node.Etcd.External, func(p facts.Probe) bool { return !p.NoAnswer() })
	return len(servers) == 1 && check.AddrOf(servers[0]).IsLoopback() && !answers && strings.Contains(v.Node.Flag(facts.APIServer, "etcd-certfile"), "apiserver-etcd-client")
}
