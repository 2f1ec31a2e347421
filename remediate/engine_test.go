package remediate

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/sys/safefile"
)

type agreeable struct{}

func (agreeable) Approve(context.Context, *Plan) error { return nil }
func (agreeable) Doing(string)                         {}
func (agreeable) Waiting(string)                       {}

type failer interface{ Fatal(...any) }

func must(t failer, errs ...error) {
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func tree(t failer, root string) map[string]string {
	found := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		info, _ := entry.Info()
		link, _ := os.Readlink(path)
		data, _ := os.ReadFile(path)
		found[strings.TrimPrefix(path, root)] = fmt.Sprintf("%v %s %q", info.Mode(), link, data)
		return err
	}))
	return found
}

func journalled(t failer, state string, p *planner) *machine {
	run, err := newRun(state, "--all", apiserver.KubeconfigFlags{})
	must(t, err)
	for _, edit := range p.files {
		run.Steps = append(run.Steps, newStep(editing, &edit))
	}
	return &machine{run: run}
}

func folder(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func writing(data []byte) func([]byte) ([]byte, error) {
	return func([]byte) ([]byte, error) { return data, nil }
}

// Whatever the plan, and wherever it is cut short, undo from the journal on disk restores the start.
func TestApplyThenUndoIsTheIdentity(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		root, state := folder(outer), folder(outer)
		p := &planner{files: map[string]fileEdit{}}
		for i := range rapid.IntRange(1, 4).Draw(t, "files") {
			path := filepath.Join(root, fmt.Sprint("file", i))
			kind := rapid.SampledFrom([]string{"edit", "link", "create", "remove"}).Draw(t, "kind")
			if kind == "create" {
				path = filepath.Join(root, fmt.Sprint("dir", i), "sub", "new")
			} else {
				must(t, os.WriteFile(path, rapid.SliceOf(rapid.Byte()).Draw(t, "old"), rapid.SampledFrom([]fs.FileMode{0o600, 0o644, 0o400}).Draw(t, "mode")))
			}
			if kind == "link" {
				must(t, os.Symlink(filepath.Base(path), path+".link"))
				path += ".link"
			}
			if kind == "remove" {
				must(t, p.replace(path, "", nil))
			} else {
				must(t, p.edit(path, writing(rapid.SliceOfN(rapid.Byte(), 1, 9).Draw(t, "new"))))
			}
		}
		before, m := tree(t, root), journalled(t, state, p)
		stopAt, begun := rapid.IntRange(1, len(m.run.Steps)+1).Draw(t, "stop"), 0
		ctx, cut := context.WithCancel(context.Background())
		defer cut()
		if err := m.applyAll(ctx, func(string) {
			if begun++; begun == stopAt {
				cut()
			}
		}); err == nil {
			after := tree(t, root)
			for _, s := range m.run.Steps {
				s.State = planned
			}
			must(t, m.applyAll(context.Background(), func(string) {}))
			if diff := cmp.Diff(after, tree(t, root)); diff != "" {
				t.Fatalf("a second apply changed something: %s", diff)
			}
		}
		if !strings.Contains(Unfinished(state), m.run.ID) {
			t.Fatal("the unfinished fix is not mentioned")
		}
		_, err := (&Engine{StateDir: state, UI: agreeable{}}).Undo(context.Background(), "", false)
		if diff := cmp.Diff(before, tree(t, root)); err != nil || diff != "" || Unfinished(state) != "" {
			t.Fatalf("undo: %v %s", err, diff)
		}
	})
}

func editedFile(t *testing.T) (path string, m *machine, engine *Engine) {
	path, state := filepath.Join(folder(t), "file"), folder(t)
	p := &planner{files: map[string]fileEdit{}}
	must(t, os.WriteFile(path, []byte("old"), 0o640))
	must(t, p.edit(path, writing([]byte("new"))))
	return path, journalled(t, state, p), &Engine{StateDir: state, UI: agreeable{}}
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q, not %q", path, got, want)
	}
}

