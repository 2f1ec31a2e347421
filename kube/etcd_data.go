package kube

import (
	"cmp"
	"context"
	"path"
	"slices"

	"kdoctor/internal/client/etcd"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// populated looks for what kubeadm init creates and the API server does not. It asks etcd, since an API server goes
// on serving its cache after the data is gone.
func populated(ctx context.Context, client *etcd.Client, node *facts.Node) facts.Fact[bool] {
	root := cmp.Or(node.Flag(facts.APIServer, "etcd-prefix"), "/registry")
	for _, objects := range []string{"configmaps/kube-system/kubeadm-config", "daemonsets", "deployments"} {
		found, err := client.HasPrefix(ctx, path.Join("/", root, objects))
		if err != nil {
			return facts.Missing[bool](facts.Outcome{State: facts.Failed, Error: redact.Line(err.Error())})
		}
		if found {
			return facts.Known(true)
		}
	}
	return facts.Known(false)
}

// otherEtcdData finds the databases that etcd does not use, where restores and upgrades leave them.
// The latest is first.
func (r reader) otherEtcdData(node *facts.Node) []facts.File {
	const (
		database = etcd.DatabaseFile
		maxFiles = 5
	)
	manifest := node.Manifest(facts.EtcdServer)
	dataDir := facts.EtcdDataDir(node)
	dirs := []string{
		dataDir + "*", dataDir + "/*", "/var/lib/*etcd*", "/var/lib/etcd/*",
		facts.KubernetesDir + "/tmp/kubeadm-backup-etcd-*/etcd",
	}
	for _, mount := range manifest.Mounts {
		dirs = append(dirs, mount.Host.Path)
	}
	var paths []string
	for _, dir := range dirs {
		paths = append(paths, r.FS.Glob(dir+database)...)
	}
	slices.Sort(paths)

	var files []facts.File
	for _, path := range slices.Compact(paths) {
		if inUse := path == dataDir+database && manifest.KeepsDataOnHost(); !inUse {
			files = append(files, r.FS.Stat(path))
		}
	}
	slices.SortStableFunc(files, func(a, b facts.File) int { return b.Modified.Compare(a.Modified) })
	return files[:min(len(files), maxFiles)]
}
