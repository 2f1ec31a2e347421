package conf

import (
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// UnitSettings parses a systemd unit or drop-in. Names are Section.Key.
// go-systemd's parser is not used because it keeps no line numbers.
func UnitSettings(source string, data []byte) facts.Settings {
	var settings facts.Settings
	var pending []byte
	section, first := "", 0
	for number, line := range Lines(append(data[:len(data):len(data)], "\n\n"...)) {
		// A backslash continues a line only as its very last character, and if it is not escaped.
		line = strings.TrimSuffix(line, "\r")
		continues := (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
		line = strings.TrimSpace(strings.TrimPrefix(line, bom))
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if len(pending) == 0 {
			first = number
		}
		if continues {
			pending = append(append(pending, line[:len(line)-1]...), ' ')
			continue
		}
		line, pending = string(pending)+line, nil
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line[:min(len(line), 256)], "[]") // each name below repeats it
		} else if key, value, ok := strings.Cut(line, "="); ok {
			name := section + "." + strings.TrimSpace(key)
			settings = append(settings, facts.Setting{Name: name, Value: strings.TrimSpace(value), Source: source, Line: first})
		}
	}
	return settings
}

// UnitList returns the values of a key that may be repeated, where an empty value starts over.
func UnitList(settings facts.Settings, name string) facts.Settings {
	var list facts.Settings
	for _, setting := range settings {
		switch {
		case setting.Name != name:
		case setting.Value == "":
			list = nil
		default:
			list = append(list, setting)
		}
	}
	return list
}

// Words splits text at spaces outside quotes, and drops the quotes.
func Words(text string) []string {
	words, _ := split(text, false)
	return words
}

// split is Words. In a unit's own lines a backslash starts one of C's escapes, and the words end
// before one with an unknown escape or an open quote.
func split(text string, inUnit bool) (words []string, whole bool) {
	var word []byte
	var quote byte
	started := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && inUnit && i+1 < len(text) && text[i+1] != '"' && text[i+1] != '\'':
			char, _, rest, err := strconv.UnquoteChar(text[i:], 0)
			if text[i+1] == 's' {
				char, rest = ' ', text[i+2:]
			} else if err != nil {
				return words, false
			}
			word, started, i = append(word, string(char)...), true, len(text)-len(rest)-1
		case c == '\\' && i+1 < len(text):
			i++
			word, started = append(word, text[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, started = c, true
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			if started {
				words = append(words, string(word))
			}
			word, started = nil, false
		default:
			word, started = append(word, c), true
		}
	}
	if started && (quote == 0 || !inUnit) {
		words = append(words, string(word))
	}
	return words, quote == 0
}
