package safefile

import (
	"errors"
	"os"
	"testing"
)

func TestCreateFollowsOnlyOurOwnLinksToFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	links := errors.Join(os.Symlink("real", "ours"), os.Symlink("real", "theirs"), os.Symlink("real/a", "last"))
	if err := errors.Join(os.Mkdir("real", 0o755), links); err != nil {
		t.Fatal(err)
	}
	allowed := map[string]bool{"a": true, "ours/a": true, "last": false}
	if os.Lchown("theirs", os.Geteuid()+1, -1) == nil { // only root can
		allowed["theirs/a"] = false
	}
	for path, want := range allowed {
		file, err := Create(path)
		if (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		} else if want {
			file.Close()
		}
	}
}
