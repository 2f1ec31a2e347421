package remediate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kdoctor/internal/redact"
	"kdoctor/internal/sys/safefile"
)

// fileEdit changes, creates or removes one file. Path has no symlink in its folders.
type fileEdit struct {
	Path    string            `json:"path"`
	Before  *safefile.Content `json:"before"`
	After   *safefile.Content `json:"after"`
	NewDirs []string          `json:"newDirs,omitempty"`
	Pod     string            `json:"pod,omitempty"` // the static pod that the kubelet restarts for it
}

func (e *fileEdit) describe() Description {
	switch {
	case e.After == nil:
		return Description{Text: "Move " + e.Path + " into kdoctor's journal", Restarts: e.Pod}
	case e.After.Link != "":
		return Description{Text: "Link " + e.Path + " to " + e.After.Link}
	case e.Before == nil:
		return Description{Text: "Create " + e.Path, Diff: diff(e.Path, "", string(e.After.Data))}
	}
	return Description{Text: "Edit " + e.Path, Diff: diff(e.Path, string(e.Before.Data), string(e.After.Data)), Restarts: e.Pod}
}

// diff masks both sides first: a secret may span more lines than the context shows.
func diff(name, before, after string) string {
	const widest = 300
	unified, err := udiff.ToUnified(name, name, redact.Secrets(before), udiff.Lines(redact.Secrets(before), redact.Secrets(after)), 2)
	if err != nil {
		return ""
	}
	var out strings.Builder
	for line := range strings.Lines(unified) {
		if line = strings.TrimRight(line, "\r\n"); len(line) > widest {
			line = strings.ToValidUTF8(line[:widest], "") + "…"
		}
		out.WriteString(redact.Printable(line) + "\n")
	}
	return out.String()
}

func (e *fileEdit) conflict() error {
	now, err := safefile.Read(e.Path)
	if err == nil && !safefile.Same(now, e.Before) && !safefile.Same(now, e.After) {
		return fmt.Errorf("%s has been changed by somebody else", e.Path)
	}
	return err
}

func (e *fileEdit) apply(_ context.Context, m *machine) error {
	if err := e.conflict(); err != nil {
		return err
	}
	for _, dir := range e.NewDirs {
		if err := safefile.Mkdir(dir, e.After); err != nil {
			return err
		}
	}
	if e.After == nil {
		if err := m.run.keep(e.Path, e.Before); err != nil {
			return err
		}
	}
	return put(e.Path, e.After)
}

func (e *fileEdit) undo(_ context.Context, m *machine) error {
	if err := e.conflict(); err != nil && !m.force {
		return err
	} else if now, _ := safefile.Read(e.Path); err != nil && now != nil {
		if err := m.run.keep(e.Path+".overwritten", now); err != nil {
			return err
		}
	}
	safefile.Tidy(e.Path)
	err := put(e.Path, e.Before)
	for _, dir := range slices.Backward(e.NewDirs) {
		safefile.Rmdir(dir)
	}
	return err
}

// put leaves a file that is already right alone, and keeps an owner or mode set since the plan.
func put(path string, content *safefile.Content) error {
	now, err := safefile.Read(path)
	if err != nil || safefile.Same(now, content) {
		return err
	}
	if now != nil && content != nil && now.Link == "" && content.Link == "" {
		now.Data, content = content.Data, now
	}
	return safefile.Write(path, content)
}

func missingDirs(path string) []string {
	var dirs []string
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); err == nil {
			break
		}
		dirs = slices.Insert(dirs, 0, dir)
	}
	return dirs
}
