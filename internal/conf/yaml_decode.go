package conf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	yaml "gopkg.in/yaml.v3"
	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/yaml"

	"kdoctor/internal/facts"
)

// Decode reads the first document as Kubernetes does: case matters, a wrong type is an error,
// and keys that it does not know are dropped. Those are returned.
func Decode(source string, data []byte, into any) (unknown facts.Settings, outcome facts.Outcome) {
	return DecodeKind(source, data, into, "", "")
}

// DecodeKind is Decode for a file that must be of a kind, and of a version if one is given.
func DecodeKind(source string, data []byte, into any, version, kind string) (facts.Settings, facts.Outcome) {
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
	return unknownFields(source, data, strict), expectKind(data, asJSON, version, kind)
}

// unknownFields finds the lines of the fields that strict decoding complained about.
func unknownFields(source string, data []byte, strictErrors []error) facts.Settings {
	if len(strictErrors) == 0 {
		return nil
	}
	doc := ParseYAML(data)
	var unknown facts.Settings
	for _, err := range strictErrors {
		field, ok := errors.AsType[kjson.FieldError](err)
		if !ok {
			continue
		}
		name := field.FieldPath()
		// Kubernetes reads these two in any case; see expectKind.
		if strings.EqualFold(name, "kind") || strings.EqualFold(name, "apiVersion") {
			continue
		}
		steps := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(".[]", r) })
		unknown = append(unknown, facts.Setting{Name: name, Source: source, Line: doc.Line(steps...)})
	}
	return unknown
}

// expectKind checks kind and apiVersion. Like Kubernetes, it reads these two keys in any case.
func expectKind(data, asJSON []byte, version, kind string) facts.Outcome {
	var stated struct{ APIVersion, Kind string }
	if kind != "" {
		_ = json.Unmarshal(asJSON, &stated) // a value that is not a string stays empty, and fails below
	}
	if stated.Kind != kind {
		return wrongValue(data, "kind", stated.Kind, kind)
	}
	if version != "" && stated.APIVersion != version {
		return wrongValue(data, "apiVersion", stated.APIVersion, version)
	}
	return facts.Outcome{State: facts.OK}
}

func wrongValue(data []byte, key, got, want string) facts.Outcome {
	outcome := Invalid(fmt.Errorf("%s is %q, not %s", key, got, want))
	outcome.ErrorLine = ParseYAML(data).Line(key)
	return outcome
}

// onlyJSON reads an object's file that starts with a brace, which Kubernetes never tries as YAML.
func onlyJSON(data []byte) ([]byte, error) {
	err := json.Unmarshal(data, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := LineAt(data, int(syntax.Offset)-1)
		return nil, fmt.Errorf("line %d: %w; a file that starts with a brace must be JSON", line, syntax)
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

// typeError restates a JSON type error without the name of the Go struct, and finds its line.
func typeError(data []byte, err error) facts.Outcome {
	pattern := regexp.MustCompile(`cannot unmarshal (\w+).* into Go struct field [^.]*\.(\S+) of type (\S+)`)
	match := pattern.FindStringSubmatch(err.Error())
	if match == nil {
		return Invalid(err)
	}
	gotType, field, wantType := match[1], match[2], match[3]
	yamlTags := map[string]string{
		"string": "!!str",
		"number": "!!int !!float",
		"bool":   "!!bool",
		"array":  "!!seq",
		"object": "!!map",
	}
	hasWrongType := func(node *yaml.Node) bool { return strings.Contains(yamlTags[gotType], node.ShortTag()) }

	outcome := Invalid(fmt.Errorf("%s must be of type %s, not %s", field, wantType, gotType))
	outcome.ErrorLine = lineOfField(ParseYAML(data).root, strings.Split(field, "."), hasWrongType)
	return outcome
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
	// A capitalized step is the name of an embedded Go struct, which has no key in the file.
	if path[0] != "" && path[0][0] >= 'A' && path[0][0] <= 'Z' {
		return lineOfField(node, path[1:], fits)
	}
	_, value := child(node, path[0], 0)
	return lineOfField(value, path[1:], fits)
}
