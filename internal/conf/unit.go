package conf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// UnitSettings parses a systemd unit or drop-in. Names are Section.Key.
// go-systemd's parser is not used because it keeps no line numbers.
func UnitSettings(source string, data []byte) facts.Settings {
	var settings facts.Settings
	section, pending, first := "", "", 0
	for number, line := range Lines(append(data[:len(data):len(data)], "\n\n"...)) {
		line = strings.TrimSpace(strings.TrimPrefix(line, bom))
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if pending == "" {
			first = number
		}
		if continued, ok := strings.CutSuffix(line, `\`); ok {
			pending += continued + " "
			continue
		}
		line, pending = pending+line, ""
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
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
	var words []string
	var word []byte
	var quote byte
	started := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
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
	if started {
		words = append(words, string(word))
	}
	return words
}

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

func assignments(data []byte) []assignment {
	var found []assignment
	text := string(data)
	for at, number := 0, 1; at < len(text); {
		line, _, _ := strings.Cut(text[at:], "\n")
		key, _, assigns := strings.Cut(line, "=")
		end := at + len(line)
		if name := strings.TrimSpace(key); assigns && name != "" && name[0] != '#' && name[0] != ';' {
			start := at + len(key) + 1
			value, length := envValue(text[start:])
			end = start + length
			found = append(found, assignment{facts.Setting{Name: name, Value: value, Line: number}, start, end})
		}
		number += 1 + strings.Count(text[at:end], "\n")
		at = end + 1
	}
	return found
}

// envValue reads one value. Quotes count only before the first unquoted character.
func envValue(text string) (value string, length int) {
	var out []byte
	var quote byte
	bare, kept := false, 0
	i := 0
	for ; i < len(text) && (quote != 0 || text[i] != '\n'); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(text):
			i++
			if text[i] == '\n' {
				continue
			}
			if quote == '"' && strings.IndexByte("\"\\`$", text[i]) < 0 {
				out = append(out, c)
			}
			out = append(out, text[i])
			kept, bare = len(out), bare || quote == 0
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && !bare && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t' || c == '\r'):
			if bare {
				out = append(out, c)
			}
		default:
			out = append(out, c)
			kept, bare = len(out), bare || quote == 0
		}
	}
	return string(out[:kept]), i
}

// CommandLine expands the variables in an ExecStart line. Each word keeps the place it came from.
func CommandLine(execStart facts.Setting, environment facts.Settings) facts.Settings {
	var words facts.Settings
	braced := regexp.MustCompile(`\$\{(\w+)\}`)
	for _, word := range Words(strings.TrimLeft(execStart.Value, "-@+!:")) {
		origin, values := execStart, []string{word}
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.HasPrefix(name, "{") {
			origin, _ = environment.Get(name)
			values = Words(origin.Value)
		} else {
			values[0] = braced.ReplaceAllStringFunc(word, func(ref string) string { return environment.Value(ref[2 : len(ref)-1]) })
		}
		for _, value := range values {
			words = append(words, facts.Setting{Value: value, Source: origin.Source, Line: origin.Line})
		}
	}
	return words
}

// RemoveFlagText takes a flag and its value out of the setting that starts on a line of an
// environment file or a unit, and leaves the rest of the setting as it is.
func RemoveFlagText(data []byte, line int, flag string) ([]byte, error) {
	return ReplaceFlagText(data, line, flag, "")
}

// ReplaceFlagText puts a word in the place of a flag and its value.
func ReplaceFlagText(data []byte, line int, flag, word string) ([]byte, error) {
	start, _ := lineSpan(data, line)
	end := len(data)
	if settings := flagSettings(data); len(settings) > 0 && settings[len(settings)-1].Line > line {
		next := slices.IndexFunc(settings, func(s facts.Setting) bool { return s.Line > line })
		end, _ = lineSpan(data, settings[next].Line)
	}
	const value = `(?:\\"[^"]*\\"|[^\s"'\\]+)`
	pattern := regexp.MustCompile(`([ \t]+|[="'\n])--` + regexp.QuoteMeta(flag) +
		`(?:=(?:"[^"\n]+"|'[^'\n]+'|` + value + `)?|[ \t]+[^-\s"'\\$][^\s"'\\]*)?([ \t]+|["'\r\n\\]|$)`)
	err := fmt.Errorf("line %d does not hold --%s", line, flag)
	for {
		match := pattern.FindSubmatchIndex(data[start:end])
		if match == nil {
			return nil, err
		}
		if edited := replaceMatch(data, start, match, word); replacesFlag(data, edited, line, flag, word) {
			return edited, nil
		}
		start, err = start+match[3], errUnusualForm
	}
}

func replaceMatch(data []byte, start int, match []int, word string) []byte {
	if word != "" {
		return splice(data, start+match[3], start+match[4], word)
	}
	if before := data[start+match[2]]; before == ' ' || before == '\t' {
		return splice(data, start+match[2], start+match[4], "")
	}
	after := string(data[start+match[4] : start+match[5]])
	return splice(data, start+match[3], start+match[5], strings.TrimLeft(after, " \t"))
}

// AddFlagText appends a word to a variable of an environment file, defining it if need be.
func AddFlagText(data []byte, variable, word string) ([]byte, error) {
	var last *assignment
	for _, found := range assignments(data) {
		if found.Name == variable {
			last = &found
		}
	}
	if last == nil {
		return confirmedAddition(data, AppendLines(data, variable+`="`+word+`"`), variable, word)
	}
	raw := strings.TrimRight(string(data[last.start:last.end]), " \t\r")
	at := last.start + len(raw)
	if trimmed := strings.TrimSpace(raw); len(trimmed) > 1 && strings.Contains(`"'`, trimmed[:1]) {
		if trimmed[0] != raw[len(raw)-1] {
			return nil, errors.New(variable + " is only partly quoted")
		}
		at--
	}
	if last.Value != "" {
		word = " " + word
	}
	return confirmedAddition(data, splice(data, at, at, word), variable, word)
}
