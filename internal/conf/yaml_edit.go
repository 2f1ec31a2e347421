package conf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	yaml "gopkg.in/yaml.v3"
	kyaml "sigs.k8s.io/yaml"
)

// errUnusualForm refuses an edit that cannot be shown to change only what was intended.
var errUnusualForm = errors.New("uses a syntax that kdoctor cannot edit without changing something else")

// SetYAML sets the string or boolean at a path. The last key is added if it is missing.
func SetYAML(data []byte, path []string, value any) ([]byte, error) {
	if !hasTruePositions(data) {
		return nil, errUnusualForm
	}
	doc := ParseYAML(data)
	last := len(path) - 1
	_, node := doc.find(path...)
	_, parent := doc.find(path[:last]...)
	var edits [][]byte
	switch {
	case node != nil && isCollection(node):
		return nil, fmt.Errorf("has more than one value in %s", strings.Join(path, "."))
	case node != nil:
		edits = replacements(data, node, value)
		// Others may share a value that is merged in with <<. A key of the mapping's own overrides it.
		if parent.Kind == yaml.MappingNode && !slices.Contains(parent.Content, node) {
			edits = append(edits, withKey(data, parent, path[last], value))
		}
	case parent == nil || parent.Kind != yaml.MappingNode:
		return nil, fmt.Errorf("has no %s", strings.Join(path[:last], "."))
	default:
		edits = append(edits, withKey(data, parent, path[last], value))
	}
	return confirmed(data, edits, path, func(any) any { return value })
}

// withKey adds an entry at the end of a mapping.
func withKey(data []byte, mapping *yaml.Node, key string, value any) []byte {
	if mapping.Style&yaml.FlowStyle != 0 {
		return insertInFlow(data, mapping, quoted(key)+": "+scalar(value, yaml.DoubleQuotedStyle))
	}
	return InsertLines(data, lastLine(data, mapping), margin(data, mapping)+key+": "+scalar(value, 0))
}

// replacements proposes ways to write a value in the place of a scalar, its own style first.
func replacements(data []byte, node *yaml.Node, value any) (edits [][]byte) {
	start := nodeStart(data, node)
	end := nodeEnd(data, node)
	var before, after string
	switch {
	case isEmpty(node):
		before = " "
	case node.Style&blockStyle != 0:
		header := data[start:lineEnd(data, start)]
		after = string(bytes.TrimLeft(header, "|>+-0123456789")) // its comment
		textStart := skip(data, start+len(header), blanks)
		text := fmt.Sprint(value)
		if textStart < end && !strings.ContainsAny(text, "\r\n") {
			edits = append(edits, splice(data, textStart, end, text))
		}
	}
	for _, style := range []yaml.Style{node.Style, yaml.DoubleQuotedStyle} {
		edits = append(edits, splice(data, start, end, before+scalar(value, style)+after))
	}
	return edits
}

// AppendYAML adds an item to the list at a path.
func AppendYAML(data []byte, path []string, item any) ([]byte, error) {
	if !hasTruePositions(data) {
		return nil, errUnusualForm
	}
	_, list := ParseYAML(data).find(path...)
	if list == nil || list.Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("has no list %s", strings.Join(path, "."))
	}
	asJSON, err := json.Marshal(item)
	if err != nil {
		return nil, err
	}
	var edited []byte
	if list.Style&yaml.FlowStyle != 0 {
		edited = insertInFlow(data, list, string(asJSON))
	} else {
		block, err := kyaml.Marshal([]any{item})
		if err != nil {
			return nil, err
		}
		var lines []string
		for _, line := range Lines(block) {
			lines = append(lines, margin(data, list)+line)
		}
		edited = InsertLines(data, lastLine(data, list), lines...)
	}
	return confirmed(data, [][]byte{edited}, path, func(old any) any {
		items, _ := old.([]any)
		var added any
		_ = json.Unmarshal(asJSON, &added) // it was marshaled just above
		return append(items, added)
	})
}

