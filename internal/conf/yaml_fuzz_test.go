package conf

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	yaml "gopkg.in/yaml.v3"
	kyaml "sigs.k8s.io/yaml"
)

func yamlFiles() []string {
	return asSaved(
		"# by hand\nkind: Pod\nspec:\n  containers:\n  - command:\n    - kube-scheduler\n    # for the lab\n"+
			"    - --leader-elect=true # one at a time\n    - '--v=2'\n    name: é\n  hostNetwork: true\n",
		"clusters:\n- cluster:\n    server: \"https://[2001:db8::1]:6443\"\t# v6\n    proxy-url:\n  name: k\n---\n# old\nclusters: []\n",
		"command: [etcd, \"--name=a\", '--x'] # short\nargs: [\n  a, # first\n  b, # second\n]\nenv: {}\nports: []\n",
		"{\n\t\"kind\": \"Pod\",\n\t\"command\": [\n\t\t\"etcd\",\n\t\t\"--name=a\"\n\t],\n"+
			"\t\"port\": 1,\n\t\"volumes\": [{\"name\": null}]\n}\n",
		`{"command":["a","b"],"spec":{}}`+"\n",
		"base: &base\n  server: &s !!str x\nother:\n  <<: *base\n  list: &l\n    - *s\n    - y\nsame: *l\n",
		"---\ndata: >- # wrapped\n  QUJD\n  REVG\nscript: |\n  # text\n  run\n"+
			"args:\n  - --a=1\n    more\n  - >-\n    --b=2\n  -\n    \"c\n    d\"\n...\n",
	)
}

func decoded(data []byte) (tree any, ok bool) {
	err := kyaml.Unmarshal(data, &tree)
	return tree, err == nil
}

type place struct {
	path  []string
	value any
}

// places lists everything in a tree, in a fixed order.
func places(tree any, path ...string) []place {
	found := []place{{slices.Clone(path), tree}}
	switch node := tree.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			found = append(found, places(node[key], append(path, key)...)...)
		}
	case []any:
		for i, item := range node {
			found = append(found, places(item, append(path, strconv.Itoa(i))...)...)
		}
	}
	return found
}

// with returns a copy of a tree that has a value at a path.
func with(tree any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if list, ok := tree.([]any); ok {
		i, _ := strconv.Atoi(path[0])
		return slices.Concat(list[:i], []any{with(list[i], path[1:], value)}, list[i+1:])
	}
	table := map[string]any{}
	old, _ := tree.(map[string]any)
	maps.Copy(table, old)
	table[path[0]] = with(table[path[0]], path[1:], value)
	return table
}

func yamlComments(node *yaml.Node) []string {
	comments := strings.Fields(node.HeadComment + " " + node.LineComment + " " + node.FootComment)
	for _, child := range node.Content {
		comments = append(comments, yamlComments(child)...)
	}
	return comments
}

