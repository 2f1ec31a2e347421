package step

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/sys/proc"
)

// SysctlWrite sets a key in the running kernel.
type SysctlWrite struct {
	Key    string `json:"key"`
	Before string `json:"before"` // empty if the key did not exist yet
	After  string `json:"after"`
}

func (w *SysctlWrite) describe() fix.Description {
	return fix.Description{Text: fmt.Sprintf("Set %s = %s now", w.Key, w.After)}
}

func (w *SysctlWrite) apply(_ context.Context, t *Target) error { return w.write(t, w.After) }

func (w *SysctlWrite) undo(_ context.Context, t *Target) error {
	err := w.write(t, w.Before)
	if errors.Is(err, fs.ErrNotExist) { // the key's module is no longer loaded
		return nil
	}
	return err
}

func (w *SysctlWrite) write(t *Target, value string) error {
	path := proc.SysctlPath(w.Key)
	if value == "" || t.fs().Text(path) == value {
		return nil
	}
	onDisk, err := t.fs().Real(path)
	if err != nil {
		return err
	}
	return os.WriteFile(onDisk, []byte(value+"\n"), 0o644)
}