// RemoveYAMLItem removes a scalar from the list at a path.
func RemoveYAMLItem(data []byte, path []string, index int) ([]byte, error) {
	_, list := ParseYAML(data).find(path...)
	isList := list != nil && list.Kind == yaml.SequenceNode
	if !isList || index < 0 || index >= len(list.Content) {
		return nil, fmt.Errorf("has no item %d in %s", index, strings.Join(path, "."))
	}
	item := list.Content[index]
	if !hasTruePositions(data) || isCollection(item) {
		return nil, errUnusualForm
	}
	// A comment between the item's anchor or tag and its value would be lost.
	if bytes.Contains(data[offsetOf(data, item):nodeStart(data, item)], []byte("#")) {
		return nil, errUnusualForm
	}
	edited := withoutListItem(data, list, index)
	return confirmed(data, [][]byte{edited}, path, func(old any) any {
		items, _ := old.([]any)
		becomesNull := len(items) == 1 && list.Style&yaml.FlowStyle == 0 // a block list cannot be empty
		if becomesNull || len(items) <= index {
			return nil
		}
		return slices.Delete(items, index, index+1)
	})
}

// withoutListItem removes an item with its comma or its dash.
func withoutListItem(data []byte, list *yaml.Node, index int) []byte {
	start := offsetOf(data, list.Content[index])
	end := nodeEnd(data, list.Content[index])
	previousEnd := 0
	if index > 0 {
		previousEnd = nodeEnd(data, list.Content[index-1])
	}
	if list.Style&yaml.FlowStyle != 0 {
		return withoutItem(data, min(previousEnd, start), start, end)
	}
	dash := nodeStart(data, list)
	if index > 0 {
		dash = nextToken(data, previousEnd)
	}
	edited := withoutLines(data, start, end)
	if dash < lineStart(data, start) {
		return withoutDash(edited, dash)
	}
	return edited
}

// withoutDash removes a dash that has a line to itself, but not a comment after it.
func withoutDash(data []byte, dash int) []byte {
	if rest := skip(data, dash+1, " \t"); rest < lineEnd(data, dash) {
		return splice(data, dash, rest, "")
	}
	return withoutLines(data, dash, dash)
}

// confirmed returns the first edit that decodes to the original with exactly the intended change.
func confirmed(original []byte, edits [][]byte, path []string, change func(old any) any) ([]byte, error) {
	var want any
	if err := kyaml.Unmarshal(original, &want); err != nil {
		return nil, err
	}
	want = changed(want, path, change)
	for _, edited := range edits {
		var got any
		if kyaml.Unmarshal(edited, &got) != nil || !reflect.DeepEqual(want, got) {
			continue
		}
		// Kubernetes reads a file that starts with a brace as JSON, so valid YAML is not enough there.
		if isJSON(edited) || !isJSON(original) {
			return edited, nil
		}
	}
	return nil, errUnusualForm
}

func isJSON(data []byte) bool { return json.Valid(bytes.TrimPrefix(data, []byte(bom))) }

// changed applies change to the value at a path of a decoded file.
func changed(tree any, path []string, change func(any) any) any {
	if len(path) == 0 {
		return change(tree)
	}
	switch node := tree.(type) {
	case map[string]any:
		node[path[0]] = changed(node[path[0]], path[1:], change)
	case []any:
		if i, ok := listIndex(path[0], len(node)); ok {
			node[i] = changed(node[i], path[1:], change)
		}
	}
	return tree
}

// scalar writes a value in a style, or in double quotes if that style would change its meaning.
func scalar(value any, style yaml.Style) string {
	text, isText := value.(string)
	switch {
	case !isText:
		return fmt.Sprint(value)
	case strings.ContainsAny(text, "\r\n"):
		return quoted(text)
	case style&yaml.SingleQuotedStyle != 0:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case style&yaml.DoubleQuotedStyle != 0 || needsQuotes(text):
		return quoted(text)
	}
	return text
}

// needsQuotes reports whether YAML would read text as something else, such as "true" or "a: b".
func needsQuotes(text string) bool {
	var decoded any
	err := kyaml.Unmarshal([]byte(text), &decoded)
	return err != nil || decoded != any(text)
}

// quoted uses only the escapes that YAML, JSON and TOML 1.0 share.
func quoted(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// insertInFlow adds an entry at the end of a [list] or {mapping}.
func insertInFlow(data []byte, flow *yaml.Node, text string) []byte {
	count := len(flow.Content)
	if count == 0 {
		open := min(nodeStart(data, flow)+1, len(data))
		return splice(data, open, open, text)
	}
	last := flow.Content[count-1]
	first := last
	if flow.Kind == yaml.MappingNode { // the last entry starts with its key
		first = flow.Content[count-2]
	}
	return withItemAfter(data, offsetOf(data, first), nodeEnd(data, last), text)
}
