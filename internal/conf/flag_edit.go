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
	if line < 1 { // the flag is only on the running process
		return nil, fmt.Errorf("no line sets --%s", flag)
	}
	start, end := settingSpan(data, line)
	pattern := flagPattern(flag)
	err := fmt.Errorf("line %d does not contain --%s", line, flag)
	// The pattern only proposes places. Parsing the result tells which one is the flag in effect.
	for {
		indexes := pattern.FindSubmatchIndex(data[start:end])
		if indexes == nil {
			return nil, err
		}
		match := flagMatch{
			before: start + indexes[2],
			start:  start + indexes[3],
			end:    start + indexes[4],
			after:  start + indexes[5],
		}
		edited := match.replace(data, word)
		if replacesFlag(data, edited, line, flag, word) {
			return edited, nil
		}
		start = match.start
		err = errUnusualForm
	}
}

// settingSpan returns where a line starts, and where the next setting after it does.
func settingSpan(data []byte, line int) (start, end int) {
	start, _ = lineSpan(data, line)
	for _, setting := range flagSettings(data) {
		if setting.Line > line {
			end, _ = lineSpan(data, setting.Line)
			return start, end
		}
	}
	return start, len(data)
}

// flagPattern matches --flag, --flag=value or --flag value. Its two groups are the separators.
func flagPattern(flag string) *regexp.Regexp {
	const (
		before        = `([ \t]+|[="'\n])`
		joinedValue   = `=(?:"[^"\n]+"|'[^'\n]+'|\\"[^"]*\\"|[^\s"'\\]+)?`
		separateValue = `[ \t]+[^-\s"'\\$][^\s"'\\]*`
		value         = `(?:` + joinedValue + `|` + separateValue + `)?`
		after         = `([ \t]+|["'\r\n\\]|$)`
	)
	return regexp.MustCompile(before + `--` + regexp.QuoteMeta(flag) + value + after)
}

// flagMatch locates a flag with its value in a file.
type flagMatch struct {
	start, end    int
	before, after int // the same span with the separator on each side
}

// replace puts word in the place of the flag. Without a word, the blanks on one side go too.
func (m flagMatch) replace(data []byte, word string) []byte {
	if word != "" {
		return splice(data, m.start, m.end, word)
	}
	if isBlank(data[m.before]) {
		return splice(data, m.before, m.end, "")
	}
	separator := string(data[m.end:m.after])
	return splice(data, m.start, m.after, strings.TrimLeft(separator, " \t"))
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
		edited := AppendLines(data, variable+`="`+word+`"`)
		return confirmedAddition(data, edited, variable, word)
	}
	raw := strings.TrimRight(string(data[last.start:last.end]), " \t\r")
	at := last.start + len(raw)
	trimmed := strings.TrimSpace(raw)
	if len(trimmed) > 1 && isQuote(trimmed[0]) {
		if trimmed[0] != raw[len(raw)-1] {
			return nil, errors.New(variable + " is only partly quoted")
		}
		at-- // inside the closing quote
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
		words = append(words, "$"+name)
		words = append(words, Words(value)...)
	}
	return words
}

// replacesFlag reports whether an edit does nothing but put word in the place of the last use of
// a flag in the setting on a line. The last use is the one in effect.
func replacesFlag(original, edited []byte, line int, flag, word string) bool {
	before := flagSettings(original)
	after := flagSettings(edited)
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
		// The next word is the flag's value, unless it is another flag or a variable.
		if !joined && end < len(words) && strings.IndexAny(words[end], "-$") != 0 {
			end++
		}
		want := slices.Replace(words, at, end, Words(word)...)
		before[i].Value = after[i].Value // all but this value must be unchanged
		return slices.Equal(before, after) && slices.Equal(want, arguments(after[i]))
	}
	return false
}

// confirmedAddition returns edited only if all that changed is one more word in a variable.
func confirmedAddition(original, edited []byte, variable, word string) ([]byte, error) {
	before := EnvSettings("", original)
	after := EnvSettings("", edited)
	want := append(Words(before.Value(variable)), Words(word)...)
	if !slices.Equal(want, Words(after.Value(variable))) {
		return nil, errUnusualForm
	}
	isVariable := func(s facts.Setting) bool { return s.Name == variable }
	if !slices.Equal(slices.DeleteFunc(before, isVariable), slices.DeleteFunc(after, isVariable)) {
		return nil, errUnusualForm
	}
	return edited, nil
}
