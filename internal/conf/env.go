package conf

import (
	"strings"

	"kdoctor/internal/facts"
)

// assignment is one variable of an environment file, with the bytes that its value spans.
type assignment struct {
	facts.Setting
	start, end int
}

// EnvSettings parses a file as systemd's EnvironmentFile= does.
func EnvSettings(source string, data []byte) facts.Settings {
	var settings facts.Settings
	for _, found := range assignments(data) {
		found.Source = source
		settings = append(settings, found.Setting)
	}
	return settings
}

// assignments returns the variables of an environment file, in order.
func assignments(data []byte) []assignment {
	var found []assignment
	text := string(data)
	number := 1
	for at := 0; at < len(text); {
		end := lineEnd(data, at)
		key, _, assigns := strings.Cut(text[at:end], "=")
		name := strings.TrimSpace(key)
		if assigns && name != "" && !isComment(name) {
			start := at + len(key) + 1
			value, length := envValue(text[start:])
			end = start + length // a value may span several lines
			setting := facts.Setting{Name: name, Value: value, Line: number}
			found = append(found, assignment{Setting: setting, start: start, end: end})
		}
		number += strings.Count(text[at:min(end+1, len(text))], "\n")
		at = end + 1
	}
	return found
}

// envValue reads the value at the start of text, and returns how many bytes it spans.
func envValue(text string) (value string, length int) {
	var scanner envScanner
	for ; length < len(text); length++ {
		c := text[length]
		if scanner.quote == 0 && (c == '\n' || c == '\r') {
			break
		}
		if c == '\\' && scanner.quote != '\'' && length+1 < len(text) {
			length++
			scanner.readEscaped(text[length])
			continue
		}
		scanner.read(c)
	}
	return string(scanner.value[:scanner.kept]), length
}

// envScanner builds one value of an environment file, byte by byte.
type envScanner struct {
	value    []byte
	kept     int  // the length of value without unquoted blanks at its end
	quote    byte // the quote that is open, or 0
	unquoted bool // there was a character outside quotes; quotes after it are literal
}

func (s *envScanner) read(c byte) {
	switch {
	case s.quote != 0 && c == s.quote:
		s.quote = 0
	case s.quote == 0 && !s.unquoted && isQuote(c):
		s.quote = c
	case s.quote == 0 && isBlank(c):
		if s.unquoted {
			s.value = append(s.value, c)
		}
	default:
		s.keep(c)
	}
}

// readEscaped reads the byte after a backslash.
func (s *envScanner) readEscaped(c byte) {
	continuesLine := c == '\n' || (c == '\r' && s.quote == 0)
	if continuesLine {
		return
	}
	// As in a shell, a backslash in double quotes escapes only these four, and otherwise stays.
	if s.quote == '"' && strings.IndexByte("\"\\`$", c) < 0 {
		s.keep('\\')
	}
	s.keep(c)
}

func (s *envScanner) keep(c byte) {
	s.value = append(s.value, c)
	s.kept = len(s.value)
	if s.quote == 0 {
		s.unquoted = true
	}
}
