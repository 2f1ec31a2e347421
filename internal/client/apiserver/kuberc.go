package apiserver

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// pluginPolicy reads from the user's kuberc which credential plugins may run. client-go enforces it.
func pluginPolicy() (clientapi.PluginPolicy, error) {
	path := cmp.Or(os.Getenv("KUBERC"), filepath.Join(filepath.Dir(homeKubeconfig()), "kuberc"))
	data, file := rootfs.FS{}.Read(path)
	if path == "off" || file.State == facts.Absent {
		return clientapi.PluginPolicy{}, nil
	}
	var preferences struct {
		Policy    clientapi.PolicyType `json:"credentialPluginPolicy"`
		Allowlist []struct {
			Command string `json:"command"`
			Name    string `json:"name"` // its name before 1.36
		} `json:"credentialPluginAllowlist"`
	}
	outcome := file.Outcome
	if file.OK() {
		_, outcome = conf.Decode(path, data, &preferences)
	}
	if !outcome.OK() {
		return clientapi.PluginPolicy{}, fmt.Errorf("%s may forbid the credential plugin, and cannot be read: %s", path, outcome.Error)
	}
	policy := clientapi.PluginPolicy{PolicyType: preferences.Policy}
	for _, entry := range preferences.Allowlist {
		policy.Allowlist = append(policy.Allowlist, clientapi.AllowlistEntry{Command: cmp.Or(entry.Command, entry.Name)})
	}
	return policy, nil
}
