package redact

import (
	"slices"
	"strconv"
	"strings"
)

// minBareLength is the length from which a value is masked even without quotes. A shorter one may be a
// word of the message.
const minBareLength = 12

var quotedText = lazy(`"(?:\\.|[^"\\])*"`)

// Quotes masks, in a program's message about a YAML file, the values of that file that are not known to be
// harmless. A mistyped token is as good as the token, and no pattern knows every typo.
func Quotes(message, file string) string {
	scalars, isYAML := parseScalars(file)
	if !isYAML {
		return quotedText().ReplaceAllString(message, `"`+Mask+`"`)
	}
	var hidden []string
	for _, line := range scalars {
		for _, s := range line {
			if s.shown != s.node.Value && !s.isKey {
				hidden = append(hidden, s.node.Value)
			}
		}
	}
	// One value may be a part of another.
	slices.SortFunc(hidden, func(a, b string) int { return len(b) - len(a) })
	for _, value := range hidden {
		message = strings.ReplaceAll(message, strconv.Quote(value), `"`+Mask+`"`)
		if value = strings.TrimSpace(value); len(value) >= minBareLength {
			message = strings.ReplaceAll(message, value, Mask)
		}
	}
	return message
}
