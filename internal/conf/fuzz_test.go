package conf

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
)

// asSaved returns each file in the forms that editors leave it in.
func asSaved(files ...string) []string {
	var forms []string
	for _, file := range files {
		windows := strings.ReplaceAll(file, "\n", "\r\n")
		forms = append(forms, file, windows, bom+file, strings.TrimSuffix(file, "\n"), bom+strings.TrimSuffix(windows, "\r\n"))
	}
	return forms
}

func seed(f *testing.F, files ...string) {
	for _, form := range asSaved(files...) {
		f.Add([]byte(form))
	}
}

// withCRLF returns a copy with Windows line ends, if the file has only Unix ones.
func withCRLF(data []byte) ([]byte, bool) {
	return bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")), !bytes.Contains(data, []byte("\r"))
}

func textOfLine(t *testing.T, data []byte, number int) string {
	t.Helper()
	lines := strings.Split(string(data), "\n")
	if number < 1 || number > len(lines) {
		t.Fatalf("%q has no line %d", data, number)
	}
	return lines[number-1]
}

func wantSame(t *testing.T, what string, want, got any) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

// wantSound checks what every line-based parser owes: real lines, in order, whatever their ends.
func wantSound(t *testing.T, data []byte, parse func(string, []byte) facts.Settings) facts.Settings {
	t.Helper()
	settings, previous := parse("file", data), 0
	for _, setting := range settings {
		if textOfLine(t, data, setting.Line) == "" || setting.Line < previous || setting.Source != "file" {
			t.Fatalf("%q gave %+v", data, setting)
		}
		previous = setting.Line
	}
	if windows, ok := withCRLF(data); ok {
		wantSame(t, "with CRLF", settings, parse("file", windows))
	}
	return settings
}

// wantFormKept checks that an edit keeps the BOM and does not mix line ends.
func wantFormKept(t *testing.T, before, after []byte) {
	t.Helper()
	ends := func(data []byte) (unix, windows int) {
		windows = bytes.Count(data, []byte("\r\n"))
		return bytes.Count(data, []byte("\n")) - windows, windows
	}
	unix, windows := ends(before)
	unixAfter, windowsAfter := ends(after)
	onlyWindows := windows > 0 && unix == 0 && bytes.Count(before, []byte("\r")) == windows
	onlyUnix := !bytes.Contains(before, []byte("\r"))
	if HasBOM(before) != HasBOM(after) || onlyWindows && unixAfter > 0 || onlyUnix && windowsAfter > 0 {
		t.Fatalf("%q changed its form to %q", before, after)
	}
}
