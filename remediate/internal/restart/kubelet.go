package restart

import (
	"context"
	"path/filepath"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

// bootstrapTime is how long after its start a joining kubelet writes kubelet.conf itself.
const bootstrapTime = 30 * time.Second

func (g Guard) checkKubelet(ctx context.Context) error {
	kubelet := g.node().Kubelet
	unit := kubelet.Unit.Value
	if !g.kubeletWorks() {
		return g.checkPendingManifests(kubeletUnit)
	}
	if err := g.wouldStart(kubeletUnit, stopKubelet, finding.Any(checkid.KubeletUnit)); err != nil {
		return err
	}

	files := kubelet.ConfigFiles
	var dirs []string
	if dir := kubelet.Settings.Value("config-dir"); dir != "" {
		dirs = append(dirs, filepath.Clean(dir))
	}
	if k := g.node().Kubeconfig(facts.KubeletName); k != nil && !g.isProven(k.Path) {
		if changedSince(k.File, unit.Started.Add(bootstrapTime)) {
			files = append([]facts.File{k.File}, files...)
		}
	}
	changes := g.changesOfService(ctx, unit, kubelet.Program.Path)
	return unseen(kubeletUnit, append(changes, g.changedFilesOrDirs(unit.Started, files, dirs...)...))
}

// kubeletWorks is false in a crash loop, where the kubelet has just read all its files.
func (g Guard) kubeletWorks() bool {
	kubelet := g.node().Kubelet
	return g.node().Initialized() && kubelet.Unit.Value.Running() && !kubelet.Health.Failed()
}
