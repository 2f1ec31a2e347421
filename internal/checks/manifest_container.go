package checks

import (
	"slices"
	"strings"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/release"
	"kdoctor/internal/remedy"
)

func manifestMounts() Check {
	return Check{
		ID: checkid.ManifestMounts, Title: "Every hostPath volume exists, and is of its stated type", needs: joined, run: judgeMounts,
		Means:  `With "hostPath type check failed" the kubelet never creates the container, so there is no log to read.`,
		Proof:  `Each hostPath against its type.`,
		ByHand: `Create or restore the path, or correct the volume.`,
	}
}

func judgeMounts(v *view) []finding.Finding {
	return v.overManifests(func(manifest facts.Manifest) (findings []finding.Finding) {
		for _, mount := range manifest.Mounts {
			host, wantsFile := mount.Host, strings.HasPrefix(mount.Type, "File")
			var wrong string
			switch {
			case mount.Type == "" || host.State == facts.Denied || v.notCopied(host.Path):
			case host.State == facts.Absent && !strings.HasSuffix(mount.Type, "OrCreate"):
				wrong = "does not exist"
			case host.OK() && wantsFile && host.Mode.IsDir():
				wrong = "is a folder"
			case host.OK() && strings.HasPrefix(mount.Type, "Directory") && !host.Mode.IsDir():
				wrong = "is not a folder"
			}
			if wrong != "" {
				findings = append(findings, failIf(matters(manifest) && !v.outlives(manifest.Component, host), host.Path, "A volume of %s cannot be mounted", called(manifest.Component)).
					At(facts.Setting{Source: manifest.Path, Line: mount.Line}, "hostPath of type %s", mount.Type).See(host.Path, "%s", wrong).Concerning(manifest.Component).
					Advise("Restore that path, or correct the volume.").Because(finding.About(manifest.Component, checkid.ManifestDuplicate)))
			}
		}
		return findings
	})
}

func manifestPaths() Check {
	return Check{
		ID: checkid.ManifestPaths, Title: "Every file that a flag names is there for its container", needs: joined, run: judgePaths,
		Means:  `A static pod sees only what is mounted. A flag added for encryption, auditing or OIDC without a volume gives "no such file" for a file that exists.`,
		Proof:  `Each flag whose value is a path is followed through the volume mounts to the host.`,
		ByHand: `Add a hostPath volume and its mount, and the same under extraVolumes in kubeadm-config. Never drop an encryption flag.`,
	}
}

func judgePaths(v *view) []finding.Finding {
	return v.overManifests(func(manifest facts.Manifest) (findings []finding.Finding) {
		component, paths := v.Node.Component(manifest.Component), manifest.Paths
		if component.Config != nil {
			paths = only(paths, func(p facts.PathFlag) bool { return p.Name != "kubeconfig" })
			if component.Kubeconfig != nil {
				paths = append(paths, *component.Kubeconfig)
			}
		}
		said, seen := v.lastWordsOf(manifest.Component), map[string]bool{}
		for _, path := range paths {
			// Outside the control plane a path may be in the image, or be written to.
			proved := facts.IsControlPlane(manifest.Component) && !v.works(manifest.Component) || strings.Contains(said.Text, path.Value)
			f := failIf(matters(manifest) && proved, path.Value, "%s is told to read %s, which does not exist", opening(manifest.Component), path.Value).
				At(path.Setting, "%s%s=%s", pick(strings.Contains(path.Name, "."), "", "--"), path.Name, path.Value).Concerning(manifest.Component).
				Because(finding.About(manifest.Component, checkid.ManifestDuplicate, checkid.ManifestParse), finding.About(path.Host.Path, checkid.PKIFiles, checkid.KubeconfigFile, checkid.ManifestMounts))
			switch {
			case seen[path.Value] || !facts.IsControlPlane(manifest.Component) && !proved || v.notCopied(path.Host.Path) && path.Mounted:
				continue
			case !path.Mounted && path.Host.OK():
				f.Summary = opening(manifest.Component) + " cannot see " + path.Value + ": it is not mounted"
				f = f.See(path.Value, "exists on the host, but no volume covers it").Advise("Add a hostPath volume and a volumeMount for it.").
					Mend(remedy.Choice("Mount "+path.Value+" into "+called(manifest.Component), remedy.AddMount{Component: manifest.Component, Path: path.Value}))
			case !path.Mounted:
				f = f.See(path.Value, "is neither on the host nor in a volume").Advise("Correct the path, or create the file and mount it.")
			case path.Host.State == facts.Absent && (proved || !v.judgedElsewhere(path.Host.Path)):
				f = f.With(problem(path.Host)).Advise("Correct the path, or restore the file.")
			default:
				continue
			}
			if strings.Contains(said.Text, path.Value) {
				f = f.With(quote("its log", said)...)
			}
			seen[path.Value], findings = true, append(findings, f)
		}
		return findings
	})
}

