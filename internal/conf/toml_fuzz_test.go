package conf

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"
)

func tomlFiles() []string {
	return asSaved(
		"version = 2 # new\n\n[plugins.\"io.containerd.grpc.v1.cri\"]\n\t# pinned\n\tsandbox_image = 'pause:3.9'\n"+
			"  [plugins.'io.containerd.grpc.v1.cri'.options]\n    SystemdCgroup   = false\n",
		"disabled_plugins = [\n  \"cri\", # it's Docker's default\n  # slow\n  \"zfs\",\n]\nimports = [\"a\", 'b']\n",
		"plugins = {cri = {}, opt = { path = \"/opt\", on = true }}\n",
		"plugins.cri.on = true\ntext = \"\"\"\na\"\"\"\n[[hosts]]\nname = 1\n",
		"# only a comment\n",
	)
}

// tomlComments returns the comments by the line they are on.
func tomlComments(data []byte) map[int]string {
	data = bytes.TrimPrefix(data, []byte(bom))
	comments := map[int]string{}
	var visit func(*unstable.Node)
	visit = func(node *unstable.Node) {
		if node.Kind == unstable.Comment {
			comments[LineAt(data, int(node.Raw.Offset))] = strings.TrimSpace(string(node.Data))
		}
		for children := node.Children(); children.Next(); {
			visit(children.Node())
		}
	}
	parser := unstable.Parser{KeepComments: true}
	for parser.Reset(data); parser.NextExpression(); {
		for node := parser.Expression(); node != nil; node = node.Next() {
			visit(node)
		}
	}
	return comments
}

func FuzzTOMLPositions(f *testing.F) {
	for _, file := range tomlFiles() {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := ParseTOML(data)
		if err != nil {
			if line := Invalid(err).ErrorLine; line > LineAt(data, len(data)) {
				t.Fatalf("%q has no line %d", data, line)
			}
			return
		}
		windows, onlyUnix := withCRLF(data)
		twin, err := ParseTOML(windows)
		for _, entry := range doc.entries {
			if entry.table {
				continue
			}
			key := entry.path
			if !strings.ContainsAny(textOfLine(t, data, doc.Line(key...)), "=[") {
				t.Fatalf("line %d of %q does not define %q", doc.Line(key...), data, key)
			}
			lineAndValue := func(doc TOML) string {
				return strings.ReplaceAll(fmt.Sprint(doc.Line(key...), doc.Strings(key...)), "\r", "")
			}
			if onlyUnix && (err != nil || lineAndValue(twin) != lineAndValue(doc)) {
				t.Fatalf("%q of %q differs with CRLF: %v", key, data, err)
			}
		}
	})
}

func FuzzSetTOML(f *testing.F) {
	for _, file := range tomlFiles() {
		for i := range uint8(8) {
			f.Add([]byte(file), i, "registry.k8s.io/pause:3.10")
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, choice uint8, text string) {
		doc, err := ParseTOML(data)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		all := places(doc.Tree)
		at := all[int(choice)%len(all)]
		if _, isTable := at.value.(map[string]any); isTable {
			at.path = append(at.path, []string{"added", text}[:1+choice%2]...)
		}
		values := []any{true, text, []string{text}, nil}
		if texts := doc.Strings(at.path...); len(texts) > 0 {
			values = append(values, texts[1:], texts[:len(texts)-1])
		}
		for _, value := range values {
			edited, err := SetTOML(data, at.path, value)
			if err != nil || bytes.Equal(edited, data) {
				continue
			}
			wantOnlyValueChanged(t, doc, edited, at.path, value)
			wantFormKept(t, data, edited)
			wantNoNewerSyntax(t, data, edited, text+fmt.Sprint(value))
			if value != nil {
				wantTOMLCommentsKept(t, data, edited, at.value)
			}
		}
	})
}

func wantOnlyValueChanged(t *testing.T, before TOML, edited []byte, path []string, value any) {
	t.Helper()
	if texts, ok := value.([]string); ok {
		items := []any{}
		for _, text := range texts {
			items = append(items, text)
		}
		value = items
	}
	after, err := ParseTOML(edited)
	if err != nil || !reflect.DeepEqual(after.Get(path...), value) {
		t.Fatalf("setting %q to %v gave %q: %v", path, value, edited, err)
	}
	wantSame(t, "the other values", with(before.Tree, path, value), with(after.Tree, path, value))
}

// onlyTOML11 matches what TOML 1.1 allows, and so does our parser, but containerd's does not.
var onlyTOML11 = regexp.MustCompile(`,\s*}|\\[xe]`)

func wantNoNewerSyntax(t *testing.T, data, edited []byte, written string) {
	t.Helper()
	if onlyTOML11.Match(edited) && !onlyTOML11.Match(data) && !strings.ContainsAny(written, `\}`) {
		t.Fatalf("%q became TOML 1.1: %q", data, edited)
	}
}

// wantTOMLCommentsKept allows the edit of a list to drop comments that share a line with something.
func wantTOMLCommentsKept(t *testing.T, data, edited []byte, oldValue any) {
	t.Helper()
	_, isList := oldValue.([]any)
	for line, comment := range tomlComments(data) {
		alone := strings.TrimSpace(textOfLine(t, data, line)) == comment
		if (alone || !isList) && !bytes.Contains(edited, []byte(comment)) {
			t.Fatalf("%q lost %q: %q", data, comment, edited)
		}
	}
}
