package conf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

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

// flagSettings reads a file that gives a service its flags: a unit, or else an environment file.
func flagSettings(data []byte) facts.Settings {
	unit := UnitSettings("", data)
	if slices.ContainsFunc(unit, func(s facts.Setting) bool { return strings.HasPrefix(s.Name, "Service.") }) {
		return unit
	}
	return EnvSettings("", data)
}

// arguments returns the words that a setting gives a program. $NAME starts each variable of a unit.
func arguments(setting facts.Setting) []string {
	if !strings.HasSuffix(setting.Name, ".Environment") {
		return Words(setting.Value)
	}
	var words []string
	for _, variable := range Words(setting.Value) {
		name, value, _ := strings.Cut(variable, "=")
		words = append(append(words, "$"+name), Words(value)...)
	}
	return words
}

// replacesFlag reports whether an edit does nothing but put word in the place of the last use of
// a flag in the setting on a line. The last use is the one in effect.
func replacesFlag(original, edited []byte, line int, flag, word string) bool {
	before, after := flagSettings(original), flagSettings(edited)
	i := slices.IndexFunc(before, func(s facts.Setting) bool { return s.Line == line })
	if i < 0 || len(after) != len(before) {
		return false
	}
	words := arguments(before[i])
	for at, old := range slices.Backward(words) {
		name, _, joined := strings.Cut(old, "=")
		if name != "--"+flag {
			continue
		}
		end := at + 1
		if !joined && end < len(words) && strings.IndexAny(words[end], "-$") != 0 {
			end++
		}
		before[i].Value = after[i].Value
		return slices.Equal(before, after) && slices.Equal(slices.Replace(words, at, end, Words(word)...), arguments(after[i]))
	}
	return false
}

// confirmedAddition returns edited only if all that changed is one more word in a variable.
func confirmedAddition(original, edited []byte, variable, word string) ([]byte, error) {
	before, after := EnvSettings("", original), EnvSettings("", edited)
	isVariable := func(s facts.Setting) bool { return s.Name == variable }
	if !slices.Equal(Words(after.Value(variable)), append(Words(before.Value(variable)), Words(word)...)) ||
		!slices.Equal(slices.DeleteFunc(before, isVariable), slices.DeleteFunc(after, isVariable)) {
		return nil, errUnusualForm
	}
	return edited, nil
}
