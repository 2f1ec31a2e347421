package step

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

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

func (w *SysctlWrite) validate() error {
	return errors.Join(require("key", w.Key != ""), require("value", w.After != ""))
}

func (w *SysctlWrite) check(t *Target) error {
	path := proc.SysctlPath(w.Key)
	err := unix.Access(t.Root+path, unix.W_OK)
	if err == nil || errors.Is(err, fs.ErrNotExist) { // an earlier step may load the key's module
		return nil
	}
	return fmt.Errorf("%s cannot be written: %w", path, err)
}

func (w *SysctlWrite) narrow(_ context.Context, t *Target) (bool, error) {
	return t.fs().Text(proc.SysctlPath(w.Key)) != w.After, nil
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
