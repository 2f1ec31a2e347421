package kubeconfig

import (
	"os"
	"os/user"
	"path/filepath"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

// OfNode reads the kubeconfig in effect for each of the node's consumers.
func OfNode(fs rootfs.FS, node *facts.Node) []Kubeconfig {
	type use struct {
		consumer, path, owner string
		manifest              facts.Manifest
	}
	var uses []use
	for _, component := range node.Components {
		if component.Kubeconfig != nil && component.Kubeconfig.Mounted && component.Kubeconfig.Host.Path != "" {
			uses = append(uses, use{consumer: component.Name, path: component.Kubeconfig.Host.Path, manifest: *node.Manifest(component.Name)})
		}
	}
	path := node.Kubelet.Settings.Value("kubeconfig")
	if !fs.Stat(path).Exists() && node.Kubelet.Bootstrap.OK() {
		path = node.Kubelet.Bootstrap.Path
	}
	uses = append(uses, use{consumer: facts.KubeletName, path: path})
	for _, consumer := range []string{facts.Admin, facts.SuperAdmin} {
		path := facts.KubernetesDir + "/" + consumer + ".conf"
		if fs.Stat(path).Exists() || consumer == facts.Admin && node.Role == facts.RoleControlPlane {
			uses = append(uses, use{consumer: consumer, path: path})
		}
	}
	if login := Login(); fs.Live() && login != nil && node.Role == facts.RoleControlPlane {
		uses = append(uses, use{consumer: facts.LoginUser, path: filepath.Join(login.HomeDir, ".kube", "config"), owner: login.Username})
	}
	return task.Map(uses, func(u use) Kubeconfig {
		k := Load(fs, Source{Paths: []string{u.path}, Mounts: u.manifest.Mounts, ClientCA: node.ClusterCAPath()})
		k.Facts.Client, k.Facts.Owner = u.consumer, u.owner
		if master, ok := u.manifest.Flags.Get("master"); ok && master.Value != "" {
			k.Facts.Server, k.Cluster.Server = master, WithScheme(master.Value)
		}
		return k
	})
}

// Login returns the person at the keyboard: whoever ran sudo, or else the current user.
func Login() *user.User {
	if name := os.Getenv("SUDO_USER"); name != "" && os.Geteuid() == 0 {
		if login, err := user.Lookup(name); err == nil {
			return login
		}
	}
	login, _ := user.Current()
	return login
}
