package checks

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
)

// overManifests judges each manifest that the kubelet uses.
func (v *view) overManifests(judge func(facts.Manifest) []finding.Finding) []finding.Finding {
	var findings []finding.Finding
	for _, manifest := range v.Node.Manifests {
		if manifest.State == facts.Denied {
			return one(unread(manifest.Path, manifest.Outcome))
		} else if manifest.OK() && !manifest.Shadowed {
			findings = append(findings, judge(manifest)...)
		}
	}
	if v.Node.ManifestDir.State == facts.Denied {
		return one(unread(v.Node.ManifestDir.Path, v.Node.ManifestDir.Outcome))
	} else if len(v.Node.Manifests) == 0 {
		return one(skip("", "This node has no static pods"))
	}
	return findings
}

// matters reports whether the cluster depends on a static pod, rather than only a user's workload.
func matters(manifest facts.Manifest) bool {
	return facts.IsControlPlane(manifest.Component) || manifest.Namespace == "kube-system"
}

func manifestFolder() Check {
	return Check{
		ID: checkid.ManifestFolder, Title: "The kubelet reads the folder that holds the control plane", needs: joined, run: judgeFolder,
		Means:  `The kubelet starts static pods only from staticPodPath. If that is unset or leads elsewhere, the control plane never starts and nothing is logged.`,
		Proof:  `staticPodPath against the place where the control plane's manifests are.`,
		ByHand: `Set staticPodPath: /etc/kubernetes/manifests in the kubelet's configuration, and restart it.`,
	}
}

func judgeFolder(v *view) []finding.Finding {
	dir, setting := v.Node.ManifestDir, v.kubelet("staticPodPath")
	switch {
	case dir.State == facts.Denied:
		return one(unread(dir.Path, dir.Outcome))
	case !dir.OK() && dir.Exists():
		return one(failIf(v.Node.Role == facts.RoleControlPlane, dir.Path, "The static pod folder %s", state(dir)).With(problem(dir)).Advise("It should be a folder with nothing but manifests."))
	case len(v.Node.Manifests) == 0 || !v.knowsKubeletConfig():
		return one(skip(dir.Path, "There are no static pods, or the kubelet's configuration is not known"))
	case setting.Value == "" || filepath.Clean(setting.Value) != dir.Path:
		f := fail(dir.Path, "The kubelet does not look for static pods in %s", dir.Path).At(setting, "staticPodPath: %q", setting.Value).With(v.misspelt("staticPodPath")...)
		return one(f.See(dir.Path, "holds %s", count(len(v.Node.Manifests), "manifest")).Advise("Set staticPodPath: %s, and restart the kubelet.", dir.Path).
			Because(finding.About(noArguments, checkid.KubeletFlags)).
			Mend(remedy.Choice("Point the kubelet at "+dir.Path, remedy.SetKubelet{Key: "staticPodPath", Flag: "pod-manifest-path", Value: dir.Path})))
	}
	return one(pass(dir.Path, "%s holds %s", dir.Path, count(len(v.Node.Manifests), "manifest")))
}

func manifestParse() Check {
	return Check{
		ID: checkid.ManifestParse, Title: "Every file in the static pod folder is a valid pod", needs: joined, run: judgeParse,
		Means:  `The kubelet skips a file that it cannot parse, and stops its pod within 20 seconds. A key that it does not know, also for its case, it drops without a word.`,
		Proof:  `Each file that the kubelet would load, whatever its name, is decoded as the kubelet decodes it.`,
		ByHand: `Correct the line. Edit a copy outside the folder and move it in.`,
	}
}

func judgeParse(v *view) []finding.Finding {
	var findings []finding.Finding
	for _, manifest := range v.Node.Manifests {
		name, log := filepath.Base(manifest.Path), v.Node.Kubelet.Log
		refusals := facts.Log{Lines: only(log.Lines, func(l facts.LogLine) bool { return strings.Contains(l.Text, "Could not process manifest file") })}
		switch refusal := logged(refusals, manifest.Changed, `path="`+manifest.Path+`"`); {
		case manifest.State == facts.Denied || manifest.Shadowed:
		case !manifest.OK():
			lost := manifest.Component != "" && v.Node.Manifest(manifest.Component) == nil
			findings = append(findings, failIf(lost, manifest.Path, "The kubelet cannot load %s", name).With(problem(manifest.File)).Concerning(manifest.Component).
				Advise("%s", pick(lost, "Correct it; the kubelet picks it up by itself.", "Correct it, or move it out of the folder.")))
		case len(manifest.References) > 0 && v.minor() >= release.NoStaticPodRefs:
			findings = append(findings, failIf(matters(manifest), manifest.Path, "The kubelet refuses %s", name).Concerning(manifest.Component).
				See(manifest.Path, "refers to a %s, which a static pod may not", list(manifest.References)).Advise("Use a hostPath volume instead."))
		case refusal.Text != "" && v.within(time.Minute, refusal.Time): // it says so every 20 seconds
			findings = append(findings, failIf(matters(manifest), manifest.Path, "The kubelet refuses %s", name).Concerning(manifest.Component).
				With(quote(log.Source, refusal)...).Advise("Correct it; the kubelet picks it up by itself."))
		case len(manifest.UnknownKeys) > 0:
			unmounted := slices.ContainsFunc(manifest.Paths, func(p facts.PathFlag) bool { return !p.Mounted })
			decisive := slices.ContainsFunc(manifest.UnknownKeys, func(key facts.Setting) bool {
				return mentionsAny(key.Name[strings.LastIndexByte(key.Name, '.')+1:], "volume", "mount", "host", "command", "args", "path")
			})
			f := failIf(matters(manifest) && decisive && (unmounted || v.Live() && !v.works(manifest.Component)), manifest.Path,
				"The kubelet ignores %s in %s", count(len(manifest.UnknownKeys), "key"), name).Concerning(manifest.Component)
			for _, key := range manifest.UnknownKeys {
				f = f.At(key, "%s is not a key of a pod", key.Name)
			}
			findings = append(findings, f.Advise("Check the spelling, the case and the indentation."))
		}
	}
	return append(findings, only(v.overManifests(func(facts.Manifest) []finding.Finding { return nil }), func(f finding.Finding) bool {
		return f.Status == finding.Unknown || len(findings) == 0
	})...)
}