// wantYAMLEdit checks an edit's meaning and form. Comments may go only with the text in mayGo.
func wantYAMLEdit(t *testing.T, before, after []byte, want any, mayGo string) {
	t.Helper()
	if got, ok := decoded(after); !ok || !reflect.DeepEqual(want, got) {
		t.Fatalf("%q became %q, want %v", before, after, want)
	}
	wantFormKept(t, before, after)
	if json.Valid(bytes.TrimPrefix(before, []byte(bom))) && !json.Valid(bytes.TrimPrefix(after, []byte(bom))) {
		t.Fatalf("%q is no longer JSON: %q", before, after)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(before, &document); err != nil {
		t.Fatalf("%q was edited: %v", before, err)
	}
	for _, word := range yamlComments(&document) {
		if bytes.Contains(before, []byte(word)) && !bytes.Contains(after, []byte(word)) && !strings.Contains(mayGo, word) {
			t.Fatalf("%q lost the comment %q: %q", before, word, after)
		}
	}
	if at := bytes.LastIndex(before, []byte("\n---\n")); at >= 0 {
		if first, _ := decoded(before[:at+1]); first != nil && !bytes.HasSuffix(after, before[at+1:]) {
			t.Fatalf("%q lost a later document: %q", before, after)
		}
	}
}

// fuzzYAMLEdit gives edit one of the places in a file that Kubernetes can read.
func fuzzYAMLEdit(f *testing.F, edit func(t *testing.T, data []byte, tree any, at place, text string)) {
	for _, file := range yamlFiles() {
		tree, _ := decoded([]byte(file))
		for i := range places(tree) {
			f.Add([]byte(file), uint8(i), []string{"https://192.0.2.1:6443", "--a=b,c", "it's: no"}[i%3])
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, choice uint8, text string) {
		if tree, ok := decoded(data); ok && utf8.ValidString(text) {
			all, untouched := places(tree), bytes.Clone(data)
			edit(t, data, tree, all[int(choice)%len(all)], text)
			wantSame(t, "the input", string(untouched), string(data))
		}
	})
}

func FuzzSetYAML(f *testing.F) {
	fuzzYAMLEdit(f, func(t *testing.T, data []byte, tree any, at place, text string) {
		if _, isMapping := at.value.(map[string]any); isMapping || len(at.path) == 0 {
			at.path = append(at.path, "added")
		}
		for _, value := range []any{text, true} {
			if edited, err := SetYAML(data, at.path, value); err == nil {
				wantYAMLEdit(t, data, edited, with(tree, at.path, value), "")
			}
		}
	})
}

func FuzzAppendYAML(f *testing.F) {
	fuzzYAMLEdit(f, func(t *testing.T, data []byte, tree any, at place, text string) {
		list, _ := at.value.([]any)
		for _, item := range []any{text, map[string]any{"name": text, "hostPath": map[string]any{"path": "/etc"}}} {
			if edited, err := AppendYAML(data, at.path, item); err == nil {
				wantYAMLEdit(t, data, edited, with(tree, at.path, append(slices.Clip(list), item)), "")
			}
		}
	})
}

func FuzzRemoveYAMLItem(f *testing.F) {
	fuzzYAMLEdit(f, func(t *testing.T, data []byte, tree any, at place, _ string) {
		list, _ := at.value.([]any)
		for i := -1; i <= min(len(list), 8); i++ {
			edited, err := RemoveYAMLItem(data, at.path, i)
			if err != nil {
				continue
			}
			if i < 0 || i >= len(list) {
				t.Fatalf("%q has no item %d, yet became %q", data, i, edited)
			}
			_, node := ParseYAML(data).find(at.path...)
			var rest any = slices.Delete(slices.Clone(list), i, i+1)
			if len(list) == 1 && node.Style&yaml.FlowStyle == 0 {
				rest = nil
			}
			item := node.Content[i]
			ownLines := textOfLine(t, data, item.Line) + textOfLine(t, data, LineAt(data, nodeEnd(data, item)))
			wantYAMLEdit(t, data, edited, with(tree, at.path, rest), ownLines)
		}
	})
}

// yamlLines counts as YAML does, for which more than a line feed ends a line.
func yamlLines(data []byte) int {
	count := 1
	for _, end := range []string{"\n", "\r", "\x85", "\u2028", "\u2029"} {
		count += bytes.Count(data, []byte(end))
	}
	return count - bytes.Count(data, []byte("\r\n"))
}

func isUTF16(data []byte) bool { return len(data) > 0 && data[0] >= 0xfe }

func FuzzYAMLPositions(f *testing.F) {
	for _, file := range yamlFiles() {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc := ParseYAML(data)
		tree, _ := decoded(data)
		windows, onlyUnix := withCRLF(data)
		twin := ParseYAML(windows)
		for _, at := range places(tree) {
			line := doc.Line(at.path...)
			if isUTF16(data) || line == 0 {
				continue
			}
			if line > yamlLines(data) && at.value != nil {
				t.Fatalf("%q has no line %d for %q", data, line, at.path)
			}
			if onlyUnix && (twin.Line(at.path...) != line || twin.Scalar(at.path...) != doc.Scalar(at.path...)) {
				t.Fatalf("%q of %q differs with CRLF", at.path, data)
			}
			if list, ok := at.value.([]any); ok && doc.Len(at.path...) != len(list) {
				t.Fatalf("%q of %q has %d items, not %d", at.path, data, len(list), doc.Len(at.path...))
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, file := range yamlFiles() {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var into struct {
			Command []string `json:"command"`
			Port    string   `json:"port"`
			Spec    struct {
				Containers []struct {
					Name string `json:"name"`
				} `json:"containers"`
			} `json:"spec"`
		}
		unknown, outcome := Decode("file", data, &into)
		if _, readable := decoded(data); outcome.OK() && !readable || outcome.OK() == (outcome.Error != "") {
			t.Fatalf("%q gave %+v", data, outcome)
		}
		lines := []int{outcome.ErrorLine}
		for _, key := range unknown {
			lines = append(lines, key.Line)
		}
		// YAML blames the line after the last for a file that ends too early.
		if !isUTF16(data) && slices.Max(lines) > yamlLines(data)+1 {
			t.Fatalf("%q lacks one of the lines %v", data, lines)
		}
	})
}
