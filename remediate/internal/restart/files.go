package restart

import (
	"path/filepath"
	"slices"
	"time"

	"kdoctor/internal/facts"
	"kdoctor/internal/sys/safefile"
	"kdoctor/remediate/internal/step"
)

// editOf returns the step that writes a file, or nil.
func (g Guard) editOf(path string) *step.Step {
	files := safefile.FS{Root: g.Target.Root}
	resolve := func(path string) string {
		resolved, _ := files.Resolve(path) // a path that does not resolve is not written either
		return resolved
	}
	wanted := resolve(path)
	for _, s := range slices.Backward(g.Steps) {
		editsIt := s.File != nil && s.File.Path == wanted
		issuesIt := s.Issue != nil && (resolve(s.Issue.Cert) == wanted || resolve(s.Issue.Key) == wanted)
		if wanted != "" && (editsIt || issuesIt) {
			return s
		}
	}
	return nil
}

// isOwn reports whether a file is as the run itself has left it. What it found there was judged then.
func (g Guard) isOwn(path string) bool {
	s := g.editOf(path)
	return s != nil && s.State != step.Planned && g.Target.Conflicts([]*step.Step{s}) == nil
}

func changedSince(file facts.File, started time.Time) bool {
	return !started.IsZero() && file.Changed.After(started.Add(startTolerance))
}

// changedFiles describes the files that someone else has changed since a process started.
func (g Guard) changedFiles(started time.Time, files ...facts.File) []string {
	var changes []string
	for _, file := range files {
		if changedSince(file, started) && !g.isOwn(file.Path) {
			changes = append(changes, file.Path+" changed after it started")
		}
	}
	return changes
}

// changedDirs describes the directories of drop-ins that have lost or gained a file since a process started.
func (g Guard) changedDirs(started time.Time, dirs ...string) []string {
	var changes []string
	for _, dir := range dirs {
		hasOwnFile := slices.ContainsFunc(g.Steps, func(s *step.Step) bool {
			return s.File != nil && s.State != step.Planned && filepath.Dir(s.File.Path) == dir
		})
		if !started.IsZero() && g.fs().Stat(dir).Modified.After(started.Add(startTolerance)) && !hasOwnFile {
			changes = append(changes, "a file in "+dir+" was added, replaced or removed after it started")
		}
	}
	return changes
}

// changedFilesOrDirs prefers the files, which say more.
func (g Guard) changedFilesOrDirs(started time.Time, files []facts.File, dirs ...string) []string {
	if changes := g.changedFiles(started, files...); len(changes) > 0 {
		return changes
	}
	return g.changedDirs(started, dirs...)
}
