// Package snapshot stores a snapshot in a file, and reads back every version of that format.
package snapshot

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"kdoctor/internal/facts"
)

const (
	// FormatVersion rises when a field changes its meaning. Adding one does not raise it.
	FormatVersion = 1
	// MaxSize is far above a snapshot of a cluster with 5,000 nodes.
	MaxSize = 64 << 20
)

type envelope struct {
	FormatVersion int             `json:"formatVersion"`
	Kdoctor       string          `json:"kdoctor"`
	Snapshot      *facts.Snapshot `json:"snapshot"`
}

// Encode returns a snapshot as a file. version is kdoctor's own.
func Encode(snapshot *facts.Snapshot, version string) ([]byte, error) {
	data, err := json.Marshal(envelope{FormatVersion, version, snapshot})
	// JSON lets DEL and the C1 controls through, and a terminal obeys the latter.
	var pairs []string
	for control := rune(0x7f); control <= 0x9f; control++ {
		pairs = append(pairs, string(control), fmt.Sprintf(`\u%04x`, control))
	}
	if bytes.ContainsFunc(data, unicode.IsControl) {
		data = []byte(strings.NewReplacer(pairs...).Replace(string(data)))
	}
	return append(data, '\n'), err
}

// Decode reads a file, also one that was compressed with gzip.
func Decode(reader io.Reader) (*facts.Snapshot, error) {
	data, err := io.ReadAll(io.LimitReader(reader, MaxSize+1))
	if err == nil && bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		if reader, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(io.LimitReader(reader, MaxSize+1))
		}
	}
	size := len(data)
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf")))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the file is truncated")
	case err != nil:
		return nil, err
	case size > MaxSize:
		return nil, fmt.Errorf("the file is larger than %d MiB, which no snapshot is", MaxSize>>20)
	case len(data) == 0:
		return nil, errors.New("the file is empty")
	}
	var file envelope
	err = json.Unmarshal(data, &file) // fills in the version even if a later field does not fit
	switch {
	case file.FormatVersion > FormatVersion:
		return nil, fmt.Errorf("the snapshot has format version %d, and this kdoctor reads up to %d: use a newer one", file.FormatVersion, FormatVersion)
	case err != nil && err.Error() == "unexpected end of JSON input":
		return nil, errors.New("the file is truncated")
	case err != nil:
		return nil, fmt.Errorf("this is not a kdoctor snapshot: %w", err)
	case file.FormatVersion < 1 || file.Snapshot == nil || file.Snapshot.Taken.IsZero():
		return nil, errors.New("this is not a kdoctor snapshot")
	}
	migrate(file.Snapshot)
	return file.Snapshot, nil
}
