package controlplane

import (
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

func ManifestMounts() check.Check {
	return check.Check{
		ID: checkid.ManifestMounts, Title: "Every hostPath volume exists, and is of its stated type", Needs: check.NeedsInitialized, Run: judgeMounts,
		Description: `With "hostPath type check failed" the kubelet never creates the container, so there is no log to read.`,
		Method:      `Each hostPath against its type.`,
		ManualFix:   `Create or restore the path, or correct the volume.`,
	}
}

func judgeMounts(v *check.View) []finding.Finding {
	return overManifests(v, func(manifest facts.Manifest) (findings []finding.Finding) {
		for _, mount := range manifest.Mounts {
			host, wantsFile := mount.Host, strings.HasPrefix(mount.Type, "File")
			var wrong string
			switch {
			case mount.Type == "" || host.State == facts.Denied || v.OutsideRoot(host.Path):
			case host.State == facts.Absent && !strings.HasSuffix(mount.Type, "OrCreate"):
				wrong = "does not exist"
			case host.OK() && wantsFile && host.Mode.IsDir():
				wrong = "is a folder"
			case host.OK() && strings.HasPrefix(mount.Type, "Directory") && !host.Mode.IsDir():
				wrong = "is not a folder"
			}
			if wrong != "" {
				findings = append(findings, check.FailIf(isCritical(manifest) && !startedBefore(v, manifest.Component, host), host.Path, "A volume of %s cannot be mounted", check.DisplayName(manifest.Component)).
					SettingEvidencef(facts.Setting{Source: manifest.Path, Line: mount.Line}, "hostPath of type %s", mount.Type).Evidencef(host.Path, "%s", wrong).WithAliases(manifest.Component).
					Advise("Restore that path, or correct the volume.").Because(finding.About(manifest.Component, checkid.ManifestDuplicate)))
			}
		}
		return findings
	})
}

func ManifestPaths() check.Check {
	return check.Check{
		ID: checkid.ManifestPaths, Title: "Every file that a flag names is there for its container", Needs: check.NeedsInitialized, Run: judgePaths,
		Description: `A static pod sees only what is mounted. A flag added for encryption, auditing or OIDC without a volume gives "no such file" for a file that exists.`,
		Method:      `Each flag whose value is a path is followed through the volume mounts to the host.`,
		ManualFix:   `Add a hostPath volume and its mount, and the same under extraVolumes in kubeadm-config. Never drop an encryption flag.`,
	}
}

func judgePaths(v *check.View) []finding.Finding {
	return overManifests(v, func(manifest facts.Manifest) (findings []finding.Finding) {
		component, paths := v.Node.Component(manifest.Component), manifest.Paths
		if component.Config != nil {
			paths = check.Filter(paths, func(p facts.PathFlag) bool { return p.Name != "kubeconfig" })
			if component.Kubeconfig != nil {
				paths = append(paths, *component.Kubeconfig)
			}
		}
		said, seen := v.FatalLogLineOf(manifest.Component), map[string]bool{}
		for _, path := range paths {
			// Outside the control plane a path may be in the image, or be written to.
			proved := facts.IsControlPlane(manifest.Component) && !v.ComponentWorks(manifest.Component) || strings.Contains(said.Text, path.Value)
			f := check.FailIf(isCritical(manifest) && proved, path.Value, "%s is told to read %s, which does not exist", check.CapitalizedName(manifest.Component), path.Value).
				SettingEvidencef(path.Setting, "%s%s=%s", check.Pick(strings.Contains(path.Name, "."), "", "--"), path.Name, path.Value).WithAliases(manifest.Component).
				Because(finding.About(manifest.Component, checkid.ManifestDuplicate, checkid.ManifestParse), finding.About(path.Host.Path, checkid.PKIFiles, checkid.KubeconfigFile, checkid.ManifestMounts))
			switch {
			case seen[path.Value] || !facts.IsControlPlane(manifest.Component) && !proved || v.OutsideRoot(path.Host.Path) && path.Mounted:
				continue
			case !path.Mounted && path.Host.OK():
				f.Summary = check.CapitalizedName(manifest.Component) + " cannot see " + path.Value + ": it is not mounted"
				f = f.Evidencef(path.Value, "exists on the host, but no volume covers it").Advise("Add a hostPath volume and a volumeMount for it.").
					WithFix(remedy.OptIn("Mount "+path.Value+" into "+check.DisplayName(manifest.Component), remedy.AddMount{Component: manifest.Component, Path: path.Value}))
			case !path.Mounted:
				f = f.Evidencef(path.Value, "is neither on the host nor in a volume").Advise("Correct the path, or create the file and mount it.")
			case path.Host.State == facts.Absent && (proved || !judgedElsewhere(v, path.Host.Path)):
				f = f.WithEvidence(check.FileEvidence(path.Host)).Advise("Correct the path, or restore the file.")
			default:
				continue
			}
			if strings.Contains(said.Text, path.Value) {
				f = f.WithEvidence(check.LogEvidence("its log", said)...)
			}
			seen[path.Value], findings = true, append(findings, f)
		}
		return findings
	})
}

func judgedElsewhere(v *check.View, path string) bool {
	return slices.ContainsFunc(v.Node.PKI, func(p facts.KeyPair) bool { return p.Path == path || p.Key.Path == path }) ||
		slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.Path == path })
}

