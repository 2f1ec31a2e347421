package conf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	yaml "gopkg.in/yaml.v3"
	kyaml "sigs.k8s.io/yaml"
)

var errUnusualForm = errors.New("is written in a form that kdoctor cannot change without touching something else")

// SetYAML sets the string or boolean at a path. The last key is added if it is missing.
func SetYAML(data []byte, path []string, value any) ([]byte, error) {
	doc := ParseYAML(data)
	last := len(path) - 1
	key, node := doc.find(path...)
	var edited []byte
	switch _, parent := doc.find(path[:last]...); {
	case node != nil && node.Value == "" && node.Style == 0 && key != nil: // "key:" and nothing more
		at := scalarEnd(data, key)
		at += bytes.IndexByte(data[at:], ':') + 1
		edited = splice(data, at, at, " "+scalar(value, 0))
	case node != nil:
		edited = splice(data, scalarStart(data, node), scalarEnd(data, node), scalar(value, node.Style))
	case parent == nil || parent.Kind != yaml.MappingNode:
		return nil, fmt.Errorf("has no %s", strings.Join(path[:last], "."))
	case parent.Style&yaml.FlowStyle != 0:
		edited = insertInFlow(data, parent, strconv.Quote(path[last])+": "+scalar(value, yaml.DoubleQuotedStyle))
	default:
		edited = InsertLines(data, lastLine(data, parent), strings.Repeat(" ", parent.Column-1)+path[last]+": "+scalar(value, 0))
	}
	return confirmed(data, edited, path, func(any) any { return value })
}

// AppendYAML adds an item to the list at a path.
func AppendYAML(data []byte, path []string, item any) ([]byte, error) {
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
			lines = append(lines, strings.Repeat(" ", list.Column-1)+line)
		}
		edited = InsertLines(data, lastLine(data, list), lines...)
	}
	return confirmed(data, edited, path, func(old any) any {
		items, _ := old.([]any)
		var added any
		_ = json.Unmarshal(asJSON, &added) // it was marshalled just above
		return append(items, added)
	})
}

// RemoveYAMLItem removes a scalar from the list at a path.
func RemoveYAMLItem(data []byte, path []string, index int) ([]byte, error) {
	_, list := ParseYAML(data).find(path...)
	if list == nil || list.Kind != yaml.SequenceNode || index >= len(list.Content) {
		return nil, fmt.Errorf("has no item %d in %s", index, strings.Join(path, "."))
	}
	item := list.Content[index]
	start, end := scalarStart(data, item), scalarEnd(data, item)
	switch {
	case list.Style&yaml.FlowStyle == 0:
		start, end = lineSpan(data, item.Line)
	case index+1 < len(list.Content):
		end = offsetOf(data, list.Content[index+1])
	case index > 0:
		start = scalarEnd(data, list.Content[index-1])
	}
	if start > end {
		return nil, errUnusualForm
	}
	return confirmed(data, splice(data, start, end, ""), path, func(old any) any {
		items, _ := old.([]any)
		if len(items) <= index || len(items) == 1 && list.Style&yaml.FlowStyle == 0 {
			return nil
		}
		return slices.Delete(items, index, index+1)
	})
}

// confirmed returns edited only if it decodes to the original with exactly the intended change.
func confirmed(original, edited []byte, path []string, change func(old any) any) ([]byte, error) {
	var want, got any
	if err := kyaml.Unmarshal(original, &want); err != nil {
		return nil, err
	}
	if kyaml.Unmarshal(edited, &got) != nil || !reflect.DeepEqual(changed(want, path, change), got) {
		return nil, errUnusualForm
	}
	return edited, nil
}

func changed(tree any, path []string, change func(any) any) any {
	if len(path) == 0 {
		return change(tree)
	}
	switch node := tree.(type) {
	case map[string]any:
		node[path[0]] = changed(node[path[0]], path[1:], change)
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(node) {
			node[i] = changed(node[i], path[1:], change)
		}
	}
	return tree
}

func scalar(value any, style yaml.Style) string {
	text, isText := value.(string)
	var plain any
	switch {
	case !isText:
		return fmt.Sprint(value)
	case style&yaml.SingleQuotedStyle != 0:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	case style&yaml.DoubleQuotedStyle != 0, kyaml.Unmarshal([]byte(text), &plain) != nil, plain != any(text):
		return strconv.Quote(text)
	}
	return text
}

func offsetOf(data []byte, node *yaml.Node) int {
	at, next := lineSpan(data, node.Line)
	if at == 0 && bytes.HasPrefix(data, []byte(bom)) {
		at = len(bom)
	}
	for column := 1; column < node.Column && at < next; column++ {
		_, size := utf8.DecodeRune(data[at:])
		at += size
	}
	return at
}

// scalarStart skips the anchor or tag that a node's position includes.
func scalarStart(data []byte, node *yaml.Node) int {
	at := offsetOf(data, node)
	for at < len(data) && (data[at] == '&' || data[at] == '!') {
		length := bytes.IndexAny(data[at:], " \t")
		if length < 0 {
			break
		}
		at = len(data) - len(bytes.TrimLeft(data[at+length:], " \t"))
	}
	return at
}

func scalarEnd(data []byte, node *yaml.Node) int {
	start := scalarStart(data, node)
	if node.Alias != nil {
		return min(start+1+len(node.Value), len(data))
	}
	if node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
		return min(start+len(node.Value), len(data))
	}
	for at := start + 1; at < len(data); at++ {
		switch {
		case data[start] == '"' && data[at] == '\\', bytes.HasPrefix(data[at:], []byte("''")) && data[start] == '\'':
			at++
		case data[at] == data[start]:
			return at + 1
		}
	}
	return len(data)
}

// lastLine returns the last line of a block mapping or list.
func lastLine(data []byte, block *yaml.Node) int {
	last := block.Line
	for number, line := range Lines(data) {
		text := strings.TrimSpace(line)
		if number <= block.Line || text == "" || text[0] == '#' {
			continue
		}
		column := 1 + len(line) - len(strings.TrimLeft(line, " "))
		leavesList := block.Kind == yaml.SequenceNode && column == block.Column && text[0] != '-'
		if column < block.Column || leavesList || strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...") {
			break
		}
		last = number
	}
	return last
}

// insertInFlow adds an entry to a [list] or {mapping}: last in a list, first in a mapping.
func insertInFlow(data []byte, flow *yaml.Node, text string) []byte {
	open := min(scalarStart(data, flow)+1, len(data))
	if len(flow.Content) == 0 {
		return splice(data, open, open, text)
	}
	if flow.Kind == yaml.MappingNode {
		return splice(data, open, open, text+", ")
	}
	at := flowEnd(data, flow.Content[len(flow.Content)-1])
	return splice(data, at, at, ", "+text)
}

func flowEnd(data []byte, node *yaml.Node) int {
	if node.Kind != yaml.MappingNode && node.Kind != yaml.SequenceNode {
		return scalarEnd(data, node)
	}
	at := offsetOf(data, node)
	if len(node.Content) > 0 {
		at = flowEnd(data, node.Content[len(node.Content)-1])
	}
	return at + bytes.IndexAny(data[at:], "]}") + 1
}
