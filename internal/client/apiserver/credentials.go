package apiserver

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/rootfs"
)

// KubeconfigFlags is --kubeconfig and --context. Journals store it.
type KubeconfigFlags struct {
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Context    string `json:"context,omitempty"`
}

// Explicit reports whether the user named a file or a context.
func (f KubeconfigFlags) Explicit() bool { return f.Kubeconfig != "" || f.Context != "" }

// KubectlFlags returns what kubectl needs to reach the same cluster, as shell words.
func (f KubeconfigFlags) KubectlFlags() []string {
	var flags []string
	if f.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig", redact.Quote(f.Paths()[0]))
	}
	if f.Context != "" {
		flags = append(flags, "--context", redact.Quote(f.Context))
	}
	return flags
}

// Paths returns the files that kubectl would read.
func (f KubeconfigFlags) Paths() []string {
	named := filepath.SplitList(os.Getenv("KUBECONFIG"))
	if f.Kubeconfig != "" {
		named = []string{f.Kubeconfig}
	}
	var paths []string
	for _, path := range named {
		if path == "" {
			continue
		}
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		paths = append(paths, path)
	}
	if len(paths) == 0 {
		return []string{homeKubeconfig()}
	}
	return paths
}

// Load reads the context that kubectl would use with these flags.
func (f KubeconfigFlags) Load(fs rootfs.FS) kubeconfig.Kubeconfig {
	return kubeconfig.Load(fs, kubeconfig.Source{Paths: f.Paths(), Context: f.Context})
}

func homeKubeconfig() string {
	home, _ := os.UserHomeDir() // a systemd unit has no HOME
	return filepath.Join(cmp.Or(home, "/root"), ".kube", "config")
}

// Candidates lists the credentials to try, best first, or says why there are none. On a node, and
// unless the user chose, only those for the node's own cluster count. own are the node's kubeconfigs.
func (f KubeconfigFlags) Candidates(fs rootfs.FS, node *facts.Node, own []kubeconfig.Kubeconfig) ([]kubeconfig.Kubeconfig, facts.Outcome) {
	if f.Explicit() || !node.InCluster() {
		k := f.Load(fs)
		if !k.Facts.OK() {
			reason := k.Facts.Path + ": " + cmp.Or(k.Facts.Error, "no such file")
			return nil, facts.Outcome{State: k.Facts.State, Error: reason}
		}
		return []kubeconfig.Kubeconfig{k}, facts.Outcome{}
	}
	ofNode, whyNone := nodeCandidates(node, own)
	candidates := append(f.userCandidates(fs, node), ofNode...)
	slices.SortStableFunc(candidates, func(a, b kubeconfig.Kubeconfig) int { return rank(a) - rank(b) })
	return candidates, whyNone
}

// userCandidates returns the user's contexts that trust this node's CA. Their others may be other clusters.
func (f KubeconfigFlags) userCandidates(fs rootfs.FS, node *facts.Node) []kubeconfig.Kubeconfig {
	sources := slices.CompactFunc([][]string{f.Paths(), {homeKubeconfig()}}, slices.Equal)
	var candidates []kubeconfig.Kubeconfig
	for _, paths := range sources {
		for _, k := range kubeconfig.LoadContexts(fs, kubeconfig.Source{Paths: paths}) {
			if k.Facts.OK() && k.Trusts(node.ClusterCA) {
				candidates = append(candidates, k)
			}
		}
	}
	return candidates
}

func nodeCandidates(node *facts.Node, own []kubeconfig.Kubeconfig) ([]kubeconfig.Kubeconfig, facts.Outcome) {
	var candidates []kubeconfig.Kubeconfig
	whyNone := facts.Outcome{State: facts.Absent, Error: "no kubeconfig for this node's cluster was found"}
	for _, client := range []string{facts.Admin, facts.SuperAdmin, facts.KubeletName} {
		i := slices.IndexFunc(own, func(k kubeconfig.Kubeconfig) bool { return k.Facts.Client == client })
		if i < 0 {
			continue
		}
		k := own[i]
		if k.Facts.State == facts.Denied && whyNone.State != facts.Denied {
			whyNone = facts.Outcome{State: facts.Denied, Error: k.Facts.Path + " is readable only by root"}
		}
		// An admin.conf may be left over from another cluster. The kubelet's cluster is the node's.
		sameCluster := client == facts.KubeletName || len(node.ClusterCA) == 0 || k.Trusts(node.ClusterCA)
		if !k.Facts.OK() || !sameCluster {
			continue
		}
		candidates = append(candidates, k)
		// The local API server may answer while the load balancer in front of it does not.
		if local := node.LocalAPIServer(); local != "" && local != k.Cluster.Server {
			k.Cluster.Server = local
			candidates = append(candidates, k)
		}
	}
	return candidates, whyNone
}

// rank puts a plugin late, since it may open a browser or ask for a password, and the kubelet last,
// since it may read little.
func rank(k kubeconfig.Kubeconfig) int {
	switch {
	case k.Facts.Client == facts.KubeletName:
		return 2
	case k.Facts.Credentials == facts.ByPlugin:
		return 1
	}
	return 0
}
