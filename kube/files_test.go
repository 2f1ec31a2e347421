package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
)

// below makes a root. A text that starts with "->" makes a symlink.
func below(t *testing.T, files map[string]string) reader {
	root := t.TempDir()
	for path, text := range files {
		err := os.MkdirAll(filepath.Dir(root+path), 0o755)
		if target, link := strings.CutPrefix(text, "->"); err == nil && link {
			err = os.Symlink(target, root+path)
		} else if err == nil {
			err = os.WriteFile(root+path, []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return reader{FS: rootfs.FS{Root: root}}
}

func TestAParsersErrorQuotesNoSecret(t *testing.T) {
	for users, want := range map[string]string{
		"[{name: u, user: {token: hunter2, client-key-data: aHVudGVyMg==}}, {name: u}]": `duplicate name "u"`,
		"[{name: u, user: {~: hunter2}}]":                                               "unsupported map key",
		"[{name: u, user: {token: {{ hunter2 }}}}]":                                     "invalid map key",
		"\n- {name: u, user: {password: *hunter2}}":                                     "unknown anchor 2",
		"[{name: u, user: {password: !!int hunter2}}]":                                  "cannot decode",
	} {
		k := kubeconfig.Load(below(t, map[string]string{"/k": "users: " + users}).FS, kubeconfig.Source{Paths: []string{"/k"}})
		got := fmt.Sprint(k.Facts.Outcome)
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "104 117") {
			t.Errorf("%s gave %s", users, got)
		}
	}
}

const (
	pod           = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: c, image: i}]}\n"
	kubeletConfig = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	kubeletUnit   = "/etc/systemd/system/kubelet.service"
)

func TestLargeStraysDoNotDisplaceAManifest(t *testing.T) {
	r := below(t, map[string]string{"/big": strings.Repeat("\x00", 7<<20), "/m/a": "->/big", "/m/b": "->/big", "/m/c": pod})
	_, manifests := r.manifestsIn("/m")
	if len(manifests) != 3 || manifests[0].State != facts.Invalid || manifests[1].State != facts.Failed || !manifests[2].OK() {
		t.Errorf("got %+v", manifests)
	}
}

func TestAKubeconfigIsHeldToTheLimitsOfYAML(t *testing.T) {
	r := below(t, map[string]string{"/k": "a: [" + strings.Repeat("a,", 60_000) + "]"})
	k := kubeconfig.Load(r.FS, kubeconfig.Source{Paths: []string{"/k"}})
	if !strings.Contains(k.Facts.Error, "items") {
		t.Errorf("got %+v", k.Facts)
	}
}

func TestTheKubeletEntersNoLinkedDirectoryOfDropIns(t *testing.T) {
	kubelet := below(t, map[string]string{
		kubeletUnit:     "[Service]\nExecStart=/k --config-dir=/d",
		"/d/again":      "->/d",
		"/d/z":          "->/off",
		"/off/a.conf":   kubeletConfig + "maxPods: 1",
		"/d/sub/a.conf": kubeletConfig + "maxPods: 2\nx: " + strings.Repeat("{a: ", 100) + "1" + strings.Repeat("}", 100),
	}).kubelet(t.Context())
	tooDeep := strings.Contains(fmt.Sprint(kubelet.Settings), "x.a.a")
	if len(kubelet.ConfigFiles) != 2 || kubelet.Settings.Value("maxPods") != "2" || tooDeep {
		t.Errorf("got %+v", kubelet)
	}
}

func TestAPluginIsFoundBesideItsKubeconfig(t *testing.T) {
	for command, want := range map[string]string{"./bin/login": "/k/bin/login", "login": "login", "/bin/login": "/bin/login"} {
		k := kubeconfig.Load(below(t, map[string]string{
			"/first": "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n" +
				"clusters: [{name: c, cluster: {server: a}}]",
			"/k/second": "users: [{name: u, user: {exec: {command: " + command + "}}}]",
		}).FS, kubeconfig.Source{Paths: []string{"/first", "/k/second"}})
		if k.User.Exec.Command != want || k.UserFile.Path != "/k/second" {
			t.Errorf("%s became %s, from %s", command, k.User.Exec.Command, k.UserFile.Path)
		}
	}
}
