package redact

import (
	"errors"
	"io"
	"strings"

	"gopkg.in/yaml.v3"
)

// yamlPunctuation is all that is kept of the text between scalars.
const yamlPunctuation = " \t\r-:,[]{}\"'|>#"

// scalar is a key or a value, with what is shown in its place.
type scalar struct {
	node  *yaml.Node
	shown string
	isKey bool
}

// scalarsByLine holds the scalars that start on each line, from left to right.
type scalarsByLine map[int][]scalar

// maskYAML masks YAML or JSON. It returns false unless text is one or more mappings.
func maskYAML(text string) (string, bool) {
	scalars, isYAML := parseScalars(text)
	if !isYAML {
		return "", false
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = maskYAMLLine(line, scalars[i+1])
	}
	return strings.Join(lines, "\n"), true
}

func parseScalars(text string) (scalarsByLine, bool) {
	scalars := scalarsByLine{}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil || !isMappingOrEmpty(document.Content[0]) {
			return nil, false
		}
		scalars.add("", document.Content[0])
	}
	return scalars, len(scalars) > 0
}

// isMappingOrEmpty looks at the first key, since NAME=a: b in an environment file is a mapping too.
func isMappingOrEmpty(root *yaml.Node) bool {
	if root.Kind == yaml.MappingNode && len(root.Content) > 0 {
		return plainName().MatchString(root.Content[0].Value)
	}
	return root.Tag == "!!null"
}

// add collects the scalars in the value of key.
func (s scalarsByLine) add(key string, node *yaml.Node) {
	switch node.Kind {
	case yaml.MappingNode:
		s.addMapping(node)
	case yaml.SequenceNode:
		var command commandLine
		for _, item := range node.Content {
			if item.Kind == yaml.ScalarNode && (key == "command" || key == "args") {
				s.show(item, command.mask(item.Value))
			} else {
				s.add(key, item)
			}
		}
	case yaml.ScalarNode:
		s.show(node, lineValue(key, node.Value))
	default: // an alias, which is masked like any other text
	}
}

func (s scalarsByLine) addMapping(node *yaml.Node) {
	var name string
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		s[key.Line] = append(s[key.Line], scalar{node: key, shown: Name(key.Value), isKey: true})
		switch {
		case key.Value == "name":
			name = value.Value
			s.add(key.Value, value)
		case key.Value == "value": // of a variable or a header
			s.add(name, value)
		case harmlessYAMLKeys()[foldName(key.Value)]:
			s.add("name", value)
		default:
			s.add(key.Value, value)
		}
	}
}

func (s scalarsByLine) show(node *yaml.Node, shown string) {
	if node.Value != "" {
		s[node.Line] = append(s[node.Line], scalar{node: node, shown: shown})
	}
}

// maskYAMLLine shows the scalars that stand on a line letter for letter. Whatever else is there, such as a
// comment or a part of a block of text, is masked.
func maskYAMLLine(line string, scalars []scalar) string {
	var out strings.Builder
	runes := []rune(line) // columns count characters
	done := 0
	for _, s := range scalars {
		start := s.node.Column - 1
		if s.node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
			start++
		}
		end := start + len([]rune(s.node.Value))
		if start < done || end > len(runes) || string(runes[start:end]) != s.node.Value {
			continue
		}
		out.WriteString(within(string(runes[done:start]), yamlPunctuation, Hide))
		out.WriteString(s.shown)
		done = end
	}
	out.WriteString(within(string(runes[done:]), yamlPunctuation, Hide))
	return out.String()
}
