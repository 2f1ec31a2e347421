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
		return nil, errors.New("in place of a snapshot it printed: " + cmp.Or(lastLine(output), "nothing"))
	}
	line, _, _ := bytes.Cut(output[start:], []byte("\n"))
	return snapshot.Decode(bytes.NewReader(line))
}

func lastLine(output []byte) string {
	output = bytes.TrimSpace(output)
	return redact.Line(string(output[bytes.LastIndexByte(output, '\n')+1:]))
}

// capped drops what no snapshot would need, so that a node cannot fill this machine's memory.
type capped struct {
	data []byte
	full func()
}

func (c *capped) Write(data []byte) (int, error) {
	if c.data = append(c.data, data[:min(len(data), snapshot.MaxSize+1-len(c.data))]...); len(c.data) > snapshot.MaxSize {
		c.full()
	}
	return len(data), nil
}

// tail keeps the last lines, since the reason for a failure comes after any banner.
type tail struct{ data []byte }

func (t *tail) Write(data []byte) (int, error) {
	const enough = 8 << 10
	if t.data = append(t.data, data...); len(t.data) > enough {
		_, t.data, _ = bytes.Cut(t.data[len(t.data)-enough:], []byte("\n")) // half a secret would not be recognised
	}
	return len(data), nil
}
