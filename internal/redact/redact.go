// Package redact makes text from files, logs and API objects safe to store and to show.
package redact

import (
	"fmt"
	"strings"
	"unicode"
)

// Mask stands where a secret was.
const Mask = "[hidden]"

// The limits of Line, in bytes.
const (
	maxLineLength = 700
	maxScanLength = 16 * maxLineLength
)

// Secrets masks keys, tokens and passwords.
func Secrets(text string) string {
	folded := foldCase(text)
	for _, r := range rules() {
		if !r.mayMatch(folded) {
			continue
		}
		if masked := r.pattern().ReplaceAllString(text, r.replacement); masked != text {
			text = masked
			folded = foldCase(text)
		}
	}
	return text
}

// Line masks secrets, joins lines and cuts what is too long to be read.
func Line(text string) string {
	if len(text) > maxScanLength {
		text = text[:maxScanLength]
		// Drop the last word, since half a secret would not be recognized.
		if end := strings.LastIndexAny(text, " \t\n\"'"); end > 0 {
			text = text[:end]
		}
	}
	text = strings.Join(strings.Fields(Secrets(text)), " ")
	if len(text) > maxLineLength {
		text = text[:maxLineLength/2] + " … " + text[len(text)-maxLineLength/2:]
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
		case r <= unicode.MaxLatin1:
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return out.String()
}

// Quote makes text one word of a shell command.
func Quote(text string) string {
	if text != "" && !strings.ContainsFunc(text, needsQuoting) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func needsQuoting(r rune) bool {
	safe := unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_./:=@,+", r)
	return r > unicode.MaxASCII || !safe
}
