package apiserver

import (
	"errors"
	"os"
	"testing"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/sys/rootfs"
)

func TestAPluginIsJudgedByTheFileThatWasRead(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the rule is for root")
	}
	const text = "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n" +
		"clusters: [{name: c, cluster: {server: a}}]\n" +
		"users: [{name: u, user: {exec: {command: a}}}]"
	for owner, allowed := range map[int]bool{0: true, 1: false} {
		path := t.TempDir() + "/config"
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chown(path, owner, -1)); err != nil {
			t.Skip(err)
		}
		k := kubeconfig.Load(rootfs.FS{}, kubeconfig.Source{Paths: []string{path}})
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		if err := mayRunPlugin(k); (err == nil) != allowed {
			t.Errorf("owner %d: %v", owner, err)
		}
	}
}