func manifestDuplicate() Check {
	return Check{
		ID: checkid.ManifestDuplicate, Title: "Each static pod is defined once", needs: joined, run: judgeDuplicates,
		Means:  `The kubelet reads every name that does not start with a dot, backups too. Of two files for one pod the one that sorts last wins, silently, so edits and upgrades have no effect.`,
		Proof:  `Two files with the same namespace and name, and the flags in which they differ.`,
		ByHand: `Move the copy out of the folder.`,
	}
}

func judgeDuplicates(v *view) []finding.Finding {
	return v.overManifests(func(winner facts.Manifest) []finding.Finding {
		copies := only(v.Node.Manifests, func(m facts.Manifest) bool { return m.OK() && m.Name == winner.Name && m.Namespace == winner.Namespace })
		if len(copies) < 2 {
			return nil
		}
		i := slices.IndexFunc(copies, func(m facts.Manifest) bool {
			return slices.Contains([]string{m.Name + ".yaml", m.Name + ".yml", m.Name + ".json", m.Name + ".manifest"}, filepath.Base(m.Path))
		})
		main := copies[max(i, 0)]
		hidden := main.Path != winner.Path && main.Digest != winner.Digest
		f := failIf(hidden && matters(winner), main.Path, "%s is defined %d times in the static pod folder", winner.Name, len(copies))
		if hidden {
			f.Summary = "The kubelet runs " + filepath.Base(winner.Path) + " instead of " + filepath.Base(main.Path)
		}
		fix := remedy.Repair("Move the copies of " + filepath.Base(main.Path) + " out of the static pod folder").ChoiceIf(i < 0)
		for _, other := range copies {
			if other.Path != main.Path {
				f = f.See(other.Path, "defines the same pod%s", pick(other.Path == winner.Path, ", and wins because it sorts last", ""))
				fix.Actions = append(fix.Actions, remedy.MoveAside{Path: other.Path})
			}
		}
		for _, pair := range [][2]facts.Manifest{{main, winner}, {winner, main}} {
			differing := only(pair[0].Flags, func(flag facts.Setting) bool { return pair[1].Flags.Value(flag.Name) != pair[0].Flags.Value(flag.Name) })
			for _, flag := range differing[:min(2, len(differing))] {
				f = f.At(flag, "--%s=%s is %s", flag.Name, flag.Value, pick(pair[0].Path == main.Path, "not in effect", "in effect"))
			}
		}
		return one(f.Concerning(winner.Component).Advise("Keep backups outside %s.", v.Node.ManifestDir.Path).Mend(fix))
	})
}

func manifestMissing() Check {
	return Check{
		ID: checkid.ManifestMissing, Title: "Every part of the control plane has a manifest", needs: controlPlane, run: judgeMissing,
		Means:  `A manifest that was moved out to restart its pod, and never moved back, leaves that component down without any error.`,
		Proof:  `The folder holds the API server, the scheduler, the controller-manager, and etcd unless the API server names another machine's.`,
		ByHand: `Move it back, or write it anew with kubeadm init phase control-plane or etcd local, given the cluster's configuration.`,
	}
}

func judgeMissing(v *view) []finding.Finding {
	if dir := v.Node.ManifestDir; dir.State == facts.Denied {
		return one(unread(dir.Path, dir.Outcome))
	}
	missing := only(facts.ControlPlane(), func(component string) bool {
		return !slices.ContainsFunc(v.Node.Manifests, func(m facts.Manifest) bool { return m.Component == component }) && (component != facts.EtcdServer || v.wantsLocalEtcd())
	})
	if len(missing) == 0 {
		return nil
	}
	var names []string
	for _, component := range missing {
		names = append(names, called(component))
	}
	phase := map[string]string{facts.EtcdServer: "etcd local", facts.APIServer: "control-plane apiserver"}[missing[0]]
	phase = pick(len(missing) > 1, "control-plane all", pick(phase == "", "control-plane "+strings.TrimPrefix(missing[0], "kube-"), phase))
	return one(fail(strings.Join(missing, ","), "There is no manifest for %s", list(names)).Concerning(missing...).
		See(v.Node.ManifestDir.Path, "has no file that defines %s", list(missing)).Because(finding.About(halfWay, checkid.InitPhases), finding.Any(checkid.ManifestFolder)).
		Advise("If it was moved, move it back. Otherwise: kubeadm init phase %s --config YOUR-CONFIG", phase))
}

// wantsLocalEtcd reports whether the API server counts on an etcd that a manifest should start.
func (v *view) wantsLocalEtcd() bool {
	servers := commas(v.Node.Flag(facts.APIServer, "etcd-servers"))
	answers := slices.ContainsFunc(v.Node.Etcd.External, func(p facts.Probe) bool { return !p.NoAnswer() })
	return len(servers) == 1 && addrOf(servers[0]).IsLoopback() && !answers && strings.Contains(v.Node.Flag(facts.APIServer, "etcd-certfile"), "apiserver-etcd-client")
}
