package rootfs

import (
	"fmt"

	"kdoctor/internal/facts"
)

// Batch reads files that are held together, such as a unit and its drop-ins, up to a size for all.
// A limit for each alone would not bound the memory.
type Batch struct {
	fs          FS
	limit, left int64
}

// Batch starts a batch of so many MiB.
func (f FS) Batch(mebibytes int64) *Batch { return &Batch{f, mebibytes, mebibytes << 20} }

// Admit counts a file in, or else marks it as failed. What Read refuses anyway is not counted.
func (b *Batch) Admit(file *facts.File) bool {
	switch {
	case !file.Mode.IsRegular() || file.Size > MaxFileSize:
	case file.Size > b.left:
		file.Outcome = facts.Outcome{State: facts.Failed, Error: fmt.Sprintf("is not read: with the files that go with it, it is larger than %d MiB", b.limit)}
		return false
	default:
		b.left -= file.Size
	}
	return true
}

// Read is FS.Read for a file of the batch.
func (b *Batch) Read(path string) ([]byte, facts.File) { return b.fs.read(path, b.Admit) }
