package logs

import (
	"strings"

	"kdoctor/internal/redact"
)

// keyMarker ends the first and the last line of a private key in PEM.
const keyMarker = "PRIVATE KEY-----"

// maskKeys empties each line that is the inside of a private key, or masks its end if a logger has
// put something before it. A tail may lack the key's first line, so the shape counts too.
func maskKeys(lines []string) {
	const base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
	inKey := false
	for i, line := range lines {
		text := strings.TrimSpace(line)
		if strings.Contains(text, keyMarker) {
			inKey = strings.LastIndex(text, "-----BEGIN") > strings.LastIndex(text, "-----END")
			continue
		}
		prefix := strings.TrimRight(text, base64)
		word := text[len(prefix):]
		// A key's last line is shorter than the others, so only the line after it gives it away.
		beforeKeyEnd := i+1 < len(lines) && isKeyEnd(lines[i+1])
		looksLikeKey := isFullPEMLine(word) || beforeKeyEnd
		switch {
		case prefix == "" && (inKey || looksLikeKey):
			lines[i] = ""
		case word != "" && looksLikeKey:
			lines[i] = line[:strings.LastIndex(line, word)] + redact.Mask
		}
	}
}

func isKeyEnd(line string) bool {
	return strings.Contains(line, keyMarker) && !strings.Contains(line, "-----BEGIN")
}

// isFullPEMLine reports whether base64 text has the length at which encoders wrap it. A SHA-256
// digest in hex is as long, but has letters of one case only.
func isFullPEMLine(word string) bool {
	mixedCase := word != strings.ToLower(word) && word != strings.ToUpper(word)
	return len(word) >= 64 && len(word) <= 76 && mixedCase
}
