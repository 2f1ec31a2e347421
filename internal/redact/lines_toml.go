package redact

import "strings"

// tomlToken matches a string of any kind, a comment, a bare word, or one other character.
// A string that is not closed takes the rest of its line, or of the file.
var tomlToken = lazy(`"""(?s:(?:\\.|.)*?)(?:"{3,5}|\z)|'''(?s:.*?)(?:'{3,5}|\z)|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?` +
	`|#[^\r\n]*|[^\s=,\[\]{}"'#]+|[ \t]+|(?s:.)`)

// maskTOML works on tokens, so that it can also mask a file that does not parse.
func maskTOML(text string) string {
	tokens := tomlToken().FindAllString(text, -1)
	var out strings.Builder
	var key string   // the latest
	var inValue bool // after an equals sign
	var depth int    // of brackets and braces
	for i, token := range tokens {
		switch {
		case token == "=":
			inValue = true
		case token == "[" || token == "{":
			depth++
		case token == "]" || token == "}":
			depth = max(0, depth-1)
		case token == "\n":
			inValue = inValue && depth > 0
			if !inValue {
				depth = 0
			}
		case token == "," || strings.TrimSpace(token) == "":
		case token[0] == '#':
			token = within(token, "# \t", Hide)
		case !inValue && depth > 0: // the name of a table
			token = lineValue("name", token)
		case isTOMLKey(tokens[i+1:]) && (!inValue || depth > 0):
			key = strings.Trim(token, `"'`)
			token = lineValue("name", token)
		case inValue:
			token = withinQuotes(token, func(value string) string { return lineValue(key, value) })
		default:
			token = hideLines(token)
		}
		out.WriteString(token)
	}
	return out.String()
}

// isTOMLKey reports whether an equals sign ends the dotted key that goes on with these tokens.
func isTOMLKey(following []string) bool {
	const maxTokens = 64
	for _, token := range following[:min(len(following), maxTokens)] {
		if token == "=" {
			return true
		}
		if token[0] == '#' || (len(token) == 1 && strings.ContainsAny(token, "\n,[]{}")) {
			break
		}
	}
	return false
}
