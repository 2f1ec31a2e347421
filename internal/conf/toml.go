package conf

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	toml "github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// TOML is a decoded file, with the positions of its tables and keys.
type TOML struct {
	Tree    map[string]any
	entries []tomlEntry
}

type tomlEntry struct {
	path       []string
	table      bool
	inline     bool // inside { }
	line       int
	start, end int              // of the value
	items      []unstable.Range // of the strings in a list
}

// ParseTOML decodes a file. An error names its line.
func ParseTOML(data []byte) (TOML, error) {
	doc := TOML{Tree: map[string]any{}}
	if count(data, "\n", ",", ".", "[", "{") > maxMarks {
		return doc, errTooManyItems
	}
	if HasBOM(data) { // containerd 1.x skips it; spaces keep the offsets true
		data = splice(data, 0, len(bom), "   ")
	}
	if err := toml.Unmarshal(data, &doc.Tree); err != nil {
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decodeErr.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return doc, err
	}
	var parser unstable.Parser
	parser.Reset(data)
	var table []string
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table, unstable.ArrayTable:
			var keyEnd int
			table, keyEnd = tomlKey(node)
			doc.entries = append(doc.entries, tomlEntry{path: table, table: true, line: LineAt(data, keyEnd), end: keyEnd})
		case unstable.KeyValue:
			doc.addKey(data, table, node, false)
		default:
		}
		if n := len(doc.entries); n > 0 && len(doc.entries[n-1].path) > maxKeyParts {
			return TOML{}, fmt.Errorf("line %d: a key has more than %d parts", doc.entries[n-1].line, maxKeyParts)
		}
	}
	return doc, parser.Error()
}

