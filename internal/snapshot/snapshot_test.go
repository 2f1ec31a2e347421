package snapshot

import (
	"bytes"
	"testing"
	"time"
	"unicode"

	"kdoctor/internal/facts"
)

func TestASnapshotHoldsNoControlCharacter(t *testing.T) {
	const name = "a\x1b[2J\u009b2J\x7fé"
	data, err := Encode(&facts.Snapshot{Taken: time.Now(), Node: facts.Node{Name: name}}, "")
	if err != nil || bytes.ContainsFunc(bytes.TrimSpace(data), unicode.IsControl) {
		t.Fatalf("got %q, %v", data, err)
	}
	if read, err := Decode(bytes.NewReader(data)); err != nil || read.Node.Name != name {
		t.Errorf("got %+v, %v", read, err)
	}
}
