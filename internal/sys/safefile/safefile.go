// Package safefile replaces files atomically, keeping their owner, mode and labels, and without
// being led astray by symlinks.
package safefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kdoctor/internal/sys/rootfs"
)

// temporary starts with a dot, which the kubelet skips, and has no extension that a runtime,
// systemd or sysctl would read.
const temporary = ".kdoctor-tmp"

// Content is a file or a symlink. A nil *Content is the absence of both.
type Content struct {
	Data   []byte            `json:"data,omitempty"`
	Link   string            `json:"link,omitempty"`
	Mode   uint32            `json:"mode"`
	UID    int               `json:"uid"`
	GID    int               `json:"gid"`
	Xattrs map[string][]byte `json:"xattrs,omitempty"` // SELinux label and ACLs
}

// Same compares what is in two files.
func Same(a, b *Content) bool {
	return a == b || a != nil && b != nil && a.Link == b.Link && bytes.Equal(a.Data, b.Data)
}

// Resolve returns the path without symlinks. The end of it need not exist. It refuses a link that
// another user could have planted.
func Resolve(path string) (string, error) {
	const mostLinks = 40
	resolved, rest, links := "/", strings.Split(path, "/"), 0
	for ; len(rest) > 0; rest = rest[1:] {
		next := filepath.Join(resolved, rest[0])
		info, err := os.Lstat(next)
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != 0 && owner != os.Geteuid() {
			return "", fmt.Errorf("%s is a symlink that another user owns, so kdoctor does not write through it", next)
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > mostLinks {
			return "", fmt.Errorf("%s: too many symlinks", path)
		} else if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(append([]string{""}, strings.Split(target, "/")...), rest[1:]...)
	}
	return resolved, nil
}

// openDir opens a folder one name at a time, so that no symlink can be slipped in after Resolve.
func openDir(dir string) (int, error) {
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	for _, name := range append(strings.FieldsFunc(dir, func(r rune) bool { return r == '/' }), ".") {
		if err != nil {
			break
		}
		parent, access := fd, unix.O_PATH
		if name == "." {
			access = unix.O_RDONLY // for fsync
		}
		fd, err = unix.Openat(parent, name, access|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		_ = unix.Close(parent)
	}
	return fd, err
}

func inDir(path string, do func(dir int, name string) error) error {
	dir, err := openDir(filepath.Dir(path))
	if err == nil {
		err = errors.Join(do(dir, filepath.Base(path)), unix.Close(dir))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Read returns what is at a path whose folder is resolved.
func Read(path string) (content *Content, err error) {
	err = inDir(path, func(dir int, name string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		content = &Content{Mode: stat.Mode & 0o7777, UID: int(stat.Uid), GID: int(stat.Gid)}
		if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			target := make([]byte, unix.PathMax)
			length, err := unix.Readlinkat(dir, name, target)
			content.Link = string(target[:max(length, 0)])
			return err
		} else if stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > rootfs.MaxFileSize {
			return errors.New("is not an ordinary file of an ordinary size")
		}
		fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), path)
		defer file.Close()
		content.Xattrs = xattrs(fd)
		content.Data, err = io.ReadAll(io.LimitReader(file, rootfs.MaxFileSize))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func xattrs(fd int) map[string][]byte {
	const largest = 64 << 10
	buffer := make([]byte, largest)
	length, _ := unix.Flistxattr(fd, buffer) // not every file system has them
	var found map[string][]byte
	for _, name := range strings.FieldsFunc(string(buffer[:max(length, 0)]), func(r rune) bool { return r == 0 }) {
		// The kernel's own signatures of the old content would be wrong for the new.
		if size, err := unix.Fgetxattr(fd, name, buffer); err == nil && name != "security.ima" && name != "security.evm" {
			if found == nil {
				found = map[string][]byte{}
			}
			found[name] = bytes.Clone(buffer[:size])
		}
	}
	return found
}

// Write puts content at a path whose folder is resolved, or removes what is there. The file is
// wholly old or wholly new at every moment.
func Write(path string, content *Content) error {
	return inDir(path, func(dir int, name string) error {
		_ = unix.Unlinkat(dir, temporary, 0) // left by a crash, if it is there
		var err error
		if content == nil {
			err = unix.Unlinkat(dir, name, 0)
		} else if err = create(dir, content); err == nil {
			err = unix.Renameat(dir, temporary, dir, name)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, temporary, 0)
			return err
		}
		return unix.Fsync(dir)
	})
}

// Create opens a file that the user named for writing, and empties it. It follows no symlink at the
// end of the path, and none of another user's on the way.
func Create(path string) (file *os.File, err error) {
	folder, name := filepath.Split(path)
	if !filepath.IsAbs(folder) {
		here, err := unix.Getwd() // unlike $PWD, it has no symlinks
		if err != nil {
			return nil, err
		}
		folder = here + "/" + folder
	}
	if folder, err = Resolve(folder); err != nil {
		return nil, err
	}
	err = inDir(filepath.Join(folder, name), func(dir int, name string) error {
		fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o644)
		if err == nil {
			file = os.NewFile(uintptr(fd), path)
		}
		return err
	})
	return file, err
}

// Tidy removes what a crash during Write may have left beside a path.
func Tidy(path string) {
	_ = inDir(path, func(dir int, _ string) error { return unix.Unlinkat(dir, temporary, 0) })
}

func create(dir int, content *Content) error {
	if content.Link != "" {
		if err := unix.Symlinkat(content.Link, dir, temporary); err != nil {
			return err
		}
		return unix.Fchownat(dir, temporary, content.UID, content.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	fd, err := unix.Openat(dir, temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), temporary)
	_, err = file.Write(content.Data)
	err = errors.Join(err, unix.Fchown(fd, content.UID, content.GID), unix.Fchmod(fd, content.Mode))
	for name, value := range content.Xattrs {
		err = errors.Join(err, unix.Fsetxattr(fd, name, value, 0))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// Mkdir makes one folder, for the owner of the file that will go into it. A private file gets a private folder.
func Mkdir(path string, like *Content) error {
	mode := uint32(0o755)
	if like.Link == "" && like.Mode&0o044 == 0 {
		mode = 0o700
	}
	return inDir(path, func(dir int, name string) error {
		if err := unix.Mkdirat(dir, name, mode); errors.Is(err, fs.ErrExist) {
			return nil
		} else if err != nil {
			return err
		}
		fd, err := unix.Openat(dir, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return errors.Join(unix.Fchown(fd, like.UID, like.GID), unix.Fchmod(fd, mode), unix.Close(fd)) // whatever the umask
	})
}

// Rmdir removes a folder if it is empty.
func Rmdir(path string) {
	_ = inDir(path, func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) })
}
