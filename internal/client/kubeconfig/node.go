package kubeconfig

import (
	"os"
	"os/user"
	"path/filepath"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/task"
)

// use is a client of the API on this node, and the kubeconfig that it reads.
type use struct {
	client   string
	path     string
	owner    string         // the login, for a user's own file
	manifest facts.Manifest // for a static pod
}

// OfNode reads the kubeconfig in effect for each client of the API on a node.
func OfNode(fs rootfs.FS, node *facts.Node) []Kubeconfig {
	return task.Map(usesOn(fs, node), func(u use) Kubeconfig {
		k := Load(fs, Source{Paths: []string{u.path}, Mounts: u.manifest.Mounts, ClientCA: node.ClusterCAPath()})
		k.Facts.Client = u.client
		k.Facts.Owner = u.owner
		// --master overrides the server in the file.
		if master, ok := u.manifest.Flags.Get("master"); ok && master.Value != "" {
			k.Facts.Server = master
			k.Cluster.Server = WithScheme(master.Value)
		}
		return k
	})
}

func usesOn(fs rootfs.FS, node *facts.Node) []use {
	var uses []use
	for _, component := range node.Components {
		if file := component.Kubeconfig; file != nil && file.Mounted && file.Host.Path != "" {
			uses = append(uses, use{client: component.Name, path: file.Host.Path, manifest: *node.Manifest(component.Name)})
		}
	}

	// Until it has its own certificate, the kubelet uses the bootstrap kubeconfig.
	kubeletPath := node.Kubelet.Settings.Value("kubeconfig")
	if !fs.Stat(kubeletPath).Exists() && node.Kubelet.Bootstrap.OK() {
		kubeletPath = node.Kubelet.Bootstrap.Path
	}
	uses = append(uses, use{client: facts.KubeletName, path: kubeletPath})

	// Every control plane should have admin.conf. Only the first has super-admin.conf, and may lock it away.
	controlPlane := node.Role == facts.RoleControlPlane
	if path := facts.KubernetesDir + "/admin.conf"; controlPlane || fs.Stat(path).Exists() {
		uses = append(uses, use{client: facts.Admin, path: path})
	}
	if path := facts.KubernetesDir + "/super-admin.conf"; fs.Stat(path).Exists() {
		uses = append(uses, use{client: facts.SuperAdmin, path: path})
	}
	if login := Login(); login != nil && controlPlane && fs.Live() {
		path := filepath.Join(login.HomeDir, ".kube", "config")
		uses = append(uses, use{client: facts.LoginUser, path: path, owner: login.Username})
	}
	return uses
}

// Login returns the person at the keyboard: whoever ran sudo, or else the current user. It may be nil.
func Login() *user.User {
	if name := os.Getenv("SUDO_USER"); name != "" && os.Geteuid() == 0 {
		if login, err := user.Lookup(name); err == nil {
			return login
		}
	}
	login, _ := user.Current()
	return login
}
