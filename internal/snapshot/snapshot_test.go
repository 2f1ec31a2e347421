package snapshot

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"

	"kdoctor/internal/facts"
)

func TestASnapshotHoldsNoControlCharacter(t *testing.T) {
	const name = "a\x1b[2J\u009b2J\x7f\u202e\U000e0041é"
	isHidden := func(r rune) bool { return !unicode.IsGraphic(r) }
	data, err := Encode(&facts.Snapshot{Taken: time.Now(), Node: facts.Node{Name: name}}, "")
	if err != nil || bytes.ContainsFunc(bytes.TrimSpace(data), isHidden) {
		t.Fatalf("got %q, %v", data, err)
	}
	if read, err := Decode(bytes.NewReader(data)); err != nil || read.Node.Name != name {
		t.Errorf("got %+v, %v", read, err)
	}
}

func TestOnlyAFileThatEndsEarlyIsCalledTruncated(t *testing.T) {
	const whole = `{"formatVersion":1,"snapshot":{"taken":"2026-01-02T03:04:05Z","privileged":true}}`
	for _, file := range [][]byte{[]byte(whole), compressed([]byte(whole))} {
		for length := len(gzipMagic); length < len(file); length++ {
			if _, err := Decode(bytes.NewReader(file[:length])); !errors.Is(err, errTruncated) {
				t.Errorf("%q gave %v", file[:length], err)
			}
		}
	}
	for _, file := range []string{`{"formatVersion":1]`, whole + "{", "apiVersion: v1", `{"formatVersion":"1"}`} {
		if _, err := Decode(strings.NewReader(file)); err == nil || errors.Is(err, errTruncated) {
			t.Errorf("%q gave %v", file, err)
		}
	}
}
