package kube

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kdoctor/internal/host"
	"kdoctor/internal/rootfs"
)

// below makes a root. A text that starts with "->" makes a symlink.
func below(t *testing.T, files map[string]string) Reader {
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
	return Reader{host.Reader{FS: rootfs.FS{Root: root}}}
}

func TestAParsersErrorQuotesNoSecret(t *testing.T) {
	for users, want := range map[string]string{
		"[{name: u, user: {token: hunter2, client-key-data: aHVudGVyMg==}}, {name: u}]": `duplicate name "u"`,
		"[{name: u, user: {~: hunter2}}]":                                               "unsupported map key",
		"[{name: u, user: {token: {{ hunter2 }}}}]":                                     "invalid map key",
		"\n- {name: u, user: {password: *hunter2}}":                                     "unknown anchor 2",
		"[{name: u, user: {password: !!int hunter2}}]":                                  "cannot decode",
	} {
		k := below(t, map[string]string{"/k": "users: " + users}).Kubeconfig(Source{Paths: []string{"/k"}})
		if got := fmt.Sprint(k.Facts.Outcome); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "104 117") {
			t.Errorf("%s gave %s", users, got)
		}
	}
}
