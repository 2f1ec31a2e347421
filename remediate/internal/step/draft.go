package step

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"kdoctor/internal/sys/safefile"
)

// Transform returns a file's new data. It gets nil for a file that does not exist yet.
type Transform func(data []byte) ([]byte, error)

// Overwrite returns a Transform that ignores the old data.
func Overwrite(data []byte) Transform {
	return func([]byte) ([]byte, error) { return data, nil }
}

// Draft collects file edits in memory and writes nothing. Several edits of one file become one FileEdit.
type Draft struct {
	files safefile.FS
	edits map[string]FileEdit // by resolved path
}

// NewDraft returns an empty draft for the files below root.
func NewDraft(root string) Draft {
	return Draft{files: safefile.FS{Root: root}, edits: map[string]FileEdit{}}
}

// Clone returns a copy that later edits do not affect.
func (d Draft) Clone() Draft { return Draft{files: d.files, edits: maps.Clone(d.edits)} }

// EditedSince returns the resolved paths whose edits differ from those in an earlier clone.
func (d Draft) EditedSince(earlier Draft) []string {
	var paths []string
	for _, edit := range d.Changes() {
		if !reflect.DeepEqual(*edit, earlier.edits[edit.Path]) {
			paths = append(paths, edit.Path)
		}
	}
	return paths
}

// Changes returns the edits that make a difference, sorted by path.
func (d Draft) Changes() []*FileEdit {
	var changes []*FileEdit
	for _, path := range slices.Sorted(maps.Keys(d.edits)) {
		if edit := d.edits[path]; !safefile.Same(edit.Before, edit.After) {
			changes = append(changes, &edit)
		}
	}
	return changes
}

// Edit passes a file's data through a transform. A symlink stays, and its target is edited.
func (d Draft) Edit(path string, transform Transform) error {
	return d.EditAs(path, "", safefile.Content{Mode: 0o644, UID: os.Geteuid(), GID: os.Getegid()}, transform)
}

// EditAs is Edit with the static pod that the file defines, and the owner and mode for a new file.
func (d Draft) EditAs(path, pod string, ifNew safefile.Content, transform Transform) error {
	resolved, err := d.files.Resolve(path)
	if err != nil {
		return err
	}
	edit, err := d.open(resolved)
	if err != nil {
		return err
	}
	content := ifNew
	// A key must not take the mode of an empty file that anybody can read.
	if edit.After != nil && (len(edit.After.Data) > 0 || !ifNew.IsPrivate()) {
		content = *edit.After
	}
	content.Data, err = transform(bytes.Clone(content.Data))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	edit.After = &content
	edit.Pod = pod
	d.edits[resolved] = edit
	return nil
}

// Pending returns the data that the draft gives a file, or nil if it leaves the file alone.
func (d Draft) Pending(path string) []byte {
	resolved, _ := d.files.Resolve(path) // a path that cannot be resolved has no edit
	if edit := d.edits[resolved]; edit.After != nil {
		return edit.After.Data
	}
	return nil
}

// Replace puts other content at a path, or nothing if it is nil. It acts on a symlink itself.
func (d Draft) Replace(path, pod string, content *safefile.Content) error {
	resolved, err := d.resolveDir(path)
	if err != nil {
		return err
	}
	edit, err := d.open(resolved)
	if err != nil {
		return err
	}
	edit.After = content
	edit.Pod = pod
	d.edits[edit.Path] = edit
	return nil
}

// Uncover notes, for a manifest that the draft removes, what the pod runs now and what takes over.
func (d Draft) Uncover(removed string, running, next []byte) error {
	resolved, err := d.resolveDir(removed)
	if err != nil {
		return err
	}
	edit := d.edits[resolved]
	edit.Uncovers = diff(removed, string(running), string(next))
	d.edits[resolved] = edit
	return nil
}

// resolveDir leaves a symlink at the end of the path as it is.
func (d Draft) resolveDir(path string) (string, error) {
	dir, err := d.files.Resolve(filepath.Dir(path))
	return filepath.Join(dir, filepath.Base(path)), err
}

// open returns the pending edit of a resolved path, or starts one.
func (d Draft) open(path string) (FileEdit, error) {
	if edit, ok := d.edits[path]; ok {
		return edit, nil
	}
	before, err := d.files.Read(path)
	if err != nil {
		return FileEdit{}, err
	}
	return FileEdit{Path: path, Before: before, After: before, NewDirs: d.files.MissingDirs(path)}, nil
}

// editsOf returns the pending edits of paths that were given to Edit, in the order asked for.
func (d Draft) editsOf(paths ...string) ([]*FileEdit, error) {
	var edits []*FileEdit
	for _, path := range paths {
		resolved, err := d.files.Resolve(path)
		if err != nil {
			return nil, err
		}
		edit, err := d.open(resolved)
		if err != nil {
			return nil, err
		}
		edits = append(edits, &edit)
	}
	return edits, nil
}
