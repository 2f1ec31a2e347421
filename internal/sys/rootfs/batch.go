package rootfs

import (
	"fmt"

	"kdoctor/internal/facts"
)

// Batch reads files that are kept in memory together, such as a unit and its drop-ins, up to a size for all.
// A limit for each alone would not bound the memory.
type Batch struct {
	fs        FS
	limitMiB  int64
	remaining int64 // in bytes
}

// Batch starts a batch of so many MiB.
func (f FS) Batch(mebibytes int64) *Batch {
	return &Batch{fs: f, limitMiB: mebibytes, remaining: mebibytes << 20}
}

// Admit counts a file in, or else marks it as failed.
func (b *Batch) Admit(file *facts.File) bool {
	if !file.Mode.IsRegular() || file.Size > MaxFileSize {
		return true // Read refuses it with a better reason, so it costs nothing
	}
	if file.Size > b.remaining {
		message := fmt.Sprintf("was not read: it and its related files are larger than %d MiB", b.limitMiB)
		file.Outcome = facts.Outcome{State: facts.Failed, Error: message}
		return false
	}
	b.remaining -= file.Size
	return true
}

// Read is FS.Read for a file of the batch.
func (b *Batch) Read(path string) ([]byte, facts.File) { return b.fs.read(path, b.Admit) }
