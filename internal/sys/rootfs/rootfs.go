// Package rootfs reads files that cannot be trusted to be small, regular or even there,
// optionally below a folder that stands for /.
package rootfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"kdoctor/internal/facts"
)

const (
	// MaxFileSize is the kubelet's own limit for a manifest.
	MaxFileSize = 10 << 20
	// MaxEntries bounds a folder listing, far above any real configuration folder.
	MaxEntries = 1000
)

// FS reads below Root. The zero value reads the machine's own files.
type FS struct{ Root string }

// Real returns the path to hand to the kernel, with symlinks kept inside Root.
func (f FS) Real(path string) (string, error) {
	if f.Root == "" || f.Root == "/" && filepath.IsAbs(path) {
		return path, nil
	}
	if joined := filepath.Join(f.Root, path); !strings.Contains(path, "..") && withoutLinks(joined) {
		return joined, nil
	}
	return securejoin.SecureJoin(f.Root, path)
}

// withoutLinks asks the kernel in one call what would otherwise take one for each part of a path.
func withoutLinks(path string) bool {
	descriptor, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		unix.Close(descriptor)
	}
	return err == nil || errors.Is(err, unix.ENOENT)
}

// OutcomeOf classifies an error from the file system.
func OutcomeOf(err error) facts.Outcome {
	if err == nil {
		return facts.Outcome{State: facts.OK}
	}
	state := facts.Failed
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		state = facts.Absent
	case errors.Is(err, fs.ErrPermission):
		state = facts.Denied
	case errors.Is(err, syscall.ELOOP):
		state = facts.Invalid
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return facts.Outcome{State: state, Error: err.Error()}
}

// Stat describes a path, following symlinks.
func (f FS) Stat(path string) facts.File {
	file := facts.File{Path: path}
	info, link, err := f.follow(path)
	file.Link = link
	if file.Outcome = OutcomeOf(err); err != nil {
		if file.Link != "" && file.State == facts.Absent {
			file.Error = "a symlink to " + file.Link + ", which does not exist"
		}
		return file
	}
	file.Mode, file.Size, file.Modified = info.Mode(), info.Size(), info.ModTime().UTC()
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		file.UID, file.Changed = int(stat.Uid), time.Unix(stat.Ctim.Unix()).UTC()
	}
	return file
}

// follow returns what a path leads to, and its target if it is a symlink.
func (f FS) follow(path string) (info fs.FileInfo, link string, err error) {
	dir, name := filepath.Split(path)
	if dir, err := f.Real(dir); err == nil && name != ".." && name != "" {
		if f.Root != "" {
			dir += "/"
		}
		if info, err := os.Lstat(dir + name); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return info, "", err
		}
		link, _ = os.Readlink(dir + name)
	}
	onDisk, err := f.Real(path)
	if err == nil {
		info, err = os.Stat(onDisk)
	}
	return info, link, err
}

