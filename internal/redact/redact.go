// Package redact makes text from files, logs and API objects safe to store and to show.
package redact

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Mask stands where a secret was.
const Mask = "[hidden]"

type rule struct {
	pattern     *regexp.Regexp
	replacement string
	hints       []string // one is in every match, in lower case; searching for them is far cheaper
}

const secretName = `[\w.-]*(?:token|password|passwd|secret|key-data|certificate-?key|api[_-]?key|access[_-]?key|private[_-]?key)`

var rules = sync.OnceValue(func() []rule {
	named := []string{"token", "passw", "secret", "key", "auth"}
	return []rule{
		{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`), Mask, []string{"-----begin"}},
		{regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/=]*`), Mask, []string{"ls0tls1"}}, // PEM in base64
		{regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]+\.[\w-]*`), Mask, []string{"eyj"}},
		{regexp.MustCompile(`\b([a-z0-9]{6})\.[a-z0-9]{16}\b`), "$1." + Mask, []string{"."}}, // a bootstrap token
		{regexp.MustCompile(`(://)[^\s/"'@]*:[^\s"']*@`), "$1" + Mask + "@", []string{"@"}},
		{regexp.MustCompile(`(?i)(_proxy["']?\s*[=:]\s*["']?)[^\s/"'@]+:[^\s/"']+@`), "$1" + Mask + "@", []string{"@"}},
		{regexp.MustCompile(`(?i)\b(Bearer|Basic) [\w.~+/=-]{12,}`), "$1 " + Mask, []string{"bearer ", "basic "}},
		{regexp.MustCompile(`(?i)(` + secretName + `\\?["']?[ \t]*[=:][ \t]*\\?["'])[^"'\n]+`), "$1" + Mask, named},
		{regexp.MustCompile(`(?i)(\b(?:pass|auth)=["']?)[^\s"',&]{6,}`), "$1" + Mask, []string{"pass=", "auth="}},
		{regexp.MustCompile(`(?i)(` + secretName + `=)[^\s"',&\\]+`), "$1" + Mask, named},
		{regexp.MustCompile(`(?im)^([-+ \t]*(?:` + secretName + `|auth)[ \t]*[=:][ \t]+)\S[^\r\n]*`), "$1" + Mask, named},
	}
})

// Secrets masks keys, tokens and passwords.
func Secrets(text string) string {
	lower := strings.ToLower(text)
	for _, r := range rules() {
		if slices.ContainsFunc(r.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			text = r.pattern.ReplaceAllString(text, r.replacement)
		}
	}
	return text
}

// Line masks secrets, joins lines and cuts what is too long to be read.
func Line(text string) string {
	const longest = 700
	if len(text) > 16*longest {
		text = text[:16*longest]
		if end := strings.LastIndexAny(text, " \t\n\"'"); end > 0 {
			text = text[:end] // half a secret would not be recognised
		}
	}
	text = strings.Join(strings.Fields(Secrets(text)), " ")
	if len(text) > longest {
		text = text[:longest/2] + " … " + text[len(text)-longest/2:]
	}
	return strings.ToValidUTF8(text, "")
}

// Printable escapes every character that could drive a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case unicode.IsGraphic(r):
			out.WriteRune(r)
		case r == '\t':
			out.WriteByte(' ')
		case r < 0x100:
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

// Quote makes text one word of a shell command.
func Quote(text string) string {
	special := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:=@,+", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
