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
	mayMatch    func(lower string) bool // far cheaper than the pattern, which most runs then never compile
	pattern     func() *regexp.Regexp
	replacement string
}

func newRule(mayMatch func(string) bool, pattern, replacement string) rule {
	return rule{mayMatch, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) }), replacement}
}

func holds(hints ...string) func(string) bool {
	return func(lower string) bool {
		return slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(lower, hint) })
	}
}

func holdsLongWordAfterDot(lower string) bool {
	for part := range strings.SplitSeq(lower, ".") {
		if len(part) >= 16 && strings.Trim(part[:16], "abcdefghijklmnopqrstuvwxyz0123456789") == "" {
			return true
		}
	}
	return false
}

const secretName = `(?:token|password|passwd|secret|key-data|certificate-?key|api[_-]?key|access[_-]?key|private[_-]?key)`

var rules = sync.OnceValue(func() []rule {
	names := []string{"token", "passw", "secret", "key-data", "ekey", "e-key", "e_key", "ikey", "i-key", "i_key", "skey", "s-key", "s_key"}
	return []rule{
		newRule(holds("-----begin"), `(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`, Mask),
		newRule(holds("private key-----"), `[A-Za-z0-9+/=\\]{16,}[A-Za-z0-9+/=\\\s]*-----END [A-Z ]*PRIVATE KEY-----`, Mask), // its start was cut off
		// These errors of client-go and of the YAML parser quote the file. The first prints every user, keys included.
		newRule(holds(" in list: "), `(duplicate name .*? in list): .*`, "$1"),
		newRule(holds(" map key"), `(invalid map key|unsupported map key)(?::| of type:) .*`, "$1"),
		newRule(holds("unknown anchor"), `(unknown anchor) '.*' referenced`, "$1"),
		newRule(holds("cannot decode !!"), "(cannot decode !!\\w+) `(?s:.*)`", "$1"),
		newRule(holds("ls0tls1"), `LS0tLS1CRUdJTi[A-Za-z0-9+/=]*`, Mask), // PEM in base64
		newRule(holds("eyj"), `eyJ[\w-]{8,}\.[\w-]+\.[\w-]*`, Mask),
		newRule(holdsLongWordAfterDot, `\b([a-z0-9]{6})\.[a-z0-9]{16}\b`, "$1."+Mask), // a bootstrap token
		newRule(holds("@"), `(://)[^\s/"'@]*:[^\s"']*@`, "$1"+Mask+"@"),
		newRule(holds("@"), `(?i)(_proxy["']?\s*[=:]\s*["']?)[^\s/"'@]+:[^\s/"']+@`, "$1"+Mask+"@"),
		newRule(holds("bearer ", "basic "), `(?i)\b(Bearer|Basic) [\w.~+/=-]{12,}`, "$1 "+Mask),
		newRule(holds("url-header"), `(url-header[= ]["']?[\w-]+: ?)[^\s"'\\]+`, "$1"+Mask), // the kubelet's login for its manifests
		newRule(holds(names...), `(?i)(`+secretName+`\\?["']?[ \t]*[=:][ \t]*\\?["'])[^"'\n]+`, "$1"+Mask),
		newRule(holds("pass=", "auth="), `(?i)(\b(?:pass|auth)=["']?)[^\s"',&]{6,}`, "$1"+Mask),
		newRule(holds(names...), `(?i)(`+secretName+`=)[^\s"',&\\]+`, "$1"+Mask),
		newRule(holds(append(names, "auth:", "auth=", "auth ", "auth\t")...), `(?im)^([-+ \t]*(?:[\w.-]*`+secretName+`|auth)[ \t]*[=:][ \t]+)\S[^\r\n]*`, "$1"+Mask),
	}
})

// Secrets masks keys, tokens and passwords.
func Secrets(text string) string {
	lower := strings.ToLower(text)
	for _, r := range rules() {
		if r.mayMatch(lower) {
			text = r.pattern().ReplaceAllString(text, r.replacement)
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
