package conf

import (
	"bytes"
	"strings"
	"unicode/utf8"

	yaml "gopkg.in/yaml.v3"
)

const (
	blanks      = " \t\r\n"
	quotedStyle = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	blockStyle  = yaml.LiteralStyle | yaml.FoldedStyle
)

// hasTruePositions reports whether YAML's lines and columns are those of the bytes. They are not
// in UTF-16, nor after one of the rare characters that only YAML takes for a line end.
func hasTruePositions(data []byte) bool {
	data = bytes.TrimSuffix(data, []byte("\r")) // nothing follows it that could be misplaced
	hasLoneCR := count(data, "\r") != count(data, "\r\n")
	hasRareLineEnd := hasLoneCR || bytes.ContainsAny(data, "\u0085\u2028\u2029")
	hasInnerBOM := bytes.LastIndex(data, []byte(bom)) > 0
	return utf8.Valid(data) && !hasRareLineEnd && !hasInnerBOM
}

// offsetOf converts a node's line and column, which counts characters, to a byte offset.
func offsetOf(data []byte, node *yaml.Node) int {
	at, next := lineSpan(data, node.Line)
	if at == 0 && HasBOM(data) {
		at = len(bom)
	}
	for column := 1; column < node.Column && at < next; column++ {
		_, size := utf8.DecodeRune(data[at:])
		at += size
	}
	return at
}

// nodeStart skips the anchor or tag that a node's position includes.
func nodeStart(data []byte, node *yaml.Node) int {
	at := offsetOf(data, node)
	for at < len(data) && (data[at] == '&' || data[at] == '!') {
		length := bytes.IndexAny(data[at:], blanks+",]}")
		if length < 0 {
			return len(data)
		}
		at += length
		if isEmpty(node) && endsLine(data, at) {
			break // the next token belongs to another node
		}
		at = nextToken(data, at)
	}
	return at
}

// isEmpty reports whether a value is left out, as in "key:".
func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value == "" && node.Style&(quotedStyle|blockStyle) == 0
}

func isCollection(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode || node.Kind == yaml.SequenceNode
}

// nodeEnd returns the offset after a node's last byte. The parser records only where nodes start.
func nodeEnd(data []byte, node *yaml.Node) int {
	at := nodeStart(data, node)
	switch {
	case node.Alias != nil:
		return min(at+1+len(node.Value), len(data))
	case isCollection(node):
		return collectionEnd(data, node, at)
	case node.Style&quotedStyle != 0:
		return quotedEnd(data, at)
	case node.Style&blockStyle != 0:
		at = lineEnd(data, at)
	}
	// Folding over several lines changes only the blanks between the words.
	for word := range strings.FieldsFuncSeq(node.Value, func(r rune) bool { return strings.ContainsRune(blanks, r) }) {
		at = min(skip(data, at, blanks)+len(word), len(data))
	}
	return at
}

func collectionEnd(data []byte, node *yaml.Node, start int) int {
	end := start + 1
	bracketed := node.Style&yaml.FlowStyle != 0
	if len(node.Content) > 0 {
		end = nodeEnd(data, node.Content[len(node.Content)-1])
		// The mapping in [a: b] has the flow style, but no braces: it starts with its key.
		bracketed = bracketed && start != offsetOf(data, node.Content[0])
	}
	if !bracketed {
		return end
	}
	bracket := nextToken(data, end)
	if bracket < len(data) && data[bracket] == ',' {
		bracket = nextToken(data, bracket+1)
	}
	return min(bracket+1, len(data))
}

// quotedEnd returns the offset after the quote that closes the one at start.
func quotedEnd(data []byte, start int) int {
	for at := start + 1; at < len(data); at++ {
		quote := data[start]
		backslashEscape := quote == '"' && data[at] == '\\'
		doubledQuote := quote == '\'' && bytes.HasPrefix(data[at:], []byte("''"))
		if backslashEscape || doubledQuote {
			at++
		} else if data[at] == quote {
			return at + 1
		}
	}
	return len(data)
}

// margin returns the spaces that line something up with the entries of a block mapping or list.
func margin(data []byte, block *yaml.Node) string {
	at := nodeStart(data, block)
	if block.Kind == yaml.MappingNode && len(block.Content) > 0 {
		at = offsetOf(data, block.Content[0])
	}
	return strings.Repeat(" ", at-lineStart(data, at))
}

// lastLine returns the last line of a block mapping or list.
func lastLine(data []byte, block *yaml.Node) int {
	return LineAt(data, nodeEnd(data, block))
}