func (v *view) judgedElsewhere(path string) bool {
	return slices.ContainsFunc(v.Node.PKI, func(p facts.KeyPair) bool { return p.Path == path || p.Key.Path == path }) ||
		slices.ContainsFunc(v.Node.Kubeconfigs, func(k facts.Kubeconfig) bool { return k.Path == path })
}

// otherPort is the alias of an API server that has moved away from its clients.
const otherPort = "another port"

func manifestFlags() Check {
	return Check{
		ID: checkid.ManifestFlags, Title: "The control plane knows its flags", needs: joined, run: judgeManifestFlags,
		Means:  `An unknown flag, often one that an upgrade removed, ends the program at once. --anonymous-auth=false makes the API server fail its own probes.`,
		Proof:  `The flags against those removed in the image's release, and against the container's last words.`,
		ByHand: `Remove the flag from the manifest, and from extraArgs in the kubeadm-config ConfigMap, or the next upgrade writes it back.`,
	}
}

func judgeManifestFlags(v *view) []finding.Finding {
	return v.overManifests(func(manifest facts.Manifest) []finding.Finding {
		name, said := manifest.Component, v.lastWordsOf(manifest.Component)
		f := failIf(matters(manifest), manifest.Path, "").Concerning(name).Because(finding.About(name, checkid.ManifestDuplicate))
		if flag, _ := manifest.Flags.Get("anonymous-auth"); flag.Value == "false" && name == facts.APIServer && manifest.HealthURL != "" && !v.Node.Component(name).Health.OK() {
			f.Summary = "The API server refuses its own health probes, so the kubelet keeps restarting it"
			return one(f.At(flag, "--anonymous-auth=false").See(manifest.HealthURL, "is asked without credentials").
				Advise("Remove the flag, or allow anonymous requests for the health paths and cluster-info only, through --authentication-config."))
		}
		if port, _ := manifest.Flags.Get("secure-port"); name == facts.APIServer && port.Value != "" && manifest.HealthURL != "" &&
			parseURL(manifest.HealthURL).Port() != port.Value && !v.Node.Component(name).Health.OK() {
			f.Summary = "The API server listens on another port than it is expected on"
			return one(f.At(port, "--secure-port=%s", port.Value).See(manifest.HealthURL, "is what its probes ask").Concerning(otherPort).
				Advise("Change the flag back, or the probes and every kubeconfig too."))
		}
		fix := remedy.Repair("Drop the flags that " + called(name) + " does not have").Noting("Remove them from extraArgs in the kubeadm-config ConfigMap too, or kubeadm upgrade writes them back.")
		var names []string
		for _, flag := range manifest.Flags {
			switch removed := release.FlagRemovedIn(name, flag.Name); {
			case slices.Contains(names, "--"+flag.Name):
				continue
			case removed > 0 && (v.minorOf(name) >= removed && !v.provenOn(manifest) || unknownFlag(said.Text) == flag.Name):
				f = f.At(flag, "--%s was removed in 1.%d", flag.Name, removed)
			case unknownFlag(said.Text) == flag.Name:
				f, fix = f.At(flag, "--%s=%s", flag.Name, flag.Value), fix.ChoiceIf(true) // it may be a slip of the pen for one that matters
			default:
				continue
			}
			names, fix.Actions = append(names, "--"+flag.Name), append(fix.Actions, remedy.RemovePodFlag{Component: name, Flag: flag.Name})
		}
		if len(names) == 0 {
			return nil
		}
		f.Summary = opening(name) + " does not know " + list(names)
		return one(f.With(quote("its log", said)...).Advise("Remove or correct it.").Mend(fix))
	})
}

// provenOn reports whether a component has shown that it can run on this very manifest.
func (v *view) provenOn(manifest facts.Manifest) bool {
	return v.works(manifest.Component) && v.startedAt(manifest.Component).After(manifest.Changed.Add(time.Second))
}
