package conf

import (
	"strconv"

	yaml "gopkg.in/yaml.v3"
)

// YAML is the first document of a file, for finding where things are written.
type YAML struct{ root *yaml.Node }

// ParseYAML reads the positions in a file. A file that does not parse has none.
func ParseYAML(data []byte) YAML {
	var document yaml.Node
	if tooComplex(data) || yaml.Unmarshal(data, &document) != nil {
		return YAML{}
	}
	if len(document.Content) == 0 || repeatsTooMuch(&document) {
		return YAML{}
	}
	return YAML{document.Content[0]}
}

// find follows a path of keys and list indexes. key is nil for a list item.
func (y YAML) find(path ...string) (key, value *yaml.Node) {
	value = y.root
	for _, step := range path {
		if value == nil {
			return nil, nil
		}
		key, value = child(value, step, 0)
	}
	return key, value
}

// maxMergeDepth bounds how many merge keys (<<) are followed in a row.
const maxMergeDepth = 4

// child returns an item of a list, or the last entry with that key in a mapping.
func child(parent *yaml.Node, step string, depth int) (key, value *yaml.Node) {
	if parent.Alias != nil {
		parent = parent.Alias
	}
	if parent.Kind == yaml.SequenceNode {
		if i, ok := listIndex(step, len(parent.Content)); ok {
			return nil, parent.Content[i]
		}
		return nil, nil
	}
	for i := len(parent.Content) - 2; i >= 0; i -= 2 {
		key, value = parent.Content[i], parent.Content[i+1]
		if key.Value == step {
			return key, value
		}
		if key.Value != "<<" || depth >= maxMergeDepth {
			continue
		}
		if key, value = mergedChild(value, step, depth+1); value != nil {
			return key, value
		}
	}
	return nil, nil
}

// mergedChild looks in the value of a merge key: one mapping, or a list in which the first wins.
func mergedChild(merged *yaml.Node, step string, depth int) (key, value *yaml.Node) {
	if merged.Kind != yaml.SequenceNode {
		return child(merged, step, depth)
	}
	for _, mapping := range merged.Content {
		if key, value = child(mapping, step, depth); value != nil {
			return key, value
		}
	}
	return nil, nil
}

// listIndex reads a step of a path as an index into a list of that length.
func listIndex(step string, length int) (index int, ok bool) {
	index, err := strconv.Atoi(step)
	return index, err == nil && index >= 0 && index < length
}

// Line returns the line of a path, or 0.
func (y YAML) Line(path ...string) int {
	key, value := y.find(path...)
	switch {
	case key != nil:
		return key.Line
	case value != nil:
		return value.Line
	}
	return 0
}

// Scalar returns the text at a path, or "".
func (y YAML) Scalar(path ...string) string {
	_, value := y.find(path...)
	if value == nil {
		return ""
	}
	if value.Alias != nil {
		return value.Alias.Value
	}
	return value.Value
}

// Len returns the number of items in the list at a path.
func (y YAML) Len(path ...string) int {
	_, value := y.find(path...)
	if value != nil && value.Alias != nil {
		value = value.Alias
	}
	if value != nil && value.Kind == yaml.SequenceNode {
		return len(value.Content)
	}
	return 0
}

// IndexByName returns the index, as a path step, of the item with that name in a top-level list.
func (y YAML) IndexByName(list, name string) string {
	for i := range y.Len(list) {
		if index := strconv.Itoa(i); y.Scalar(list, index, "name") == name {
			return index
		}
	}
	return "-1"
}
