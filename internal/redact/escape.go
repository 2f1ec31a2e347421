package redact

import (
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	beyondASCII = lazy(`[^\x00-\x7e]`)
	jsonEscape  = lazy(`\\u[0-9a-f]{4}|\\.|[^\x00-\x7e]`)
)

// EscapeJSON escapes the control and bidirectional characters that JSON allows in a string. The values
// stay the same.
func EscapeJSON(data []byte) []byte {
	return beyondASCII().ReplaceAllFunc(data, func(character []byte) []byte {
		r, _ := utf8.DecodeRune(character)
		if unicode.IsGraphic(r) {
			return character
		}
		var escaped []byte
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
		return escaped
	})
}

// PrintableJSON makes every string in the output of encoding/json Printable, but for its newlines and tabs.
// So the text is also safe once it is decoded, as by jq -r.
func PrintableJSON(data []byte) []byte {
	return jsonEscape().ReplaceAllFunc(data, func(match []byte) []byte {
		character, err := strconv.Unquote(`"` + string(match) + `"`)
		if err != nil || character == "\n" || character == "\t" || Printable(character) == character {
			return match
		}
		return []byte(`\` + Printable(character))
	})
}
