package controlplane

import (
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
)

// ManifestDuplicate finds a static pod that several files define, as when a backup was left beside its manifest.
func ManifestDuplicate() check.Check {
	return check.Check{
		ID:     checkid.ManifestDuplicate,
		Title:  "Each static pod is defined once",
		Needs:  check.NeedsInitialized,
		Reads:  input.Files,
		Breaks: []capability.Kind{capability.Manifest},
		Signs:  capability.AnyError(),
		Run:    checkDuplicates,
		Description: `The kubelet reads every file whose name does not start with a dot, including backups. If two files
			define one pod, the one that sorts last silently wins, so edits and upgrades have no effect.`,
		Method: `kdoctor looks for files that define pods with the same namespace and name, and shows the flags in
			which they differ.`,
		ManualFix: `Move the copy out of the directory.`,
	}
}

func checkDuplicates(v *check.View) []finding.Finding {
	unique := check.Pass("", "No other file defines the pod of %s", manifestNames(v))
	return check.OrDefault(forEachManifest(v, checkCopiesOf), unique)
}

// checkCopiesOf looks for other files that define the same pod as the manifest that the kubelet uses.
func checkCopiesOf(v *check.View, used facts.Manifest) []finding.Finding {
	copies := check.Filter(v.Node.Manifests, func(m facts.Manifest) bool {
		return m.OK() && m.Name == used.Name && m.Namespace == used.Namespace
	})
	if len(copies) == 0 || copies[len(copies)-1].Path != used.Path { // one finding for each pod
		return nil
	}
	copies = withoutLinkTargets(copies)
	if len(copies) < 2 {
		return nil
	}
	original, certain := findOriginal(copies)
	overridden := original.Path != used.Path && original.Digest != used.Digest
	f := check.FailIf(overridden && isCritical(used), original.Path,
		"%s is defined %d times in the static pod directory", used.Name, len(copies))
	if overridden {
		f.Summary = "The kubelet runs " + filepath.Base(used.Path) + " instead of " + filepath.Base(original.Path)
	}

	// Of two files that differ, either may be the one that is meant.
	differ := slices.ContainsFunc(copies, func(m facts.Manifest) bool { return m.Digest != original.Digest })
	fix := remedy.Repair("Move the copies of " + filepath.Base(original.Path) + " out of the static pod directory").
		OptInIf(!certain || differ)
	for _, other := range copies {
		if other.Path == original.Path {
			continue
		}
		detail := "defines the same pod"
		if other.Path == used.Path {
			detail += ", and wins because it sorts last"
		}
		f = f.Evidencef(other.Path, "%s", detail)
		fix.Actions = append(fix.Actions, remedy.MoveAside{Path: other.Path, Successor: original.Path})
	}
	f = f.WithEvidence(differingFlags(original, used, original.Path)...).
		WithEvidence(differingFlags(used, original, original.Path)...).
		Affects(used.Component).
		Advise("Keep backups outside %s.", v.Node.ManifestDir.Path).
		WithFix(fix)
	return check.Single(f)
}

// withoutLinkTargets counts a file and a symlink to it as one, since they can never differ.
func withoutLinkTargets(copies []facts.Manifest) []facts.Manifest {
	return check.Filter(copies, func(m facts.Manifest) bool {
		return !slices.ContainsFunc(copies, func(link facts.Manifest) bool {
			return link.Link == m.Path || link.Link != "" && filepath.Join(filepath.Dir(link.Path), link.Link) == m.Path
		})
	})
}

// findOriginal returns the file that is named after its pod. If none is, it guesses the first.
func findOriginal(copies []facts.Manifest) (original facts.Manifest, certain bool) {
	for _, m := range copies {
		extension, named := strings.CutPrefix(filepath.Base(m.Path), m.Name)
		if named && slices.Contains([]string{".yaml", ".yml", ".json", ".manifest"}, extension) {
			return m, true
		}
	}
	return copies[0], false
}

// differingFlags is the evidence of the first few flags of a manifest that have another value in the other.
// Where the two differ, the file at originalPath is the one that the kubelet ignores.
func differingFlags(manifest, other facts.Manifest, originalPath string) []finding.Evidence {
	const shown = 2
	differing := check.Filter(manifest.Flags, func(flag facts.Setting) bool {
		return manifest.Flags.Value(flag.Name) != other.Flags.Value(flag.Name)
	})
	state := "in effect"
	if manifest.Path == originalPath {
		state = "not in effect"
	}
	var f finding.Finding
	for _, flag := range differing[:min(shown, len(differing))] {
		f = f.SettingEvidencef(flag, "--%s=%s is %s", flag.Name, flag.Value, state)
	}
	return f.Evidence
}