func tomlKey(node *unstable.Node) (path []string, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		path, end = append(path, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return path, end
}

func (t *TOML) addKey(data []byte, table []string, node *unstable.Node, inline bool) {
	key, keyEnd := tomlKey(node)
	path := slices.Concat(table, key)
	start := len(data) - len(bytes.TrimLeft(data[keyEnd:], " \t="))
	end := max(start, int(node.Raw.Offset+node.Raw.Length))
	entry := tomlEntry{path: path, inline: inline, line: LineAt(data, keyEnd), start: start, end: end}
	for children := node.Value().Children(); children.Next(); {
		if children.Node().Kind == unstable.String {
			entry.items = append(entry.items, children.Node().Raw)
		}
	}
	t.entries = append(t.entries, entry)
	if node.Value().Kind == unstable.InlineTable && len(path) <= maxKeyParts {
		for children := node.Value().Children(); children.Next(); {
			if children.Node().Kind == unstable.KeyValue {
				t.addKey(data, path, children.Node(), true)
			}
		}
	}
}

// Get returns the value at a path, or nil.
func (t TOML) Get(path ...string) any {
	var value any = t.Tree
	for _, step := range path {
		table, _ := value.(map[string]any)
		value = table[step]
	}
	return value
}

// Strings returns the string or the list of strings at a path.
func (t TOML) Strings(path ...string) []string {
	switch value := t.Get(path...).(type) {
	case nil:
		return nil
	case []any:
		texts := make([]string, len(value))
		for i, item := range value {
			texts[i] = fmt.Sprint(item)
		}
		return texts
	default:
		return []string{fmt.Sprint(value)}
	}
}

// Line returns the first line that defines a path or something below it, or 0.
func (t TOML) Line(path ...string) int {
	for _, entry := range t.entries {
		if hasPrefix(entry.path, path) {
			return entry.line
		}
	}
	return 0
}

// Keys returns the paths of all keys, in file order.
func (t TOML) Keys() [][]string {
	var keys [][]string
	for _, entry := range t.entries {
		if !entry.table {
			keys = append(keys, entry.path)
		}
	}
	return keys
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (t TOML) entry(path []string) *tomlEntry {
	for i := range t.entries {
		if slices.Equal(t.entries[i].path, path) {
			return &t.entries[i]
		}
	}
	return nil
}

// SetTOML sets a boolean, an int64, a string or a list of strings, adding the key and its table
// if they are missing. A nil value removes the key.
func SetTOML(data []byte, path []string, value any) ([]byte, error) {
	doc, err := ParseTOML(data)
	if err != nil {
		return nil, err
	}
	if texts, ok := value.([]string); ok {
		items := []any{}
		for _, text := range texts {
			items = append(items, text)
		}
		value = items
	}
	if reflect.DeepEqual(doc.Get(path...), value) {
		return data, nil
	}
	candidates := doc.edits(data, path, value)
	table := doc.Tree
	for _, step := range path[:len(path)-1] {
		next, ok := table[step].(map[string]any)
		if !ok {
			next = map[string]any{}
			table[step] = next
		}
		table = next
	}
	if table[path[len(path)-1]] = value; value == nil {
		delete(table, path[len(path)-1])
	}
	for _, edited := range candidates {
		if after, err := ParseTOML(edited); err == nil && reflect.DeepEqual(after.Tree, doc.Tree) {
			return edited, nil
		}
	}
	return nil, errUnusualForm
}

// edits proposes ways to write a change, the most natural first.
func (t TOML) edits(data []byte, path []string, value any) [][]byte {
	if entry := t.entry(path); entry != nil && !entry.table {
		if value == nil {
			return [][]byte{withoutLines(data, entry.start, entry.end)}
		}
		if shorter := t.withoutItems(data, entry, value); shorter != nil {
			return [][]byte{shorter}
		}
		old := data[entry.start:entry.end]
		if bytes.IndexAny(old, "[{") == 0 && bytes.Contains(old, []byte("#")) && bytes.Contains(old, []byte("\n")) {
			return nil // its comments would be lost
		}
		quote := `"`
		if bytes.Contains(old, []byte("'")) {
			quote = "'"
		}
		return [][]byte{splice(data, entry.start, entry.end, tomlLiteral(value, quote))}
	}
	last := len(path) - 1
	assign := func(from int) string { return tomlPath(path[from:]) + " = " + tomlLiteral(value, `"`) }
	if last == 0 {
		return [][]byte{InsertLines(data, t.topEnd(data), assign(0))}
	}
	var edits [][]byte
	if t.entry(path[:last]) == nil {
		edits = append(edits, AppendLines(data, "", "["+tomlPath(path[:last])+"]", "  "+assign(last)))
	}
	for depth := last; depth > 0; depth-- {
		switch parent := t.entry(path[:depth]); {
		case parent == nil:
		case parent.table:
			edits = append(edits, InsertLines(data, parent.line, indentOf(data, parent.line)+"  "+assign(depth)))
		case nextToken(data, parent.start+1) == parent.end-1: // containerd's TOML 1.0 allows no comma before }
			edits = append(edits, splice(data, parent.start+1, parent.start+1, assign(depth)))
		default:
			edits = append(edits, splice(data, parent.start+1, parent.start+1, " "+assign(depth)+","))
		}
	}
	return append(edits, InsertLines(data, t.topEnd(data), assign(0)))
}

// withoutItems shortens a list of strings where it stands, or returns nil if value takes more than that.
func (t TOML) withoutItems(data []byte, list *tomlEntry, value any) []byte {
	old, _ := t.Get(list.path...).([]any)
	kept, isList := value.([]any)
	if !isList || len(old) == 0 || len(old) != len(list.items) {
		return nil
	}
	end := func(i int) int { return int(list.items[i].Offset + list.items[i].Length) }
	for i, item := range slices.Backward(old) {
		if len(kept) > 0 && kept[len(kept)-1] == item {
			kept = kept[:len(kept)-1]
			continue
		}
		previousEnd := 0
		if i > 0 {
			previousEnd = end(i - 1)
		}
		data = withoutItem(data, previousEnd, int(list.items[i].Offset), end(i))
	}
	if len(kept) > 0 {
		return nil
	}
	return data
}

// topEnd returns the line after which a top-level key can go.
func (t TOML) topEnd(data []byte) int {
	if len(t.entries) == 0 {
		return LineAt(data, len(data))
	}
	return t.entries[0].line - 1
}

func tomlPath(path []string) string {
	parts, bare := slices.Clone(path), regexp.MustCompile(`^[\w-]+$`)
	for i, part := range parts {
		if !bare.MatchString(part) {
			parts[i] = quoted(part)
		}
	}
	return strings.Join(parts, ".")
}

func tomlLiteral(value any, quote string) string {
	switch value := value.(type) {
	case string:
		if quote == "'" && !strings.Contains(value, quote) {
			return quote + value + quote
		}
		return quoted(value)
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = tomlLiteral(item, quote)
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return fmt.Sprint(value)
}
