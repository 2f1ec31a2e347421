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

func assignments(data []byte) []assignment {
	var found []assignment
	text := string(data)
	for at, number := 0, 1; at < len(text); {
		line := text[at:lineEnd(data, at)]
		key, _, assigns := strings.Cut(line, "=")
		end := at + len(line)
		if name := strings.TrimSpace(key); assigns && name != "" && name[0] != '#' && name[0] != ';' {
			start := at + len(key) + 1
			value, length := envValue(text[start:])
			end = start + length
			found = append(found, assignment{facts.Setting{Name: name, Value: value, Line: number}, start, end})
		}
		number += strings.Count(text[at:min(end+1, len(text))], "\n")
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
	for ; i < len(text) && (quote != 0 || text[i] != '\n' && text[i] != '\r'); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(text):
			i++
			if text[i] == '\n' || text[i] == '\r' && quote == 0 {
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
		case quote == 0 && (c == ' ' || c == '\t'):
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
