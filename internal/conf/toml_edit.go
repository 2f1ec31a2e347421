package conf

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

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

	// Take the first candidate that decodes to the original with exactly the intended change.
	setInTree(doc.Tree, path, value)
	for _, edited := range candidates {
		after, err := ParseTOML(edited)
		if err == nil && reflect.DeepEqual(after.Tree, doc.Tree) {
			return edited, nil
		}
	}
	return nil, errUnusualForm
}

// setInTree makes the change of SetTOML in a decoded file.
func setInTree(table map[string]any, path []string, value any) {
	last := len(path) - 1
	for _, step := range path[:last] {
		next, ok := table[step].(map[string]any)
		if !ok {
			next = map[string]any{}
			table[step] = next
		}
		table = next
	}
	if value == nil {
		delete(table, path[last])
		return
	}
	table[path[last]] = value
}

// edits proposes ways to write a change, the most natural first.
func (t TOML) edits(data []byte, path []string, value any) [][]byte {
	if entry := t.entry(path); entry != nil && !entry.table {
		return t.editsOfExistingKey(data, entry, value)
	}
	return t.editsForNewKey(data, path, value)
}

func (t TOML) editsOfExistingKey(data []byte, entry *tomlEntry, value any) [][]byte {
	if value == nil {
		return [][]byte{withoutLines(data, entry.start, entry.end)}
	}
	if shorter := t.withoutItems(data, entry, value); shorter != nil {
		return [][]byte{shorter}
	}
	old := string(data[entry.start:entry.end])
	bracketed := strings.HasPrefix(old, "[") || strings.HasPrefix(old, "{")
	if bracketed && strings.Contains(old, "#") && strings.Contains(old, "\n") {
		return nil // its comments would be lost
	}
	quote := `"`
	if strings.Contains(old, "'") {
		quote = "'"
	}
	return [][]byte{splice(data, entry.start, entry.end, tomlLiteral(value, quote))}
}

// editsForNewKey proposes a new table at the end, then a dotted key in each enclosing table from
// the innermost outward, and then one at the top level.
func (t TOML) editsForNewKey(data []byte, path []string, value any) [][]byte {
	assignment := func(depth int) string { return tomlPath(path[depth:]) + " = " + tomlLiteral(value, `"`) }
	last := len(path) - 1
	var edits [][]byte
	if last > 0 && t.entry(path[:last]) == nil {
		header := "[" + tomlPath(path[:last]) + "]"
		edits = append(edits, AppendLines(data, "", header, "  "+assignment(last)))
	}
	for depth := last; depth > 0; depth-- {
		if parent := t.entry(path[:depth]); parent != nil {
			edits = append(edits, insertInTable(data, parent, assignment(depth)))
		}
	}
	return append(edits, InsertLines(data, t.topEnd(data), assignment(0)))
}

// insertInTable adds an assignment as the first of a [table] or of an inline {table}.
func insertInTable(data []byte, table *tomlEntry, assignment string) []byte {
	if table.table {
		return InsertLines(data, table.line, indentOf(data, table.line)+"  "+assignment)
	}
	inside := table.start + 1
	isEmptyTable := nextToken(data, inside) == table.end-1
	if isEmptyTable { // containerd reads TOML 1.0, which allows no comma before }
		return splice(data, inside, inside, assignment)
	}
	return splice(data, inside, inside, " "+assignment+",")
}

// withoutItems shortens a list of strings where it stands, or returns nil if value takes more than that.
func (t TOML) withoutItems(data []byte, list *tomlEntry, value any) []byte {
	old, _ := t.Get(list.path...).([]any)
	kept, isList := value.([]any)
	if !isList || len(old) == 0 || len(old) != len(list.items) {
		return nil
	}
	// Going backward keeps the offsets of the remaining items true.
	for i, item := range slices.Backward(old) {
		if len(kept) > 0 && kept[len(kept)-1] == item {
			kept = kept[:len(kept)-1]
			continue
		}
		previousEnd := 0
		if i > 0 {
			previousEnd = rangeEnd(list.items[i-1])
		}
		data = withoutItem(data, previousEnd, int(list.items[i].Offset), rangeEnd(list.items[i]))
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

// tomlPath writes a dotted key, with quotes around the parts that need them.
func tomlPath(path []string) string {
	bare := regexp.MustCompile(`^[\w-]+$`)
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bare.MatchString(part) {
			parts[i] = quoted(part)
		}
	}
	return strings.Join(parts, ".")
}

// tomlLiteral writes a value, with the preferred quote where that is possible.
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
