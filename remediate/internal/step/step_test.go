package step

import (
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"

	"kdoctor/internal/sys/safefile"
)

func TestAMoveGoesByField(t *testing.T) {
	move := Move{From: netip.MustParseAddr("10.0.0.1"), To: netip.MustParseAddr("10.0.0.2")}
	for in, want := range map[string]string{
		"--a=10.0.0.1":                           "--a=10.0.0.2",
		"10.0.0.1:6443":                          "10.0.0.2:6443",
		"--c=n=https://10.0.0.1:2380/x":          "--c=n=https://10.0.0.2:2380/x",
		"https://127.0.0.1:1,https://10.0.0.1:1": "https://127.0.0.1:1,https://10.0.0.2:1",
		"--a=10.0.0.11":                          "--a=10.0.0.11",
		"110.0.0.1":                              "110.0.0.1",
		"10.0.0.1/24":                            "10.0.0.1/24",
		"https://10.0.0.1.nip.io":                "https://10.0.0.1.nip.io",
	} {
		if got := move.InValue(in); got != want {
			t.Errorf("%s became %s", in, got)
		}
	}
	ipv6 := Move{From: netip.MustParseAddr("fd00::1"), To: netip.MustParseAddr("fd00::2")}
	if got := ipv6.InValue("https://[fd00::1]:1,fd00::1,fd00::11"); got != "https://[fd00::2]:1,fd00::2,fd00::11" {
		t.Errorf("got %s", got)
	}
	hosts := move.InHosts([]byte("10.0.0.1 cp1 a\n10.0.0.1 shop\n10.0.0.11 cp1\n"), "cp1", "a")
	if string(hosts) != "10.0.0.2 cp1 a\n10.0.0.1 shop\n10.0.0.11 cp1\n" {
		t.Errorf("got %q", hosts)
	}
}

func TestDiffsHideSecrets(t *testing.T) {
	content := func(server string) *safefile.Content {
		return &safefile.Content{Data: []byte("server: " + server + "\ntoken: hunter2\nclient-key-data: aHVudGVyMg==\n")}
	}
	edit := FileEdit{Path: "/k", Before: content("a"), After: content("b")}
	got := edit.describe().Diff
	if !strings.Contains(got, "+server: b") || strings.Contains(got, "hunter2") || strings.Contains(got, "aHVud") {
		t.Errorf("got %s", got)
	}
}

// Each pointer in Step is a kind of step, which both New and Change must know.
func TestEveryKindOfStepIsComplete(t *testing.T) {
	for field := range reflect.TypeFor[Step]().Fields() {
		if field.Type.Kind() != reflect.Pointer {
			continue
		}
		change, ok := reflect.New(field.Type.Elem()).Interface().(Change)
		if !ok {
			t.Errorf("%s is not a Change", field.Name)
			continue
		}
		s := New(Editing, change)
		if reflect.ValueOf(*s).FieldByName(field.Name).IsNil() || s.Change() != change {
			t.Errorf("%s does not survive New and Change", field.Name)
		}
	}
}

func TestAKeyDoesNotTakeTheModeOfAnEmptyFile(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(root+"/a.key", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	draft := NewDraft(root)
	if err := draft.EditAs("/a.key", "", *safefile.Private(nil), Overwrite([]byte("key"))); err != nil {
		t.Fatal(err)
	}
	if err := draft.Changes()[0].apply(t.Context(), &Target{Root: root}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(root + "/a.key"); err != nil || info.Mode().Perm() != 0o600 {
		t.Error(info.Mode(), err)
	}
}
