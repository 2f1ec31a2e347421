package rootfs

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"kdoctor/internal/facts"
	"kdoctor/internal/fixtures"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSymlinksStayBelowTheRoot(t *testing.T) {
	outside := fixtures.Root(t, map[string]string{"/file": "outside", "/root/file": "inside"})
	files := FS{Root: outside + "/root"}
	for name, target := range map[string]string{
		"absolute": "/file",
		"relative": "../file",
		"parent":   "..",
		"escape":   outside + "/file",
		"loop":     "loop",
		"masked":   os.DevNull,
	} {
		must(t, os.Symlink(target, files.Root+"/"+name))
	}
	for _, test := range []struct {
		path, text string
		state      facts.State
	}{
		{"/absolute", "inside", facts.OK},
		{"/relative", "inside", facts.OK},
		{"/parent/file", "inside", facts.OK},
		{"/../file", "inside", facts.OK},
		{"/escape", "", facts.Absent},
		{"/loop", "", facts.Invalid},
		{"/masked", "", facts.OK},
	} {
		if data, file := files.Read(test.path); string(data) != test.text || file.State != test.state {
			t.Errorf("%s gave %q and %+v", test.path, data, file)
		}
	}
	if link := files.Stat("/relative").Link; link != "../file" {
		t.Errorf("the link's target is %q", link)
	}
}

func TestAFIFOIsRefusedWithoutWaitingForAWriter(t *testing.T) {
	files := FS{Root: t.TempDir()}
	must(t, syscall.Mkfifo(files.Root+"/fifo", 0o600))
	if _, file := files.Read("/fifo"); file.State != facts.Invalid {
		t.Errorf("reading gave %+v", file)
	}
	if _, dir := files.List("/fifo"); dir.State != facts.Invalid {
		t.Errorf("listing gave %+v", dir)
	}
}

func TestSizeLimits(t *testing.T) {
	files := FS{Root: t.TempDir()}
	sizes := map[string]int64{"/limit": MaxFileSize, "/over": MaxFileSize + 1, "/half": 512 << 10}
	for path, size := range sizes {
		must(t, os.WriteFile(files.Root+path, nil, 0o600))
		must(t, os.Truncate(files.Root+path, size))
	}
	if data, file := files.Read("/limit"); len(data) != MaxFileSize || !file.OK() {
		t.Errorf("a file at the limit gave %d bytes and %+v", len(data), file)
	}

	// The file that is too large by itself does not count against the batch.
	batch := files.Batch(1)
	for i, test := range []struct {
		path  string
		state facts.State
	}{{"/over", facts.Invalid}, {"/half", facts.OK}, {"/half", facts.OK}, {"/half", facts.Failed}} {
		if data, file := batch.Read(test.path); file.State != test.state || (data != nil) != file.OK() {
			t.Errorf("read %d gave %d bytes and %+v", i, len(data), file)
		}
	}
}

func TestADirectoryWithTooManyEntriesIsRefused(t *testing.T) {
	files := FS{Root: t.TempDir()}
	for i := range MaxEntries {
		must(t, os.WriteFile(fmt.Sprintf("%s/%d", files.Root, i), nil, 0o600))
	}
	if paths, dir := files.List("/"); len(paths) != MaxEntries || !dir.OK() {
		t.Errorf("at the limit: got %d paths and %+v", len(paths), dir)
	}
	must(t, os.WriteFile(files.Root+"/more", nil, 0o600))
	if paths, dir := files.List("/"); paths != nil || dir.State != facts.Failed {
		t.Errorf("over the limit: got %d paths and %+v", len(paths), dir)
	}
}
