package conf

import (
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/facts"
)

// maxSectionName bounds a section's name, which the name of each of its settings repeats.
const maxSectionName = 256

// UnitSettings parses a systemd unit or drop-in. Names are Section.Key.
// go-systemd's parser is not used because it keeps no line numbers.
func UnitSettings(source string, data []byte) facts.Settings {
	var (
		settings  facts.Settings
		section   string
		continued []byte // the lines so far that ended in a backslash
		firstLine int
	)
	// The added empty line ends a continuation that is still open at the end of the file.
	for number, line := range Lines(append(slices.Clip(data), "\n\n"...)) {
		// A backslash continues a line only as its very last character, and if it is not escaped.
		line = strings.TrimSuffix(line, "\r")
		backslashes := len(line) - len(strings.TrimRight(line, `\`))
		line = strings.TrimSpace(strings.TrimPrefix(line, bom))
		if isComment(line) {
			continue
		}
		if len(continued) == 0 {
			firstLine = number
		}
		if backslashes%2 == 1 {
			continued = append(continued, line[:len(line)-1]+" "...)
			continue
		}
		line = string(continued) + line
		continued = nil
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line[:min(len(line), maxSectionName)], "[]")
		} else if key, value, ok := strings.Cut(line, "="); ok {
			settings = append(settings, facts.Setting{
				Name:   section + "." + strings.TrimSpace(key),
				Value:  strings.TrimSpace(value),
				Source: source,
				Line:   firstLine,
			})
		}
	}
	return settings
}

// UnitList returns the values of a key that may be repeated, where an empty value starts over.
func UnitList(settings facts.Settings, name string) facts.Settings {
	var list facts.Settings
	for _, setting := range settings {
		if setting.Name != name {
			continue
		}
		if setting.Value == "" {
			list = nil
		} else {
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

// split is Words with a choice of rules. In a unit's own lines a backslash starts a C escape, and
// a word with an unknown escape or an open quote is dropped with all that follows it.
func split(text string, inUnit bool) (words []string, complete bool) {
	var scanner wordScanner
	for text != "" {
		if text[0] != '\\' || len(text) == 1 {
			scanner.read(text[0])
			text = text[1:]
			continue
		}
		char, rest, known := unescape(text, inUnit)
		if !known {
			return scanner.words, false
		}
		scanner.add(char)
		text = rest
	}
	complete = scanner.quote == 0
	if complete || !inUnit {
		scanner.endWord()
	}
	return scanner.words, complete
}

// unescape reads the escape at the start of text: a backslash and at least one more byte.
func unescape(text string, inUnit bool) (char, rest string, known bool) {
	if !inUnit || isQuote(text[1]) {
		return text[1:2], text[2:], true
	}
	if text[1] == 's' { // systemd's addition to the escapes of C
		return " ", text[2:], true
	}
	value, _, rest, err := strconv.UnquoteChar(text, 0)
	return string(value), rest, err == nil
}

// wordScanner splits text into words, byte by byte.
type wordScanner struct {
	words  []string
	word   []byte
	inWord bool // also while word is empty, as in ""
	quote  byte // the quote that is open, or 0
}

func (s *wordScanner) read(c byte) {
	switch {
	case s.quote != 0 && c == s.quote:
		s.quote = 0
	case s.quote == 0 && isQuote(c):
		s.quote = c
		s.inWord = true
	case s.quote == 0 && strings.IndexByte(blanks, c) >= 0:
		s.endWord()
	default:
		s.word = append(s.word, c)
		s.inWord = true
	}
}

func (s *wordScanner) add(text string) {
	s.word = append(s.word, text...)
	s.inWord = true
}

func (s *wordScanner) endWord() {
	if s.inWord {
		s.words = append(s.words, string(s.word))
	}
	s.word = nil
	s.inWord = false
}
