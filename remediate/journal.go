package remediate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/sys/safefile"
)

// journalVersion rises when a stored field changes its meaning, or a kind of step is added.
const journalVersion = 1

// Status is how far a run has come.
type Status string

// The states of a run.
const (
	Running    Status = "unfinished"
	Done       Status = "done"
	Unverified Status = "unverified" // every step was applied, but the finding did not clear
	Superseded Status = "superseded" // it was unfinished, and a later fix went through
	Undoing    Status = "half-undone"
	Undone     Status = "undone"
	RolledBack Status = "rolled-back"
)

// Run is the journal of one fix. It holds the original files, secrets included.
type Run struct {
	Version     int                       `json:"version"`
	ID          string                    `json:"id"`
	Started     time.Time                 `json:"started"`
	Request     string                    `json:"request"`
	Status      Status                    `json:"status"`
	Fixes       []Fix                     `json:"fixes"`
	Notes       []string                  `json:"notes,omitempty"`
	Credentials apiserver.KubeconfigFlags `json:"credentials,omitzero"`
	Cluster     string                    `json:"cluster,omitempty"` // the fingerprint of its CA
	Up          []string                  `json:"up,omitempty"`      // what worked before the fix
	Round       int                       `json:"round,omitempty"`   // the step at which the latest round starts
	Steps       []*step                   `json:"steps"`

	Unreadable string `json:"-"` // why nothing but its ID is known
	dir        string
}

// StateDir returns the folder of the journals.
func StateDir() string {
	if os.Geteuid() == 0 {
		return "/var/lib/kdoctor"
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "kdoctor")
}

// lock makes this process the one writer. The kernel lets go of it, however the process ends.
func lock(dir string) (unlock func(), err error) {
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, fmt.Errorf("the journal cannot be kept, so nothing was changed: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("the journal cannot be kept, so nothing was changed: %w", err)
	}
	// A record lock, unlike flock, can be looked at without being taken.
	const openFileSetLock = 37
	if syscall.FcntlFlock(file.Fd(), openFileSetLock, &syscall.Flock_t{Type: syscall.F_WRLCK}) != nil {
		file.Close()
		return nil, errors.New("another kdoctor fix or undo is running")
	}
	stages, _ := filepath.Glob(filepath.Join(dir, "runs", "*", stageDir))
	for _, stage := range stages { // a crash may have left copies of a CA's key
		_ = os.RemoveAll(stage)
	}
	return func() { file.Close() }, nil
}

func locked(dir string) bool {
	file, err := os.Open(filepath.Join(dir, "lock"))
	if err != nil {
		return false
	}
	defer file.Close()
	holder := syscall.Flock_t{Type: syscall.F_WRLCK}
	return syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &holder) == nil && holder.Type != syscall.F_UNLCK
}

func newRun(dir, request string, credentials apiserver.KubeconfigFlags) (*Run, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	run := &Run{Version: journalVersion, Started: time.Now().UTC(), Request: request, Status: Running, Credentials: credentials}
	if err = os.MkdirAll(filepath.Join(dir, "runs"), 0o700); err != nil {
		return nil, err
	}
	// Runs are numbered, since the clock may be the very thing that is wrong. Folders are counted, not
	// journals: a run that was killed at its very start has none.
	earlier, err := os.ReadDir(filepath.Join(dir, "runs"))
	if err != nil {
		return nil, err
	}
	number := 1
	for _, folder := range earlier {
		digits, _, _ := strings.Cut(folder.Name(), "-")
		taken, _ := strconv.Atoi(digits)
		number = max(number, taken+1)
	}
	run.ID = fmt.Sprintf("%04d-%s", number, run.Started.Format("20060102-150405"))
	run.dir = filepath.Join(dir, "runs", run.ID)
	return run, os.Mkdir(run.dir, 0o700)
}

func private(data []byte) *safefile.Content {
	return &safefile.Content{Data: data, Mode: 0o600, UID: os.Geteuid(), GID: os.Getegid()}
}

func (r *Run) save() error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = safefile.Write(filepath.Join(r.dir, "journal.json"), private(append(data, '\n')))
	}
	if err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	return nil
}

// keep stores a file where a person can find it.
func (r *Run) keep(path string, content *safefile.Content) error {
	kept := filepath.Join(r.dir, "files", path)
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil || content.Link != "" {
		return err
	}
	return safefile.Write(kept, private(content.Data))
}

// Runs lists the journals, newest first.
func Runs(dir string) []*Run {
	dir, _ = filepath.EvalSymlinks(dir)
	paths, _ := filepath.Glob(filepath.Join(cmp.Or(dir, os.DevNull), "runs", "*", "journal.json"))
	var runs []*Run
	for _, path := range slices.Backward(paths) {
		run := &Run{}
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, run)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case run.Version > journalVersion:
			run = &Run{Unreadable: fmt.Sprintf("its journal is version %d, from a newer kdoctor", run.Version)}
		case err != nil || run.Version < 1 || slices.ContainsFunc(run.Steps, func(s *step) bool { return s == nil || s.change() == nil }):
			run = &Run{Unreadable: fmt.Sprintf("%s is damaged: %v", path, cmp.Or(err, errors.New("it is not a journal")))}
		}
		run.dir, run.ID = filepath.Dir(path), filepath.Base(filepath.Dir(path))
		runs = append(runs, run)
	}
	return runs
}

func (r *Run) unfinished() bool { return r.Status == Running || r.Status == Undoing }

// Unfinished returns what to tell the user about a fix that was cut short, or "".
func Unfinished(dir string) string {
	for _, run := range Runs(dir) {
		if run.unfinished() && !locked(dir) {
			if run.Status == Undoing {
				return fmt.Sprintf("the undo of fix %s is unfinished; `kdoctor undo %[1]s` goes on with it", run.ID)
			}
			return fmt.Sprintf("fix %s is unfinished; `%s` goes on with it, and `kdoctor undo %[1]s` takes it back", run.ID, strings.TrimSpace("kdoctor fix "+run.Request))
		}
	}
	return ""
}
