package remote

import (
	"bytes"
	"cmp"
	"errors"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/snapshot"
)

// snapshotIn passes over what a login script, or stderr in a Job's log, puts around the snapshot.
func snapshotIn(output []byte) (*facts.Snapshot, error) {
	start := bytes.Index(output, []byte(`{"formatVersion":`))
	if start < 0 {
		return nil, errors.New("instead of a snapshot, it printed: " + cmp.Or(lastLine(output), "nothing"))
	}
	line, _, _ := bytes.Cut(output[start:], []byte("\n"))
	return snapshot.Decode(bytes.NewReader(line))
}

func lastLine(output []byte) string {
	output = bytes.TrimSpace(output)
	return redact.Line(string(output[bytes.LastIndexByte(output, '\n')+1:]))
}

// cappedBuffer drops what no snapshot would need, so that a node cannot fill this machine's memory.
type cappedBuffer struct {
	data   []byte
	onFull func()
}

func (b *cappedBuffer) Write(data []byte) (int, error) {
	room := snapshot.MaxSize + 1 - len(b.data)
	b.data = append(b.data, data[:min(len(data), room)]...)
	if len(b.data) > snapshot.MaxSize {
		b.onFull()
	}
	return len(data), nil
}

// tailBuffer keeps the last lines, since the reason for a failure comes after any banner.
type tailBuffer struct{ data []byte }

func (b *tailBuffer) Write(data []byte) (int, error) {
	const limit = 8 << 10
	b.data = append(b.data, data...)
	if len(b.data) > limit {
		// Drop the partial first line, since half a secret would not be recognized.
		_, b.data, _ = bytes.Cut(b.data[len(b.data)-limit:], []byte("\n"))
	}
	return len(data), nil
}
