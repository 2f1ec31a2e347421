package snapshot_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"kdoctor/internal/fixtures"
	"kdoctor/internal/snapshot"
)

// Decoding drops a field that facts no longer has, without an error. Only a round trip shows it.
func TestEveryVersion1SnapshotOpensWhole(t *testing.T) {
	paths, err := filepath.Glob(fixtures.Path(t, "testdata/v1/snapshots/*.json.gz"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no snapshots: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			original := gunzip(t, path)
			decoded, err := snapshot.Decode(bytes.NewReader(original))
			if err != nil {
				t.Fatal(err)
			}
			encoded, err := snapshot.Encode(decoded, "")
			if err != nil {
				t.Fatal(err)
			}
			wantKept(t, "snapshot", snapshotTree(t, original), snapshotTree(t, encoded))
		})
	}
}

func gunzip(t *testing.T, path string) []byte {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func snapshotTree(t *testing.T, data []byte) any {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var file map[string]any
	if err := decoder.Decode(&file); err != nil {
		t.Fatal(err)
	}
	return file["snapshot"]
}

// wantKept compares decoded JSON. Objects in got may have more fields, since migration adds some.
func wantKept(t *testing.T, path string, want, got any) {
	t.Helper()
	wantObject, _ := want.(map[string]any)
	gotObject, _ := got.(map[string]any)
	wantList, _ := want.([]any)
	gotList, _ := got.([]any)
	switch {
	case wantObject != nil && gotObject != nil:
		for key, value := range wantObject {
			if _, kept := gotObject[key]; !kept {
				t.Errorf("%s.%s was lost", path, key)
				continue
			}
			wantKept(t, path+"."+key, value, gotObject[key])
		}
	case len(wantList) > 0 && len(wantList) == len(gotList):
		for i := range wantList {
			wantKept(t, fmt.Sprintf("%s[%d]", path, i), wantList[i], gotList[i])
		}
	case !reflect.DeepEqual(want, got):
		t.Errorf("%s was %v, and became %v", path, want, got)
	}
}
