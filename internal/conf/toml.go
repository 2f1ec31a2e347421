package conf

import (
	"errors"
	"fmt"
	"slices"

	toml "github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"kdoctor/internal/facts"
)

// TOML is a decoded file, with the positions of its tables and keys.
type TOML struct {
	Tree    map[string]any
	entries []tomlEntry
}

// tomlEntry is the position of a table header or of a key.
type tomlEntry struct {
	path       []string
	table      bool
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
			header := tomlEntry{path: table, table: true, line: LineAt(data, keyEnd), end: keyEnd}
			doc.entries = append(doc.entries, header)
		case unstable.KeyValue:
			doc.addKey(data, table, node)
		default:
			continue
		}
		if last := doc.entries[len(doc.entries)-1]; len(last.path) > maxKeyParts {
			return TOML{}, fmt.Errorf("line %d: a key has more than %d parts", last.line, maxKeyParts)
		}
	}
	return doc, parser.Error()
}

// tomlKey returns the parts of a dotted key, and the offset at which it ends.
func tomlKey(node *unstable.Node) (path []string, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		path = append(path, string(part.Data))
		end = rangeEnd(part.Raw)
	}
	return path, end
}

func rangeEnd(r unstable.Range) int { return int(r.Offset + r.Length) }

// addKey records a key, and the keys inside it if its value is an inline table.
func (t *TOML) addKey(data []byte, table []string, node *unstable.Node) {
	key, keyEnd := tomlKey(node)
	path := slices.Concat(table, key)
	start := skip(data, keyEnd, " \t=")
	end := max(start, rangeEnd(node.Raw))
	entry := tomlEntry{path: path, line: LineAt(data, keyEnd), start: start, end: end}
	for children := node.Value().Children(); children.Next(); {
		if children.Node().Kind == unstable.String {
			entry.items = append(entry.items, children.Node().Raw)
		}
	}
	t.entries = append(t.entries, entry)
	if node.Value().Kind == unstable.InlineTable && len(path) <= maxKeyParts {
		for children := node.Value().Children(); children.Next(); {
			if children.Node().Kind == unstable.KeyValue {
				t.addKey(data, path, children.Node())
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

// ParseTOMLFile parses a file that was read, and makes a syntax error the file's outcome.
func ParseTOMLFile(data []byte, file facts.File) (TOML, facts.File) {
	doc, err := ParseTOML(data)
	if file.OK() && err != nil {
		file.Outcome = Invalid(err)
	}
	return doc, file
}