func TestAFileChangedSinceThePlanIsNotOverwritten(t *testing.T) {
	path, m, _ := editedFile(t)
	must(t, os.WriteFile(path, []byte("theirs"), 0o640))
	if m.applyAll(t.Context(), func(string) {}) == nil {
		t.Error("it was applied")
	}
	holds(t, path, "theirs")
}

func TestUndoOverwritesALaterEditOnlyByForce(t *testing.T) {
	path, m, engine := editedFile(t)
	must(t, m.applyAll(t.Context(), func(string) {}))
	must(t, os.WriteFile(path, []byte("theirs"), 0o640))
	if _, err := engine.Undo(t.Context(), "", false); err == nil {
		t.Error("it was undone")
	}
	holds(t, path, "theirs")
	_, err := engine.Undo(t.Context(), "1", true)
	must(t, err)
	holds(t, path, "old")
	holds(t, filepath.Join(m.run.dir, "files", path+".overwritten"), "theirs")
}

func TestThereIsOneWriter(t *testing.T) {
	_, m, engine := editedFile(t)
	must(t, m.applyAll(t.Context(), func(string) {}))
	unlock, err := lock(engine.StateDir)
	must(t, err)
	defer unlock()
	if _, err := engine.Undo(t.Context(), "", false); err == nil || Unfinished(engine.StateDir) != "" {
		t.Errorf("while a fix runs, undo gave %v and the notice is %q", err, Unfinished(engine.StateDir))
	}
}

func stored(t *testing.T, journal string) *Engine {
	state := folder(t)
	must(t, os.MkdirAll(state+"/runs/0001-x", 0o700), os.WriteFile(state+"/runs/0001-x/journal.json", []byte(journal), 0o600))
	return &Engine{StateDir: state, UI: agreeable{}}
}

// This is what the first release wrote. It must open for good.
func TestJournalVersion1(t *testing.T) {
	path := filepath.Join(folder(t), "file")
	must(t, os.WriteFile(path, []byte("new"), 0o600))
	_, err := stored(t, `{"version":1,"id":"0001-x","request":"--all","status":"done","steps":[{"phase":1,"state":"applied",
		"file":{"path":"`+path+`","before":{"data":"b2xk","mode":384,"uid":0,"gid":0},"after":{"data":"bmV3","mode":384,"uid":0,"gid":0}}}]}`).Undo(t.Context(), "", false)
	must(t, err)
	holds(t, path, "old")
}

func TestAJournalThatCannotBeReadSaysWhy(t *testing.T) {
	for journal, want := range map[string]string{`{"version":2}`: "newer kdoctor", `{"version":1,"st`: "damaged", `{"version":1,"steps":[{"phase":1}]}`: "damaged"} {
		if _, err := stored(t, journal).Undo(t.Context(), "", false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", journal, err)
		}
	}
}

func TestDiffsHideSecrets(t *testing.T) {
	content := func(server string) *safefile.Content {
		return &safefile.Content{Data: []byte("server: " + server + "\ntoken: hunter2\nclient-key-data: aHVudGVyMg==\n")}
	}
	if got := (&fileEdit{Path: "/k", Before: content("a"), After: content("b")}).describe().Diff; !strings.Contains(got, "+server: b") || strings.Contains(got, "hunter2") || strings.Contains(got, "aHVud") {
		t.Errorf("got %s", got)
	}
}

func TestRunKilledBeforeItsJournalDoesNotBlockTheNext(t *testing.T) {
	state := folder(t)
	for _, number := range []string{"0001-", "0002-"} {
		run, err := newRun(state, "--all", apiserver.KubeconfigFlags{})
		if must(t, err); !strings.HasPrefix(run.ID, number) {
			t.Fatalf("the run is %s, not %s", run.ID, number)
		}
	}
}
