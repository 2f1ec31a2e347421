package conf

import (
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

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
