// Package snapshot stores a snapshot in a file, and reads back every version of that format.
package snapshot

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

const (
	// FormatVersion rises when a field changes its meaning. Adding one does not raise it.
	FormatVersion = 1
	// MaxSize is far above a snapshot of a cluster with 5,000 nodes.
	MaxSize = 64 << 20

	gzipMagic     = "\x1f\x8b"
	byteOrderMark = "\xef\xbb\xbf"
)

// envelope is the top level of the file.
type envelope struct {
	FormatVersion int             `json:"formatVersion"`
	Kdoctor       string          `json:"kdoctor"`
	Snapshot      *facts.Snapshot `json:"snapshot"`
}

// Encode returns a snapshot as a file. version is kdoctor's own.
func Encode(snapshot *facts.Snapshot, version string) ([]byte, error) {
	data, err := json.Marshal(envelope{FormatVersion: FormatVersion, Kdoctor: version, Snapshot: snapshot})
	if err != nil {
		return nil, err
	}
	return append(redact.EscapeJSON(data), '\n'), nil
}

var errTruncated = errors.New("the file is truncated")

// Decode reads a file, also one that was compressed with gzip.
func Decode(reader io.Reader) (*facts.Snapshot, error) {
	data, err := readUncompressed(reader)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errTruncated
	case err != nil:
		return nil, err
	case len(data) > MaxSize:
		return nil, fmt.Errorf("the file is larger than %d MiB, the limit for a snapshot", MaxSize>>20)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	if len(data) == 0 {
		return nil, errors.New("the file is empty")
	}
	if err := checkLimits(data); err != nil {
		return nil, err
	}

	var file envelope
	err = json.Unmarshal(data, &file) // fills in the version even if a later field does not fit
	switch {
	case file.FormatVersion > FormatVersion:
		return nil, fmt.Errorf("the snapshot has format version %d, and this kdoctor reads up to %d: use a newer one",
			file.FormatVersion, FormatVersion)
	case err != nil && isTruncatedJSON(data):
		return nil, errTruncated
	case err != nil:
		return nil, fmt.Errorf("this is not a kdoctor snapshot: %w", err)
	case file.FormatVersion < 1 || file.Snapshot == nil || file.Snapshot.Taken.IsZero():
		return nil, errors.New("this is not a kdoctor snapshot")
	}
	if len(file.Snapshot.Node.Manifests) > maxManifests {
		return nil, fmt.Errorf("%w: it has more than %d manifests", errTooLarge, maxManifests)
	}
	if err := checkPlacements(&file.Snapshot.Cluster); err != nil {
		return nil, err
	}
	migrate(file.Snapshot)
	return file.Snapshot, nil
}

// readUncompressed reads up to one byte more than MaxSize, so that the caller can tell a larger file.
func readUncompressed(reader io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, MaxSize+1))
	if err != nil || !bytes.HasPrefix(data, []byte(gzipMagic)) {
		return data, err
	}
	uncompressed, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(uncompressed, MaxSize+1))
}

// isTruncatedJSON uses a Decoder, because json.Unmarshal has no distinct error for input that ends early.
func isTruncatedJSON(data []byte) bool {
	err := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}
