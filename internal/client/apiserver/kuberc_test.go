package apiserver

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
)

func TestAKubercDecidesWhetherAPluginRuns(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	for kuberc, runs := range map[string]bool{
		"kind: Preference":                true,
		"credentialPluginPolicy: DenyAll": false,
		"credentialPluginPolicy: [":       false,
		"credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{name: touch}]":   true,
		"credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: true}]": false,
		"credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{command: sh}]":   false,
	} {
		dir := t.TempDir()
		config := "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n" +
			"clusters: [{name: c, cluster: {server: " + server.URL + ", insecure-skip-tls-verify: true}}]\n" +
			"users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: touch, args: [" + dir + "/ran]}}}]"
		for name, text := range map[string]string{"/config": config, "/kuberc": kuberc} {
			if err := os.WriteFile(dir+name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv("KUBERC", dir+"/kuberc")
		_, refusal := open(t.Context(), probe.Dialer{}, kubeconfig.Load(rootfs.FS{}, kubeconfig.Source{Paths: []string{dir + "/config"}}))
		if _, err := os.Stat(dir + "/ran"); (err == nil) != runs {
			t.Errorf("%q: %v, after %v", kuberc, err, refusal)
		}
	}
}
