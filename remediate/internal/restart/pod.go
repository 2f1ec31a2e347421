package restart

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/remediate/internal/step"
)

// checkPod lets a static pod that does not work restart into anything: it has nothing to lose.
func (g Guard) checkPod(name string) error {
	if err := g.checkEtcdKeepsItsData(name); err != nil {
		return err
	}
	component := g.node().Component(name)
	container := g.node().Container(name)
	if container == nil || !container.Running || component.Health.Failed() || g.isStuck(name) {
		return nil
	}
	if err := g.wouldStart(name, stopPod(*component), finding.About(name, checkid.ComponentRunning)); err != nil {
		return err
	}
	var files []facts.File
	for _, path := range g.node().Manifest(name).Paths {
		files = append(files, path.Host)
	}
	if k := g.node().Kubeconfig(name); k != nil {
		files = append(files, k.File)
	}
	files = slices.DeleteFunc(files, func(file facts.File) bool {
		return !file.Mode.IsRegular() || g.isProven(file.Path) || g.isSameKey(file.Path, container.Started)
	})
	changes := g.changedFiles(container.Started, files...)
	slices.Sort(changes) // several flags may name one file
	return unseen(name, slices.Compact(changes))
}

// checkKubeletIsThere keeps a container from being stopped with nothing to start it again.
func (g Guard) checkKubeletIsThere(name string) error {
	container := g.node().Container(name)
	startsKubelet := slices.ContainsFunc(g.Steps, func(s *step.Step) bool {
		return s.RestartUnit != nil && s.RestartUnit.Unit == kubeletUnit
	})
	if container == nil || !container.Running || g.kubeletWorks() || startsKubelet {
		return nil
	}
	return fmt.Errorf("the kubelet does not work, so nothing would start %s again. Fix that first", name)
}

// checkRestoredManifest is for undoing the removal of a copy. That may win again, over an upgrade or a restore of etcd.
func (g Guard) checkRestoredManifest(edit *step.FileEdit) error {
	current := g.node().Manifest(edit.Pod)
	if !g.isUndo() || edit.After != nil || current == nil {
		return nil
	}
	wins := filepath.Base(edit.Path) > filepath.Base(current.Path)
	if !wins || !changedSince(current.File, g.UndoOf) || g.isOwn(current.Path) {
		return nil
	}
	return &UnseenError{fmt.Sprintf("%s has changed since the fix, and putting %s back would override that", current.Path, edit.Path)}
}

// isStuck reports whether a component passes its health check, but fails for want of its newer files.
func (g Guard) isStuck(name string) bool {
	return slices.ContainsFunc(g.Diagnose(g.Snapshot), func(f finding.Finding) bool {
		return f.ID == checkid.ComponentStale && f.Subject == name && f.Status == finding.Fail
	})
}

// isProven reports whether a kubeconfig or a certificate is known to work, or is one that the plan makes work.
func (g Guard) isProven(path string) bool {
	if g.editOf(path) != nil {
		return true
	}
	for _, k := range g.node().Kubeconfigs {
		if k.Path == path {
			return k.Probe.OK()
		}
	}
	return slices.ContainsFunc(g.node().PKI, func(pair facts.KeyPair) bool {
		cert := pair.Certificate
		inDate := g.Snapshot.Taken.After(cert.NotBefore) && g.Snapshot.Taken.Before(cert.NotAfter)
		fits := pair.KeyMatches.Value && pair.Chains.Value && !cert.IsCA
		return (pair.Path == path || pair.Key.Path == path) && inDate && fits
	})
}

// isSameKey reports whether a private key fits a certificate that has not changed since a start. It is then the key
// that was loaded, whatever its file's times say: a CA's key may be taken away, and brought back for a repair.
func (g Guard) isSameKey(path string, started time.Time) bool {
	return slices.ContainsFunc(g.node().PKI, func(pair facts.KeyPair) bool {
		return pair.Key.Path == path && pair.KeyMatches.Value && !changedSince(pair.File, started)
	})
}

// checkPendingManifests is for starting the kubelet or the runtime. The control plane outlives both, and the
// kubelet then acts at once on what happened to the manifests meanwhile.
func (g Guard) checkPendingManifests(unit string) error {
	// On a worker, such a process is a user's pod: the control plane of another cluster.
	if g.node().Role == facts.RoleWorker {
		return nil
	}
	var changes []string
	for _, name := range facts.ControlPlane() {
		manifest := g.node().Manifest(name)
		process, found := g.findProcess(name)
		switch {
		case !found:
		case manifest == nil:
			changes = append(changes, name+" runs, but no longer has a manifest that loads, and would be stopped")
		case g.isOwn(manifest.Path):
		case name == facts.EtcdServer && g.servesOtherData(process):
			changes = append(changes, fmt.Sprintf("%s moves etcd to the data in %s", manifest.Path, facts.EtcdDataDir(g.node())))
		case g.differsFromManifest(process, manifest):
			changes = append(changes, fmt.Sprintf("%s changed after %s started", manifest.Path, name))
		}
	}
	return unseen(unit, changes)
}

// servesOtherData compares the directory that etcd has mounted with the one that its manifest names.
func (g Guard) servesOtherData(etcd process) bool {
	inside := etcd.flag("data-dir")
	served, err := os.Stat(fmt.Sprintf("%s/proc/%d/root%s", g.Target.Root, etcd.pid, inside))
	if err != nil || inside == "" {
		return false
	}
	next, err := os.Stat(g.Target.Root + facts.EtcdDataDir(g.node()))
	return err != nil || !os.SameFile(served, next)
}
