package conf

import (
	"strings"
	"testing"
)

func TestCostlyYAMLIsRefusedBeforeItIsDecoded(t *testing.T) {
	for name, text := range map[string]string{
		"a long text, repeated": "a: &a " + strings.Repeat("a", 1<<20) + "\nb: [*a, *a, *a]",
		"a merge of itself":     "&a {" + strings.Repeat("<<: *a, ", 500) + "}",
		"lists within a line":   strings.Repeat(strings.Repeat("- ", 1000)+"a\n", 60),
		"carriage returns":      strings.Repeat("a: 1\r", 60_000),
	} {
		_, outcome := Decode("", []byte(text), new(any))
		if outcome.OK() || YAMLLimit([]byte(text)) == nil || ParseYAML([]byte(text)).Line("absent") != 0 {
			t.Errorf("%s: %+v", name, outcome)
		}
	}
	if err := YAMLLimit([]byte("a: &a {b: c}\r\nd:\r\n" + strings.Repeat("- <<: *a\r\n", 1000))); err != nil {
		t.Error(err)
	}
}

func TestCostlyTOMLIsRefused(t *testing.T) {
	for _, text := range []string{
		"a = [" + strings.Repeat("{},", maxMarks) + "]",
		"[" + strings.Repeat("a.", 100) + "a]\nb = 1",
		strings.Repeat("a = {", 100) + strings.Repeat("}", 100),
	} {
		if _, err := ParseTOML([]byte(text)); err == nil {
			t.Errorf("%.40q was read", text)
		}
	}
}

func TestVariablesCannotMultiplyACommand(t *testing.T) {
	unit := "[Service]\nEnvironment='A=" + strings.Repeat("a ", 2000) + "'\nExecStart=/k" + strings.Repeat(" $A", 2000)
	if words := len(ResolveService(UnitSettings("", []byte(unit)), nil, nil).Command); words > maxCommand {
		t.Errorf("got %d words", words)
	}
}
