package conf

import (
	"bytes"
	"errors"
	"fmt"

	yaml "gopkg.in/yaml.v3"
)

const (
	// maxMarks bounds the number of nodes in a document, each of which costs far more memory
	// than its bytes. The API server's manifest has about 300.
	maxMarks = 50_000
	// maxRepeated bounds what aliases add to a document, in bytes. YAML's own guard counts only
	// nodes, so it lets a long text be repeated until memory runs out.
	maxRepeated = 2 << 20
	nodeCost    = 64
	// maxKeyParts bounds a dotted key in TOML, since each key holds a copy of its table's.
	maxKeyParts = 32
)

var errTooManyItems = fmt.Errorf("has more than %d lines or items", maxMarks)

// YAMLLimit returns why a file would cost too much to decode, or nil.
func YAMLLimit(data []byte) error {
	if tooComplex(data) {
		return errTooManyItems
	}
	mayHaveAliases := bytes.IndexByte(data, '&') >= 0 && bytes.IndexByte(data, '*') >= 0
	if !mayHaveAliases {
		return nil
	}
	var document yaml.Node
	if yaml.Unmarshal(data, &document) == nil && repeatsTooMuch(&document) {
		return errors.New("has aliases that refer to themselves or expand to too much data")
	}
	return nil
}

// tooComplex estimates the number of nodes from the characters that can start one, without parsing.
func tooComplex(data []byte) bool {
	marks := count(data, "\n", "\r", "\u0085", "\u2028", "\u2029", ",", "[", "{") - count(data, "\r\n")
	// Lists and keys can also nest within one line. In UTF-16 a zero byte follows the indicator.
	nested := count(data, "- ", "-\t", "-\x00", "? ", "?\t", "?\x00")
	return max(marks, nested) > maxMarks
}

func count(data []byte, marks ...string) (total int) {
	for _, mark := range marks {
		total += bytes.Count(data, []byte(mark))
	}
	return total
}

// repeatsTooMuch reports whether expanding the aliases would add more than maxRepeated bytes.
func repeatsTooMuch(root *yaml.Node) bool {
	left := maxRepeated
	var exceeds func(node *yaml.Node, repeated bool) bool
	exceeds = func(node *yaml.Node, repeated bool) bool {
		if repeated {
			left -= nodeCost + len(node.Value)
			if left < 0 {
				return true
			}
		}
		if node.Alias != nil {
			return exceeds(node.Alias, true)
		}
		for _, child := range node.Content {
			if exceeds(child, repeated) {
				return true
			}
		}
		return false
	}
	return exceeds(root, false)
}
