package containerd

import (
	"testing"

	"kdoctor/internal/facts"
)

func TestANewerImportIsRejectedFrom23(t *testing.T) {
	texts := map[string]string{
		"/etc/containerd/config.toml": "version = 2\nimports = ['gpu.toml']\n",
		"/etc/containerd/gpu.toml":    "version = 3\n",
	}
	files := Files{Read: func(path string) ([]byte, facts.File) {
		return []byte(texts[path]), facts.File{Path: path, Outcome: facts.Outcome{State: facts.OK}}
	}}
	for release, accepted := range map[string]bool{"2.2.7": true, "2.3.0": false} {
		if got := Config(files, nil, release).Files[1]; got.OK() != accepted {
			t.Errorf("%s: got %+v", release, got.Outcome)
		}
	}
}
