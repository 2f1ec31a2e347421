package conf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	yaml "gopkg.in/yaml.v3"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
)

// YAML is the first document of a file, for finding where things are written.
type YAML struct{ root *yaml.Node }

// ParseYAML reads the positions in a file. A file that does not parse has none.
func ParseYAML(data []byte) YAML {
	var document yaml.Node
	if tooComplex(data) || yaml.Unmarshal(data, &document) != nil || len(document.Content) == 0 || repeatsTooMuch(&document) {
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

func child(parent *yaml.Node, step string, depth int) (key, value *yaml.Node) {
	if parent.Alias != nil {
		parent = parent.Alias
	}
	if parent.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent.Content) {
			return nil, parent.Content[i]
		}
		return nil, nil
	}
	for i := len(parent.Content) - 2; i >= 0; i -= 2 {
		if parent.Content[i].Value == step {
			return parent.Content[i], parent.Content[i+1]
		}
		if parent.Content[i].Value != "<<" || depth >= 4 {
			continue
		}
		merged := parent.Content[i+1 : i+2]
		if merged[0].Kind == yaml.SequenceNode { // of several, the first wins
			merged = merged[0].Content
		}
		for _, each := range merged {
			if key, value = child(each, step, depth+1); value != nil {
				return key, value
			}
		}
	}
	return nil, nil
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

// lineOfField finds a dotted field path that lacks list indexes, as JSON type errors give it.
func lineOfField(node *yaml.Node, path []string, fits func(*yaml.Node) bool) int {
	if node == nil {
		return 0
	}
	if len(path) == 0 && fits(node) {
		return node.Line
	}
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			if line := lineOfField(item, path, fits); line > 0 {
				return line
			}
		}
		return 0
	}
	if len(path) == 0 {
		return 0
	}
	if path[0] != "" && path[0][0] >= 'A' && path[0][0] <= 'Z' { // an embedded Go struct
		return lineOfField(node, path[1:], fits)
	}
	_, value := child(node, path[0], 0)
	return lineOfField(value, path[1:], fits)
}

// Decode reads the first document as Kubernetes does: case matters, a wrong type is an error,
// and keys that it does not know are dropped. Those are returned.
func Decode(source string, data []byte, into any) (unknown facts.Settings, outcome facts.Outcome) {
	return DecodeKind(source, data, into, "", "")
}

// DecodeKind is Decode for a file that must be of a kind, and of a version if one is given.
func DecodeKind(source string, data []byte, into any, version, kind string) (unknown facts.Settings, outcome facts.Outcome) {
	if err := YAMLLimit(data); err != nil {
		return nil, Invalid(err)
	}
	convert := kyaml.YAMLToJSON
	if kind != "" && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		convert = onlyJSON
	}
	asJSON, err := convert(data)
	if err != nil {
		return nil, syntaxError(data, err)
	}
	if string(asJSON) == "null" {
		return nil, Invalid(errors.New("is empty"))
	}
	strict, err := kjson.UnmarshalStrict(asJSON, into, kjson.DisallowUnknownFields)
	if err != nil {
		return nil, typeError(data, err)
	}
	if len(strict) > 0 {
		doc := ParseYAML(data)
		for _, problem := range strict {
			if field, ok := errors.AsType[kjson.FieldError](problem); ok && !strings.EqualFold(field.FieldPath(), "kind") && !strings.EqualFold(field.FieldPath(), "apiVersion") {
				steps := strings.FieldsFunc(field.FieldPath(), func(r rune) bool { return r == '.' || r == '[' || r == ']' })
				unknown = append(unknown, facts.Setting{Name: field.FieldPath(), Source: source, Line: doc.Line(steps...)})
			}
		}
	}
	return unknown, expectKind(data, asJSON, version, kind)
}

// expectKind reads these two keys in any case, as Kubernetes does.
func expectKind(data, asJSON []byte, version, kind string) facts.Outcome {
	var stated struct{ APIVersion, Kind string }
	if kind != "" {
		_ = json.Unmarshal(asJSON, &stated) // what is no text is reported below
	}
	key, got, want := "kind", stated.Kind, kind
	if got == want && version != "" {
		key, got, want = "apiVersion", stated.APIVersion, version
	}
	if got == want {
		return facts.Outcome{State: facts.OK}
	}
	outcome := Invalid(fmt.Errorf("%s is %q, not %s", key, got, want))
	outcome.ErrorLine = ParseYAML(data).Line(key)
	return outcome
}

// onlyJSON reads an object's file that starts with a brace, which Kubernetes never tries as YAML.
func onlyJSON(data []byte) ([]byte, error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d: %w; a file that starts with a brace must be JSON", LineAt(data, int(syntax.Offset)-1), syntax)
	}
	return data, nil
}

// syntaxError adds the line of an unknown alias. Its name is not shown, since it may be a password
// that starts with a star.
func syntaxError(data []byte, err error) facts.Outcome {
	outcome := Invalid(err)
	if _, rest, found := strings.Cut(err.Error(), "unknown anchor '"); found {
		name, _, _ := strings.Cut(rest, "'")
		if at := bytes.Index(data, []byte("*"+name)); at >= 0 {
			outcome.ErrorLine = LineAt(data, at)
		}
	}
	return outcome
}

func typeError(data []byte, err error) facts.Outcome {
	match := regexp.MustCompile(`cannot unmarshal (\w+).* into Go struct field [^.]*\.(\S+) of type (\S+)`).FindStringSubmatch(err.Error())
	if match == nil {
		return Invalid(err)
	}
	outcome := Invalid(fmt.Errorf("%s must be of type %s, not %s", match[2], match[3], match[1]))
	tags := map[string]string{"string": "!!str", "number": "!!int !!float", "bool": "!!bool", "array": "!!seq", "object": "!!map"}[match[1]]
	outcome.ErrorLine = lineOfField(ParseYAML(data).root, strings.Split(match[2], "."), func(node *yaml.Node) bool {
		return strings.Contains(tags, node.ShortTag())
	})
	return outcome
}
