//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// frozenDir names the directories whose snapshots prove that old files can still be read.
const frozenDir = "v1"

func checkRecordDir(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return err
	}
	if slices.Contains(strings.Split(absolute+"/"+resolved, "/"), frozenDir) {
		return fmt.Errorf("-record refuses %s: what is in a directory called %s is frozen", dir, frozenDir)
	}
	return nil
}

// recordSnapshot stores a scenario's first snapshot under its name, and later ones with their number.
func recordSnapshot(dir, name string, number int, snapshot string) error {
	if err := checkRecordDir(dir); err != nil {
		return err
	}
	if number > 1 {
		name = fmt.Sprint(name, "-", number)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write([]byte(snapshot)); err != nil {
		return err
	}
	if err := writer.Close(); err != nil {
		return err
	}
	// The old file may be a link to a frozen one, so it is removed and not written through.
	path := filepath.Join(dir, name+".json.gz")
	if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o644)
}

func TestRecordLeavesFrozenSnapshots(t *testing.T) {
	dir := t.TempDir()
	frozen := filepath.Join(dir, "v1/snapshots/a.json.gz")
	must(t, os.MkdirAll(filepath.Dir(frozen), 0o755))
	must(t, os.WriteFile(frozen, []byte("frozen"), 0o644))
	must(t, os.Symlink("v1/snapshots", filepath.Join(dir, "link")))
	must(t, os.Symlink(frozen, filepath.Join(dir, "a.json.gz")))

	for _, target := range []string{"v1", "v1/snapshots", "link"} {
		if recordSnapshot(filepath.Join(dir, target), "a", 1, "new") == nil {
			t.Errorf("%s was not refused", target)
		}
	}
	must(t, recordSnapshot(dir, "a", 1, "new"))
	content, err := os.ReadFile(frozen)
	must(t, err)
	if string(content) != "frozen" {
		t.Error("the frozen snapshot was overwritten")
	}
}
