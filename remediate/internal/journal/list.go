package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kdoctor/internal/finding/fix"
)

// DefaultDir returns the state directory of the current user.
func DefaultDir() string {
	if os.Geteuid() == 0 {
		return "/var/lib/kdoctor"
	}
	if stateHome := os.Getenv("XDG_STATE_HOME"); stateHome != "" {
		return filepath.Join(stateHome, "kdoctor")
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "kdoctor")
}

// List returns the runs, newest first. One whose journal cannot be read has only its ID and Err.
func List(stateDir string) []*Run {
	stateDir, err := filepath.EvalSymlinks(stateDir)
	if err != nil {
		return nil
	}
	paths, _ := filepath.Glob(filepath.Join(stateDir, runsDir, "*", fileName))
	var runs []*Run
	for _, path := range slices.Backward(paths) {
		run, err := load(path)
		if errors.Is(err, fs.ErrNotExist) { // deleted meanwhile
			continue
		}
		if err != nil {
			run = &Run{Status: fix.Unreadable, Err: err}
		}
		run.dir = filepath.Dir(path)
		run.ID = filepath.Base(run.dir)
		runs = append(runs, run)
	}
	return runs
}

func load(path string) (*Run, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	run, err := decode(data)
	if errors.Is(err, errNewer) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), undoneName)); err == nil {
		run.Status = fix.Undone
	}
	run.fillAddedFields()
	return run, nil
}

// The first release wrote neither Address nor FollowUps. These texts of it stand in for them, and
// so do not follow a rewording.
const (
	firstReleaseAddressFlag = "--address "
	firstReleaseFollowUp    = "Then, on each worker: "
)

// fillAddedFields derives the fields that were added to version 1 after the first release.
func (r *Run) fillAddedFields() {
	if r.Address == "" {
		_, rest, _ := strings.Cut(r.Request, firstReleaseAddressFlag)
		r.Address, _, _ = strings.Cut(rest, " ")
	}
	if r.FollowUps != nil {
		return
	}
	for _, note := range r.Notes {
		if strings.HasPrefix(note, firstReleaseFollowUp) {
			r.FollowUps = append(r.FollowUps, note)
		}
	}
}