// Open opens a regular file. It never opens a device or waits on a FIFO.
func (f FS) Open(path string) (*os.File, facts.File) {
	file := f.Stat(path)
	if !file.OK() {
		return nil, file
	}
	if !file.Mode.IsRegular() {
		file.Outcome = facts.Outcome{State: facts.Invalid, Error: "is " + Kind(file.Mode) + ", not a file"}
		return nil, file
	}
	onDisk, err := f.Real(path)
	var handle *os.File
	if err == nil {
		handle, err = os.OpenFile(onDisk, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	if file.Outcome = OutcomeOf(err); err != nil {
		return nil, file
	}
	// The owner decides whether the content is trusted, and the path may lead elsewhere by now.
	var stat unix.Stat_t
	if err := unix.Fstat(int(handle.Fd()), &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		handle.Close()
		file.Outcome = facts.Outcome{State: facts.Failed, Error: "was replaced while it was read"}
		return nil, file
	}
	file.UID, file.Mode = int(stat.Uid), file.Mode&^fs.ModePerm|fs.FileMode(stat.Mode).Perm()
	return handle, file
}

// Read returns a file's content. A link to /dev/null, the usual mask, reads as empty.
func (f FS) Read(path string) ([]byte, facts.File) {
	return f.read(path, func(*facts.File) bool { return true })
}

func (f FS) read(path string, admit func(*facts.File) bool) ([]byte, facts.File) {
	handle, file := f.Open(path)
	if handle != nil {
		defer handle.Close()
	}
	if file.Link == os.DevNull {
		return nil, facts.File{Outcome: OutcomeOf(nil), Path: path, Link: file.Link}
	}
	if !file.OK() || !admit(&file) {
		return nil, file
	}
	if file.Size > MaxFileSize {
		file.Outcome = facts.Outcome{State: facts.Invalid, Error: fmt.Sprintf("is larger than %d MiB", MaxFileSize>>20)}
		return nil, file
	}
	data := bytes.NewBuffer(make([]byte, 0, file.Size+bytes.MinRead))
	_, err := data.ReadFrom(io.LimitReader(handle, MaxFileSize))
	file.Outcome = OutcomeOf(err)
	return data.Bytes(), file
}

// Text returns a small file's content without surrounding space, or "".
func (f FS) Text(path string) string {
	data, _ := f.Read(path)
	return strings.TrimSpace(string(data))
}

// List returns the paths in a folder, sorted by name.
func (f FS) List(dir string) ([]string, facts.File) {
	folder := f.Stat(dir)
	if !folder.OK() {
		return nil, folder
	}
	if !folder.Mode.IsDir() {
		folder.Outcome = facts.Outcome{State: facts.Invalid, Error: "is " + Kind(folder.Mode) + ", not a folder"}
		return nil, folder
	}
	onDisk, err := f.Real(dir)
	var handle *os.File
	if err == nil {
		handle, err = os.Open(onDisk)
	}
	if err != nil {
		folder.Outcome = OutcomeOf(err)
		return nil, folder
	}
	defer handle.Close()
	names, _ := handle.Readdirnames(MaxEntries + 1)
	if len(names) > MaxEntries {
		folder.Outcome = facts.Outcome{State: facts.Failed, Error: fmt.Sprintf("holds more than %d entries", MaxEntries)}
		return nil, folder
	}
	slices.Sort(names)
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, folder
}

// Glob returns the paths that match an absolute pattern, sorted. It stops after MaxEntries, since
// symlinks to folders can multiply them without end.
func (f FS) Glob(pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		if f.Stat(pattern).Exists() {
			return []string{pattern}
		}
		return nil
	}
	var matches []string
	dirs := []string{filepath.Dir(pattern)}
	if strings.ContainsAny(dirs[0], "*?[") {
		dirs = f.Glob(dirs[0])
	}
	for _, dir := range dirs {
		paths, _ := f.List(dir)
		for _, path := range paths {
			if ok, _ := filepath.Match(filepath.Base(pattern), filepath.Base(path)); ok {
				matches = append(matches, path)
			}
		}
		if len(matches) >= MaxEntries {
			return matches[:MaxEntries]
		}
	}
	return matches
}

// Walk returns all below a folder that is no folder, in the order of filepath.Walk. Like that, it
// enters no symlink on the way.
func (f FS) Walk(dir string) (found []string) {
	pending, _ := f.List(dir)
	for seen := 0; len(pending) > 0 && seen < MaxEntries; seen++ {
		path := pending[0]
		if file := f.Stat(path); file.Mode.IsDir() && file.Link == "" {
			inside, _ := f.List(path)
			pending = append(inside, pending[1:]...)
		} else {
			found, pending = append(found, path), pending[1:]
		}
	}
	return found
}

// Layered returns the *.conf files of a systemd-style set of folders, ordered by name.
// Of two files with one name, the one in the earlier folder hides the other.
func (f FS) Layered(dirs ...string) []string {
	var paths []string
	seen := map[string]bool{}
	for _, dir := range dirs {
		for _, path := range f.Glob(dir + "/*.conf") {
			if name := filepath.Base(path); !seen[name] && name[0] != '.' {
				seen[name] = true
				paths = append(paths, path)
			}
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	return paths
}

// Which finds a program in the folders where packages put them, or returns "".
// $PATH is not consulted: root must not run what a user's environment points at.
func (f FS) Which(program string) string {
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin", "/snap/bin"} {
		if file := f.Stat(dir + "/" + program); file.Mode.IsRegular() && file.Mode&0o111 != 0 {
			return file.Path
		}
	}
	return ""
}

// Kind names what a path is, with its article.
func Kind(mode fs.FileMode) string {
	switch {
	case mode.IsRegular():
		return "a file"
	case mode.IsDir():
		return "a folder"
	case mode&fs.ModeNamedPipe != 0:
		return "a FIFO"
	case mode&fs.ModeSocket != 0:
		return "a socket"
	}
	return "a device"
}