// otherPort is the alias of an API server that has moved away from its clients.
const otherPort = "another port"

func ManifestFlags() check.Check {
	return check.Check{
		ID: checkid.ManifestFlags, Title: "The control plane knows its flags", Needs: check.NeedsInitialized, Run: judgeManifestFlags,
		Description: `An unknown flag, often one that an upgrade removed, ends the program at once. --anonymous-auth=false makes the API server fail its own probes.`,
		Method:      `The flags against those removed in the image's release, and against the container's last words.`,
		ManualFix:   `Remove the flag from the manifest, and from extraArgs in the kubeadm-config ConfigMap, or the next upgrade writes it back.`,
	}
}

func judgeManifestFlags(v *check.View) []finding.Finding {
	return overManifests(v, func(manifest facts.Manifest) []finding.Finding {
		name, said := manifest.Component, v.FatalLogLineOf(manifest.Component)
		f := check.FailIf(isCritical(manifest), manifest.Path, "").WithAliases(name).Because(finding.About(name, checkid.ManifestDuplicate))
		if flag, _ := manifest.Flags.Get("anonymous-auth"); flag.Value == "false" && name == facts.APIServer && manifest.HealthURL != "" && !v.Node.Component(name).Health.OK() {
			f.Summary = "The API server refuses its own health probes, so the kubelet keeps restarting it"
			return check.Single(f.SettingEvidencef(flag, "--anonymous-auth=false").Evidencef(manifest.HealthURL, "is asked without credentials").
				Advise("Remove the flag, or allow anonymous requests for the health paths and cluster-info only, through --authentication-config."))
		}
		if port, _ := manifest.Flags.Get("secure-port"); name == facts.APIServer && port.Value != "" && manifest.HealthURL != "" &&
			check.ParseURL(manifest.HealthURL).Port() != port.Value && !v.Node.Component(name).Health.OK() {
			f.Summary = "The API server listens on another port than it is expected on"
			return check.Single(f.SettingEvidencef(port, "--secure-port=%s", port.Value).Evidencef(manifest.HealthURL, "is what its probes ask").WithAliases(otherPort).
				Advise("Change the flag back, or the probes and every kubeconfig too."))
		}
		fix := remedy.Repair("Drop the flags that " + check.DisplayName(name) + " does not have").WithNote("Remove them from extraArgs in the kubeadm-config ConfigMap too, or kubeadm upgrade writes them back.")
		var names []string
		for _, flag := range manifest.Flags {
			switch removed := release.FlagRemovedIn(name, flag.Name); {
			case slices.Contains(names, "--"+flag.Name):
				continue
			case removed > 0 && (v.MinorOf(name) >= removed && !healthySinceEdit(v, manifest) || check.UnknownFlag(said.Text) == flag.Name):
				f = f.SettingEvidencef(flag, "--%s was removed in 1.%d", flag.Name, removed)
			case check.UnknownFlag(said.Text) == flag.Name:
				f, fix = f.SettingEvidencef(flag, "--%s=%s", flag.Name, flag.Value), fix.OptInIf(true) // it may be a slip of the pen for one that matters
			default:
				continue
			}
			names, fix.Actions = append(names, "--"+flag.Name), append(fix.Actions, remedy.RemovePodFlag{Component: name, Flag: flag.Name})
		}
		if len(names) == 0 {
			return nil
		}
		f.Summary = check.CapitalizedName(name) + " does not know " + check.JoinNames(names)
		return check.Single(f.WithEvidence(check.LogEvidence("its log", said)...).Advise("Remove or correct it.").WithFix(fix))
	})
}

// healthySinceEdit reports whether a component has shown that it can run on this very manifest.
func healthySinceEdit(v *check.View, manifest facts.Manifest) bool {
	return v.ComponentWorks(manifest.Component) && v.StartedAt(manifest.Component).After(manifest.Changed.Add(time.Second))
}
