package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/safefile"
)

const (
	diffContextLines = 2
	maxDiffLineBytes = 300
)

// FileEdit changes, creates or removes one file.
type FileEdit struct {
	Path    string            `json:"path"`   // has no symlink in its directories
	Before  *safefile.Content `json:"before"` // nil if the file is created
	After   *safefile.Content `json:"after"`  // nil if the file is removed
	NewDirs []string          `json:"newDirs,omitempty"`
	Pod     string            `json:"pod,omitempty"` // the static pod that the kubelet restarts for it
	// Uncovers is the masked difference between a manifest that is removed and the one that takes over.
	Uncovers string `json:"uncovers,omitempty"`
}

func (e *FileEdit) validate() error {
	if e == nil {
		return require("edit", false)
	}
	return errors.Join(requirePath("path", e.Path), require("content", !safefile.Same(e.Before, e.After)))
}

func (e *FileEdit) check(t *Target) error { return t.files().CanWrite(e.Path, e.After) }

func (e *FileEdit) narrow(_ context.Context, t *Target) (bool, error) {
	current, err := t.files().Read(e.Path)
	return !safefile.Same(current, e.After), err
}

// Reverted reports whether the file is as it was before the edit.
func (e *FileEdit) Reverted(t *Target) bool {
	current, err := t.files().Read(e.Path)
	return err == nil && safefile.Same(current, e.Before)
}

func (e *FileEdit) describe() fix.Description {
	switch {
	case e.After == nil:
		return fix.Description{Text: "Move " + e.Path + " into kdoctor's journal", Diff: e.Uncovers, Restarts: e.Pod}
	case e.After.Link != "":
		return fix.Description{Text: "Link " + e.Path + " to " + e.After.Link}
	case isPEM(e.After.Data) && e.Before == nil: // masks would be all there is to see
		return fix.Description{Text: "Create " + e.Path}
	case isPEM(e.After.Data):
		return fix.Description{Text: "Replace " + e.Path}
	case e.Before == nil:
		return fix.Description{Text: "Create " + e.Path, Diff: diff(e.Path, "", string(e.After.Data))}
	}
	return fix.Description{
		Text:     "Edit " + e.Path,
		Diff:     diff(e.Path, string(e.Before.Data), string(e.After.Data)),
		Restarts: e.Pod,
	}
}

func (e *FileEdit) describeUndo() fix.Description {
	switch {
	case e.Before == nil:
		return fix.Description{Text: "Remove " + e.Path}
	case e.After == nil:
		return fix.Description{Text: "Put " + e.Path + " back", Restarts: e.Pod}
	}
	inverse := FileEdit{Path: e.Path, Before: e.After, After: e.Before, Pod: e.Pod}
	return inverse.describe()
}

// diff masks both sides first: a secret may span more lines than the context shows.
func diff(name, before, after string) string {
	before = redact.Lines(name, before)
	after = redact.Lines(name, after)
	unified, err := udiff.ToUnified(name, name, before, udiff.Lines(before, after), diffContextLines)
	if err != nil {
		return ""
	}
	var out strings.Builder
	for line := range strings.Lines(unified) {
		line = strings.TrimRight(line, "\r\n")
		if len(line) > maxDiffLineBytes {
			line = strings.ToValidUTF8(line[:maxDiffLineBytes], "") + "…"
		}
		out.WriteString(redact.Printable(line) + "\n")
	}
	return out.String()
}

// Conflicts returns an error for each file of the steps that someone else has changed. Where two
// steps edit one file, only the first of them can tell.
func (t *Target) Conflicts(steps []*Step) error {
	var errs []error
	seen := map[string]bool{}
	for _, s := range steps {
		for _, edit := range s.Edits() {
			if seen[edit.Path] {
				continue
			}
			seen[edit.Path] = true
			errs = append(errs, edit.conflict(t.files()))
		}
	}
	return errors.Join(errs...)
}

// conflict accepts both the old and the new content, so that either direction can be repeated.
func (e *FileEdit) conflict(files safefile.FS) error {
	current, err := files.Read(e.Path)
	if err != nil {
		return err
	}
	if !safefile.Same(current, e.Before) && !safefile.Same(current, e.After) {
		return fmt.Errorf("%s has been changed by someone else", e.Path)
	}
	return nil
}

func (e *FileEdit) apply(_ context.Context, t *Target) error {
	files := t.files()
	if err := e.conflict(files); err != nil {
		return err
	}
	for _, dir := range e.NewDirs {
		if err := files.Mkdir(dir, e.After); err != nil {
			return err
		}
	}
	if e.After == nil {
		if err := t.Journal.Keep(e.Path, e.Before); err != nil {
			return err
		}
	}
	return put(files, e.Path, e.After)
}

func (e *FileEdit) undo(_ context.Context, t *Target) error {
	files := t.files()
	if conflict := e.conflict(files); conflict != nil {
		if !t.Force {
			return conflict
		}
		if err := e.keepOverwritten(t); err != nil {
			return err
		}
	}
	files.RemoveTemp(e.Path)
	err := put(files, e.Path, e.Before)
	for _, dir := range slices.Backward(e.NewDirs) {
		files.Rmdir(dir)
	}
	return err
}

// keepOverwritten saves the later edit that undo --force is about to destroy.
func (e *FileEdit) keepOverwritten(t *Target) error {
	current, _ := t.files().Read(e.Path) // put reports a file that cannot be read
	if current == nil {
		return nil
	}
	return t.Journal.Keep(e.Path+".overwritten", current)
}

// put leaves a file that is already right alone, and keeps an owner or mode set since the plan.
func put(files safefile.FS, path string, content *safefile.Content) error {
	current, err := files.Read(path)
	if err != nil || safefile.Same(current, content) {
		return err
	}
	// An empty file may be one that the kubelet has put in place of a lost kubeconfig, for anybody to read.
	if isRegular(current) && isRegular(content) && (len(current.Data) > 0 || !content.IsPrivate()) {
		current.Data = content.Data
		return files.Write(path, current)
	}
	return files.Write(path, content)
}

func isRegular(content *safefile.Content) bool { return content != nil && content.Link == "" }
